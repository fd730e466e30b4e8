"""Files that hold both a project's dependencies and the settings of its tests, and so are partly code."""

import configparser
import io
import json
import os
from collections.abc import Callable, MutableMapping
from typing import Any

import tomlkit

Table = MutableMapping[str, Any]

_NPM_TEST_KEYS = {
    *("scripts", "config", "jest", "mocha", "ava", "tap", "vitest", "jasmine", "babel", "c8", "nyc", "xo"),
    *("eslintConfig", "standard", "prettier"),
}
# Any other of Python's tools may be one that the check runs.
_PYTHON_BUILD_TOOLS = {
    *("setuptools", "setuptools_scm", "poetry", "flit", "pdm", "uv", "hatch", "maturin", "scikit-build"),
    *("meson-python", "cibuildwheel"),
}
_PYTHON_TEST_KEYS = [
    ("tool", "hatch", "envs"),
    ("tool", "pdm", "scripts"),
    ("tool", "poetry", "plugins", "pytest11"),
    ("project", "entry-points", "pytest11"),
]
_SETUP_CFG_BUILD_SECTIONS = ("metadata", "options", "bdist", "sdist", "build", "egg_info")
_CARGO_TEST_KEYS = [
    *(("test",), ("lints",), ("profile", "test"), ("package", "autotests"), ("workspace", "default-members")),
    *(("lib", key) for key in ("test", "doctest", "harness")),
]


def is_manifest(path: str) -> bool:
    return os.path.basename(path) in _SPLICERS


def with_test_settings_of(path: str, own: bytes, other: bytes) -> bytes:
    """`own`, with the settings of tests from `other`. It is `own` itself if those are the same.

    One that cannot be read might hold anything, so all of it is then taken from `other`.
    """
    try:
        spliced = _SPLICERS[os.path.basename(path)](own.decode("utf-8-sig"), other.decode("utf-8-sig"))
    except (ValueError, TypeError, AttributeError, RecursionError, configparser.Error):
        return other
    return own if spliced is None else spliced.encode()


def _package_json(own_text: str, other_text: str) -> str | None:
    own, other = json.loads(own_text), json.loads(other_text or "{}")
    was_changed = _copy_keys([(key,) for key in sorted(_NPM_TEST_KEYS)], other, own)
    return json.dumps(own, indent=2) + "\n" if was_changed else None


def _pyproject(own_text: str, other_text: str) -> str | None:
    own, other = tomlkit.parse(own_text).unwrap(), tomlkit.parse(other_text).unwrap()
    tools = {*own.get("tool", {}), *other.get("tool", {})} - _PYTHON_BUILD_TOOLS
    was_changed = _copy_keys([*(("tool", name) for name in sorted(tools)), *_PYTHON_TEST_KEYS], other, own)
    return tomlkit.dumps(own) if was_changed else None


def _cargo_toml(own_text: str, other_text: str) -> str | None:
    own, other = tomlkit.parse(own_text).unwrap(), tomlkit.parse(other_text).unwrap()
    return tomlkit.dumps(own) if _copy_keys(_CARGO_TEST_KEYS, other, own) else None


def _setup_cfg(own_text: str, other_text: str) -> str | None:
    own, other = _sections(own_text), _sections(other_text)
    keys: list[tuple[str, ...]] = [(name,) for name in {*own, *other} if not name.startswith(_SETUP_CFG_BUILD_SECTIONS)]
    if not _copy_keys([*sorted(keys), ("options.entry_points", "pytest11")], other, own):
        return None
    parser, written = configparser.RawConfigParser(), io.StringIO()
    parser.read_dict(own)
    parser.write(written)
    return written.getvalue()


def _sections(text: str) -> Table:
    parser = configparser.RawConfigParser()
    parser.read_string(text)
    return {name: dict(parser[name]) for name in parser.sections()}


def _copy_keys(keys: list[tuple[str, ...]], source: Table, destination: Table) -> bool:
    """Each key is a path through nested tables. Returns whether anything changed."""
    differing = [key for key in keys if _value_at(source, key) != _value_at(destination, key)]
    for key in differing:
        table = destination
        for name in key[:-1]:
            table = table.setdefault(name, {})
        table.pop(key[-1], None)
        if (value := _value_at(source, key)) is not None:
            table[key[-1]] = value
    return bool(differing)


def _value_at(table: Table, key: tuple[str, ...]) -> Any:
    for name in key[:-1]:
        table = table.get(name, {})
    return table.get(key[-1])


_SPLICERS: dict[str, Callable[[str, str], str | None]] = {
    "package.json": _package_json,
    "pyproject.toml": _pyproject,
    "Cargo.toml": _cargo_toml,
    "setup.cfg": _setup_cfg,
}
