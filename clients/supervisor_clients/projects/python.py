"""The recipe for a Python project: uv, Poetry or pip, and pytest, which also runs unittest's tests."""

import re
import shlex
import shutil
import subprocess
from typing import Any, Literal, NamedTuple

from supervisor_clients.projects.files import ProjectFiles, table_at
from supervisor_clients.projects.recipe import Recipe

_REPORT = ".pytest_cache/junit.xml"
_TEST_FILE = re.compile(r"(^|/)(test_[^/]*|[^/]*_test|tests)\.py$")
_REQUIREMENTS_FILE = re.compile(
    r"(?:requirements[-_./](\w+)|(\w+)[-_]requirements|(tests?)/requirements)\.txt", re.IGNORECASE
)
_FOR_TESTS = {"test", "tests", "testing"}
_FOR_DEVELOPMENT = {"dev", "devel", "develop", "development"}
_PYTEST = re.compile(r"\bpytest\b")


class _Bundle(NamedTuple):
    """A named list of packages beyond those that the project needs to run."""

    kind: Literal["extra", "group", "poetry group", "file", "tox"]
    # For a file, its path.
    name: str
    # Such as "test" or "docs".
    purpose: str
    packages: list[str]


def recipe(files: ProjectFiles) -> Recipe | None:
    pyproject = files.toml("pyproject.toml")
    has_tests = any(map(_TEST_FILE.search, files.paths))
    is_configured = files.has("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt", "pytest.ini", "tox.ini")
    # Tests further down, with nothing at the top, belong to some other project in the repository.
    if not is_configured and not any(_TEST_FILE.search(path) for path in files.paths if path.count("/") <= 1):
        return None
    bundles, tools = _bundles(files, pyproject), table_at(pyproject, "tool")
    activation = ""
    if "project" in pyproject and (files.has("uv.lock") or "uv" in tools) and shutil.which("uv"):
        tool, setup, python = "uv", _with_uv(files, pyproject, bundles), "uv run --no-sync python"
    elif (files.has("poetry.lock") or "poetry" in tools) and shutil.which("poetry"):
        tool, setup, python = "poetry", _with_poetry(bundles), "poetry run python"
    elif not is_configured and not any(each.packages for each in bundles) and _is_pytest_installed():
        tool, setup, python = "python", "", "python3"
    else:
        activation = ". .venv/bin/activate && "
        tool, setup, python = "pip", _with_pip(files, pyproject, bundles), f"{activation}python"
    found = Recipe(tool, setup, "", activation=activation)

    if not has_tests and not files.has("pytest.ini") and "pytest" not in tools:
        return found
    packages = " ".join([files.text("requirements.txt"), *(name for each in bundles for name in each.packages)])
    if files.has("manage.py") and "pytest-django" not in packages:
        return found._replace(check=f"{python} manage.py test")
    return found._replace(check=f"{python} -m pytest --junitxml={_REPORT}", junit=_REPORT)


def _is_pytest_installed() -> bool:
    """For the `python3` on PATH. A version manager's shim is there whether or not its program is."""
    python = shutil.which("python3")
    asking = [python or "", "-I", "-c", "import pytest"]
    return bool(python) and not subprocess.run(asking, stdin=subprocess.DEVNULL, capture_output=True).returncode


def _with_uv(files: ProjectFiles, pyproject: dict[str, Any], bundles: list[_Bundle]) -> str:
    words = ["uv", "sync", *(["--frozen"] if files.has("uv.lock") else [])]
    if "workspace" in table_at(pyproject, "tool", "uv"):
        words.append("--all-packages")
    chosen = _for_tests([each for each in bundles if each.kind in ("extra", "group")])
    # It installs the group "dev" unasked.
    by_default = [each for each in bundles if (each.kind, each.name) == ("group", "dev")]
    for bundle in (each for each in chosen if each not in by_default):
        words += [f"--{bundle.kind}", bundle.name]
    if _has_pytest([*chosen, *by_default]) or "pytest" in str(table_at(pyproject, "tool", "uv")):
        return shlex.join(words)
    more = _pip_arguments(_for_tests([each for each in bundles if each.kind in ("file", "tox")]))
    return f"{shlex.join(words)} && uv pip install --python .venv {shlex.join(_and_pytest(more, files))}"


def _with_poetry(bundles: list[_Bundle]) -> str:
    chosen = _for_tests([each for each in bundles if each.kind in ("extra", "group", "poetry group")])
    words = ["poetry", "install"]
    for bundle in chosen:
        words += ["--extras" if bundle.kind == "extra" else "--with", bundle.name]
    # Otherwise its virtualenv is outside the worktree, and outlives the job.
    setup = f"export POETRY_VIRTUALENVS_IN_PROJECT=true && {shlex.join(words)}"
    groups = [each for each in bundles if each.kind == "poetry group"]
    return setup if _has_pytest([*chosen, *groups]) else f"{setup} && poetry run python -m pip install pytest"


