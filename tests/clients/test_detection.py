"""The set-up and check that `init` proposes, for projects as they are really laid out."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from supervisor_clients.projects.detection import recipes
from supervisor_clients.projects.files import ProjectFiles
from supervisor_clients.settings.known_agents import installed_agents

PROJECT = '[project]\nname = "app"\n'
TESTS = {"tests/test_app.py": ""}
PIP = "python3 -m venv .venv && .venv/bin/pip install"
EXTRAS = '[project.optional-dependencies]\ndocs = ["sphinx"]\ntest = ["pytest>=8"]\ndev = ["ruff"]\n'
GROUPS = '[dependency-groups]\ndev = ["ruff"]\nqa = ["pytest"]\n'
POETRY = '[tool.poetry.group.test]\noptional = true\n[tool.poetry.group.test.dependencies]\npytest = "*"\n'


@pytest.fixture
def install(tmp_path, monkeypatch):
    """PATH has Git, and a file for each program that is named. None of them is run."""
    folder = tmp_path / "bin"
    folder.mkdir()
    (folder / "git").symlink_to(shutil.which("git"))
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.setenv("HOME", str(tmp_path))
    return lambda *programs: [(folder / name).touch(0o755) for name in programs]


@pytest.fixture
def detect(tmp_path, install):
    def first_recipe(files, uncommitted=()):
        top = tmp_path / "app"
        for name, content in files.items():
            (top / name).parent.mkdir(parents=True, exist_ok=True)
            (top / name).write_text(content)
        git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
        for arguments in (["init"], ["add", "."], ["commit", "-m", "Start"]):
            subprocess.run([*git, *arguments], cwd=top, check=True, capture_output=True)
        for name in uncommitted:
            (top / name).touch()
        return next(iter(recipes(ProjectFiles(top))), None)

    return first_recipe


def package(test="tape test/*.js", **more):
    return {"package.json": json.dumps({"scripts": {"test": test, "unit": "node --test test/"}, **more})}


@pytest.mark.parametrize(
    ("files", "setup"),
    [
        ({"pyproject.toml": PROJECT + EXTRAS}, f"{PIP} -e '.[test]' pytest"),
        ({"pyproject.toml": "\ufeff" + (PROJECT + EXTRAS).replace("\n", "\r\n")}, f"{PIP} -e '.[test]' pytest"),
        ({"pyproject.toml": PROJECT + GROUPS}, f"{PIP} 'pip>=25.1' && .venv/bin/pip install -e . --group qa pytest"),
        ({"setup.py": "setup(extras_require={'tests': T})"}, f"{PIP} -e '.[tests]' pytest"),
        ({"setup.py": "", "setup.cfg": "[options.extras_require]\ndev =\n  mock"}, f"{PIP} -e '.[dev]' pytest"),
        (
            {"setup.py": "", "tox.ini": "[testenv]\ndeps =\n pytest\n mock>=4\n py27: six"},
            f"{PIP} -e . pytest 'mock>=4'",
        ),
        (
            {"requirements.txt": "", "requirements-dev.txt": "", "requirements/docs.txt": ""},
            f"{PIP} -r requirements.txt -r requirements-dev.txt pytest",
        ),
        (
            {"requirements.txt": "six==1 --hash=sha256:0"},
            f"{PIP} -r requirements.txt && .venv/bin/pip install pytest",
        ),
        ({"pytest.ini": "[pytest]\naddopts = -q\n  --cov=app"}, f"{PIP} pytest pytest-cov"),
        ({"pyproject.toml": "not [ TOML"}, f"{PIP} pytest"),
        ({"pyproject.toml": PROJECT + EXTRAS, "uv.lock": ""}, "uv sync --frozen --extra test"),
        ({"pyproject.toml": PROJECT + GROUPS + "[tool.uv.workspace]"}, "uv sync --all-packages --group qa"),
        ({"pyproject.toml": PROJECT, "uv.lock": ""}, "uv sync --frozen && uv pip install --python .venv pytest"),
        ({"pyproject.toml": POETRY}, "export POETRY_VIRTUALENVS_IN_PROJECT=true && poetry install --with test"),
    ],
)
def test_a_python_project_gets_what_its_tests_need_and_a_report(detect, install, files, setup):
    install("uv", "poetry")
    recipe = detect(files | TESTS)
    assert recipe.setup == setup
    assert recipe.check.endswith(f"python -m pytest --junitxml={recipe.junit}")


@pytest.mark.parametrize(
    ("files", "setup", "check"),
    [
        (package() | {"package-lock.json": ""}, "npm ci", "npm test"),
        (package() | {"pnpm-lock.yaml": ""}, "pnpm install --frozen-lockfile", "pnpm run test"),
        (package() | {"yarn.lock": ""}, "corepack yarn install --frozen-lockfile", "corepack yarn test"),
        (
            package(packageManager="yarn@4.5.0") | {"yarn.lock": "", "package-lock.json": ""},
            "corepack yarn install --immutable",
            "corepack yarn test",
        ),
        (package('echo "Error: no test specified" && exit 1'), "npm install --no-package-lock", ""),
        ({"Cargo.toml": "[workspace]"}, "cargo fetch", "cargo test --workspace"),
        ({"go.mod": "", "a.go": "", "b.go": "", "a.js": ""} | package(), "go mod download", "go test ./..."),
        ({"Makefile": "test := 1\nall check: app\n\t./app"}, "", "make check"),
        (
            {"Makefile": "test:\n\t./run", "requirements.txt": ""},
            f"{PIP} -r requirements.txt pytest",
            ". .venv/bin/activate && make test",
        ),
        ({"manage.py": "", "shop/tests.py": ""}, f"{PIP} pytest", ". .venv/bin/activate && python manage.py test"),
    ],
)
def test_other_projects_get_their_own_tools(detect, install, files, setup, check):
    install("pnpm", "corepack")
    recipe = detect(files)
    assert (recipe.setup, recipe.check, recipe.junit) == (setup, check, "")


@pytest.mark.parametrize(
    ("script", "in_check"),
    [
        ("eslint . && npm run unit", "--test-reporter=junit"),
        ("tsc && vitest", "CI=true npm test -- --reporter=default --reporter=junit"),
        ("c8 mocha", "npm test -- --reporter xunit"),
        ("vitest run && tsc", None),
        ("mocha -R dot", None),
        ("node --test --test-reporter=tap", None),
        ("jest", None),
    ],
)
def test_a_report_is_asked_for_only_where_the_request_reaches_the_runner(detect, script, in_check):
    recipe = detect(package(script))
    if in_check:
        assert in_check in recipe.check and recipe.junit in recipe.check
    else:
        assert (recipe.check, recipe.junit) == ("npm test", "")


def test_what_a_job_would_not_have_is_not_counted_on(detect):
    files = {"pyproject.toml": PROJECT, "uv.lock": ""} | TESTS
    assert detect(files, uncommitted=["requirements.txt"]).setup == f"{PIP} -e . pytest"


def test_with_nothing_to_install_the_users_own_pytest_is_enough(detect, monkeypatch):
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    recipe = detect(TESTS)
    assert (recipe.setup, recipe.check) == ("", f"python3 -m pytest --junitxml={recipe.junit}")


def test_an_agent_is_logged_in_if_its_own_files_say_so(tmp_path, install, monkeypatch):
    for name in os.environ.keys() - {"HOME", "PATH"}:
        monkeypatch.delenv(name)
    install("claude", "codex", "opencode", "qwen")
    assert installed_agents(tmp_path) == {"claude": False, "codex": False, "opencode": False, "qwen": False}

    logins = [".claude/.credentials.json", ".codex/auth.json", ".local/share/opencode/auth.json"]
    for path in (tmp_path / each for each in logins):
        path.parent.mkdir(parents=True)
        path.write_text('{"token": "dummy"}')
    assert installed_agents(tmp_path) == {"claude": True, "codex": True, "opencode": True, "qwen": False}
