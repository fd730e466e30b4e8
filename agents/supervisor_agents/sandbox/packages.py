"""Package managers in a sandbox: where they may download from, where they cache, and the user's settings for them."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

REGISTRIES = (
    *("pypi.org", "files.pythonhosted.org", "conda.anaconda.org", "repo.anaconda.com"),
    *("registry.npmjs.org", "registry.npmjs.com", "registry.yarnpkg.com", "repo.yarnpkg.com", "npm.jsr.io", "jsr.io"),
    # Native npm packages are built against the headers from here.
    "nodejs.org",
    *("crates.io", "index.crates.io", "static.crates.io", "static.rust-lang.org", "proxy.golang.org", "sum.golang.org"),
    *("repo.maven.apache.org", "repo1.maven.org", "plugins.gradle.org", "plugins-artifacts.gradle.org"),
    *("rubygems.org", "index.rubygems.org", "api.nuget.org", "repo.packagist.org", "repo.hex.pm", "pub.dev"),
)

# Each is put under ~/.cache, which is the one part of a home that jobs share.
_CACHES = {
    "XDG_CACHE_HOME": "",
    "PIP_CACHE_DIR": "pip",
    "UV_CACHE_DIR": "uv",
    "POETRY_CACHE_DIR": "pypoetry",
    "npm_config_cache": "npm",
    "pnpm_config_store_dir": "pnpm-store",
    "YARN_GLOBAL_FOLDER": "yarn-berry",
    "BUN_INSTALL_CACHE_DIR": "bun",
    "COREPACK_HOME": "node/corepack",
    "CARGO_HOME": "cargo",
    "GOMODCACHE": "go-mod",
    "GOCACHE": "go-build",
}
# In the home folder. What is installed here belongs to one job.
_INSTALLS = {
    "PYTHONUSERBASE": ".installed",
    "CARGO_INSTALL_ROOT": ".installed",
    "GOPATH": ".installed",
    "POETRY_VIRTUALENVS_PATH": ".installed/poetry",
}
_SETTINGS_IN_HOME = (".pip/pip.conf", ".npmrc", ".yarnrc", ".yarnrc.yml", ".bunfig.toml")
_SETTINGS_IN_CONFIG = ("pip/pip.conf", "uv/uv.toml", "pypoetry/config.toml", "go/env")
_SETTINGS_OF_SYSTEM = ("/etc/pip.conf", "/etc/xdg/pip/pip.conf", "/etc/uv/uv.toml", "/etc/npmrc", "/usr/etc/npmrc")
_NAMES_SETTINGS = ("PIP_CONFIG_FILE", "UV_CONFIG_FILE", "NPM_CONFIG_USERCONFIG", "NPM_CONFIG_GLOBALCONFIG")
_NAMES_A_MIRROR = re.compile(
    r"(PIP|UV)_\w*(INDEX|FIND_LINKS)\w*|(P?NPM_CONFIG|YARN|COREPACK)_\S*REGISTRY\w*|GOPROXY|CARGO_REGISTRIES_\w+_INDEX",
    re.IGNORECASE,
)
_HOLDS_A_LOGIN = re.compile(r"^[^=\n]*(token|password|secret|_auth|authident|\bkey\b)\w*[\"']?\s*[=:].*", re.I | re.M)
_LOGIN_IN_URL = re.compile(r"(?<=://)[^/\s]+@")
_COMMENT_OR_PROXY = re.compile(r"^\s*([#;]|\S*proxy\s*[=:]).*", re.MULTILINE)
_URL = re.compile(r"https?://[^\s\"',|]+")
_LOCAL_PATH = re.compile(r"(?:cert|cafile|find-links|constraint|index-url)\s*=\s*(?:file://)?(/\S+)")


def variables_for(given: Mapping[str, str], home: Path) -> dict[str, str]:
    """The whole environment. npm and Yarn read a variable in either case, so the user's go in both."""
    ours = {name: str(home / ".cache" / folder) for name, folder in _CACHES.items()}
    ours |= {name: str(home / folder) for name, folder in _INSTALLS.items()}
    ours["PATH"] = os.pathsep.join([str(home / ".installed" / "bin"), given.get("PATH", os.defpath)])
    # The cache is on another mount, so a hard link would fail, and uv would warn of that.
    ours["UV_LINK_MODE"] = "copy"
    replaced = {*map(str.upper, ours), "YARN_CACHE_FOLDER", "CARGO_TARGET_DIR", "GOBIN"}
    return {name: value for name, value in given.items() if name.upper() not in replaced} | ours


def settings(variables: Mapping[str, str], home: Path) -> dict[Path, str]:
    """The user's files without their logins, by the path that each has in the sandbox."""
    config = Path(variables.get("XDG_CONFIG_HOME") or home / ".config")
    paths = [*(home / name for name in _SETTINGS_IN_HOME), *(config / name for name in _SETTINGS_IN_CONFIG)]
    paths += map(Path, _SETTINGS_OF_SYSTEM)
    paths += [Path(value) for name, value in variables.items() if name.upper() in _NAMES_SETTINGS]
    sources = {path: path for path in paths if path.is_absolute()}
    sources[home / ".cache/cargo/config.toml"] = cargo_home(variables, home) / "config.toml"
    found = {path: _without_logins(source) for path, source in sources.items() if os.path.isfile(source)}
    # pnpm would put its store in the worktree, since that is on a mount of its own.
    return found | {config / "pnpm" / "rc": f"store-dir={home / '.cache' / 'pnpm-store'}\n"}


def cargo_home(variables: Mapping[str, str], home: Path) -> Path:
    return Path(variables.get("CARGO_HOME") or home / ".cargo")


def mirrors(variables: Mapping[str, str], texts: Mapping[Path, str]) -> Iterator[str]:
    """The URLs that the user's variables and settings name."""
    for text in [*texts.values(), *(value for name, value in variables.items() if _NAMES_A_MIRROR.fullmatch(name))]:
        yield from _URL.findall(text)


def local_paths(texts: Mapping[Path, str]) -> list[Path]:
    """The certificates and folders of packages that the settings name."""
    return [Path(path) for text in texts.values() for path in _LOCAL_PATH.findall(text)]


def link_users_python_packages(home: Path, private_home: Path) -> None:
    """`pip install --user` goes to a folder of the sandbox's. What the user has installed that way is still found."""
    for packages in home.glob(".local/lib/python*/site-packages"):
        own = private_home / ".installed" / packages.relative_to(home / ".local")
        own.mkdir(parents=True, exist_ok=True)
        (own / "~users-packages.pth").write_text(f"import site; site.addsitedir({str(packages)!a})\n")


def is_whole(path: Path, text: str) -> bool:
    """Whether nothing was taken out of this file."""
    return _text_of(path) == text


def _without_logins(path: Path) -> str:
    # A proxy is left out too, since only the sandbox's own can be reached.
    return _COMMENT_OR_PROXY.sub("", _HOLDS_A_LOGIN.sub("", _LOGIN_IN_URL.sub("", _text_of(path))))


def _text_of(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return ""