def _with_pip(files: ProjectFiles, pyproject: dict[str, Any], bundles: list[_Bundle]) -> str:
    is_a_package = files.has("setup.py") or "project" in pyproject or "build-system" in pyproject
    chosen = _for_tests([each for each in bundles if is_a_package or each.kind != "extra"])
    extras = ",".join(each.name for each in chosen if each.kind == "extra")
    arguments = ["-e", f".[{extras}]" if extras else "."] if is_a_package else []
    for path in filter(files.has, ("requirements.txt", "requirements/base.txt")):
        arguments += ["-r", path]
    arguments += _pip_arguments(chosen)
    steps = ["python3 -m venv .venv"]
    if "--group" in arguments:
        steps.append(".venv/bin/pip install 'pip>=25.1'")
    # pip refuses to mix packages that have hashes with those that have none.
    hashed = [path for path in arguments if path.endswith(".txt") and "--hash=" in files.text(path)]
    for path in hashed:
        steps.append(f".venv/bin/pip install -r {shlex.quote(path)}")
        position = arguments.index(path)
        del arguments[position - 1 : position + 1]
    return " && ".join([*steps, f".venv/bin/pip install {shlex.join(_and_pytest(arguments, files))}"])


def _pip_arguments(bundles: list[_Bundle]) -> list[str]:
    arguments = []
    for bundle in bundles:
        if bundle.kind in ("file", "group"):
            arguments += ["-r" if bundle.kind == "file" else "--group", bundle.name]
        elif bundle.kind != "extra":
            arguments += bundle.packages
    return arguments


def _and_pytest(arguments: list[str], files: ProjectFiles) -> list[str]:
    """Naming it again changes no version that the project pins."""
    settings = "".join(map(files.text, ("pyproject.toml", "pytest.ini", "setup.cfg", "tox.ini")))
    needs_cov = re.search(r"^addopts\s*=.*(\n[ \t]+.*)*--cov\b", settings, re.MULTILINE)
    return [*arguments, *(name for name in ["pytest", *["pytest-cov"] * bool(needs_cov)] if name not in arguments)]


def _for_tests(bundles: list[_Bundle]) -> list[_Bundle]:
    """As few as will run the tests, since one for documents or for everything can take minutes."""
    own = [each for each in bundles if each.kind != "tox"]
    named = [each for each in own if each.purpose in _FOR_TESTS]
    for_development = [each for each in own if each.purpose in _FOR_DEVELOPMENT]
    with_pytest = [each for each in [*for_development, *bundles] if _has_pytest([each])]
    return named or with_pytest[:1] or for_development


def _has_pytest(bundles: list[_Bundle]) -> bool:
    return any(_PYTEST.match(name) for each in bundles for name in each.packages)


def _bundles(files: ProjectFiles, pyproject: dict[str, Any]) -> list[_Bundle]:
    extras = table_at(pyproject, "project", "optional-dependencies") | table_at(pyproject, "tool", "poetry", "extras")
    extras |= files.ini_section("setup.cfg", "options.extras_require")
    # setup.py is a program, so only what is written out in it can be read.
    in_setup_py = files.text("setup.py").partition("extras_require")[2]
    extras |= dict.fromkeys(re.findall(r"""[\s{(,]['"]?(tests?|testing|dev)['"]?\s*[:=]""", in_setup_py), "")
    found = [_Bundle("extra", name, name.lower(), _names(value)) for name, value in extras.items()]

    groups, poetry = table_at(pyproject, "dependency-groups"), table_at(pyproject, "tool", "poetry")
    found += [_Bundle("group", name, name.lower(), _names(value)) for name, value in groups.items()]
    poetry_groups = {name: table_at(poetry, "group", name, "dependencies") for name in table_at(poetry, "group")}
    if table_at(poetry, "dev-dependencies"):
        poetry_groups["dev"] = poetry["dev-dependencies"]
    found += [_Bundle("poetry group", name, name.lower(), list(value)) for name, value in poetry_groups.items()]

    for path in sorted(files.paths):
        if match := _REQUIREMENTS_FILE.fullmatch(path):
            found.append(_Bundle("file", path, "".join(match.groups("")).lower(), _names(files.text(path))))
    # Those with a condition or a substitution are tox's to work out.
    of_tox = _names(files.ini_section("tox.ini", "testenv").get("deps", ""))
    plain = [line for line in of_tox if re.fullmatch(r"\w[\w.,<>=!~\[\] -]*", line)]
    return [*found, _Bundle("tox", "", "", plain)]


def _names(value: object) -> list[str]:
    lines = value.splitlines() if isinstance(value, str) else value
    return [each.strip() for each in lines if isinstance(each, str)] if isinstance(lines, list) else []
