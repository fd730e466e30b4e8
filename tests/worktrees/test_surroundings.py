"""The check tests the worktree's code, and fails when it should."""

import importlib.util
import subprocess
import sys

import pytest

from supervisor_agents.shell.checks import stopping_at_first_failure, ways_to_hide_a_failure

# What each kind of editable install leaves in site-packages. `make night` has pip make a real one.
FINDER = """
import sys, importlib.util
MAPPING = {{"pkg": "{root}/src/pkg"}}
class Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        return importlib.util.spec_from_file_location(name, MAPPING[name] + "/__init__.py") if name in MAPPING else None
sys.meta_path.append(Finder)
"""
INSTALLS = {
    "path": {"pkg.pth": "{root}/src\n"},
    "finder": {"pkg.pth": "import __editable___pkg_finder\n", "__editable___pkg_finder.py": FINDER},
}


def activate_virtualenv(project):
    """Returns the user's new virtualenv, and its site-packages."""
    venv = project.root / ".venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    project.env |= {"PATH": f"{venv}/bin:{project.env['PATH']}", "VIRTUAL_ENV": str(venv)}
    (packages,) = venv.glob("lib/*/site-packages")
    return venv, packages


@pytest.mark.parametrize("install", INSTALLS)
def test_an_editable_install_of_the_users_checkout_is_not_what_is_imported(project, install):
    project.commit(
        "mkdir -p src/pkg; echo 'print(\"old\")' > src/pkg/__init__.py; touch pyproject.toml; echo .venv > .gitignore"
    )
    venv, packages = activate_virtualenv(project)
    for name, text in (INSTALLS[install] | {"dependency.py": ""}).items():
        (packages / name).write_text(text.format(root=project.root))
    project.sh(f"printf '#!{venv}/bin/python\\nimport dependency, pkg\\n' > .venv/bin/tool; chmod +x .venv/bin/tool")
    job = project.job()

    job.agent("sed -i s/old/new/ src/pkg/__init__.py")

    ways = f"python -c 'import pkg'; tool; {venv}/bin/tool; PYTHONPATH=tests tool; python -I -c 'import pkg'"
    assert job.check(ways).split() == ["new"] * 5 and project.sh("tool") == "old"
    # What a job installs goes into a virtualenv of its own.
    assert not job.check("python -c 'import sysconfig; print(sysconfig.get_path(\"purelib\"))'").startswith(str(venv))


def test_a_module_that_the_job_deleted_is_not_found_in_the_users_checkout(project):
    project.commit("mkdir src; touch src/kept.py src/gone.py pyproject.toml; echo .venv > .gitignore")
    venv, packages = activate_virtualenv(project)
    (packages / "project.pth").write_text(f"{project.root}/src\n")
    job = project.job()

    job.agent("rm src/gone.py")

    look = "-c 'import kept, importlib.util; print(importlib.util.find_spec(\"gone\"))'"
    assert job.check(f"python {look}; python -I {look}; {venv}/bin/python {look}").split() == ["None"] * 3


def test_the_users_packages_stay_out_of_pips_isolated_build(project):
    """Or their old setuptools would build the project, in place of the one that it asks for."""
    (project.root / "pyproject.toml").write_text(
        '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    )
    (project.root / "backend.py").write_text(
        "import importlib.util\nraise SystemExit(f\"The build found {importlib.util.find_spec('old_tool')}.\")\n"
    )
    project.commit("echo .venv > .gitignore")
    _, packages = activate_virtualenv(project)
    (packages / "old_tool.py").touch()
    (packages / "pip").symlink_to(importlib.util.find_spec("pip").submodule_search_locations[0])

    printed = project.job().set_up("python -c 'import old_tool'; python -m pip install --no-index . 2>&1 || true")

    assert "The build found None." in printed


def test_paths_into_the_users_checkout_lead_to_the_worktree(project):
    project.commit("mkdir bin; echo 'echo old' > bin/tool; chmod +x bin/tool")
    project.sh("echo private > untracked")
    project.env |= {"PATH": f"{project.root}/bin:{project.env['PATH']}", "TOP": str(project.root)}
    job = project.job()
    job.agent("sed -i s/old/new/ bin/tool")
    project.env["GIT_DIR"] = str(project.root / ".git")

    printed = job.check(
        f"tool; $TOP/bin/tool; cat {project.root}/untracked; cd {project.root} && git branch --show-current"
    )

    assert printed.split() == ["new", "new", "private", job.branch]


def test_the_checkout_is_known_by_any_spelling_and_a_named_virtualenv_is_not_installed_into(project):
    project.commit("echo .venv > .gitignore")
    project.env["HOME"] = str(project.folder)
    venv, _ = activate_virtualenv(project)
    project.env["PATH"] = project.env["PATH"].partition(":")[2]
    job = project.job()
    job.agent("echo new > a.txt")

    printed = job.check(
        f"cat ~/project/a.txt \"$HOME/project/a.txt\"; {venv}/bin/python -c 'import sys; print(sys.prefix)'"
    )

    assert printed.split()[:2] == ["new", "new"] and printed.split()[2].startswith(job.place.scratch)


@pytest.mark.parametrize(
    ("check", "exit_code"),
    [
        ("false\ntrue", 1),
        ("cd . && (exit 3)  # Why.\n\n# More.\ntrue\n", 3),
        ("cat <<EOF\nfalse\nEOF\nexit 4\ntrue", 4),
        ("false \\\n || true\ntrue", 0),
        ("false ||\n true\nif false\nthen false\nfi\ntrue", 0),
        ("false\ntest $? = 1", 0),
        ("set +e\nfalse\ntrue", 0),
        ("false &\nwait\necho 'a\nb'", 0),
        ("false; true", 0),
        ("(\nfalse\ntrue\n)", 1),
        ("for x in 1 2; do\ntest $x = 2\ndone", 1),
        ("false\nls || exit $?", 1),
    ],
)
def test_a_check_fails_at_its_first_line_that_does(check, exit_code):
    assert subprocess.run(["bash", "-c", stopping_at_first_failure(check)], capture_output=True).returncode == exit_code


@pytest.mark.parametrize(
    ("check", "warning"),
    [
        ("pytest | tail -20", "| tail"),
        ("cd app && npm test 2>&1 | tee log", "| tee"),
        ("pytest || true", "|| true"),
        ("pytest; ruff check", "if `pytest` fails"),
        ("set -o pipefail; pytest | tail", ""),
        ("cd app; pytest && ruff check", ""),
        ("make | grep -q ok", ""),
        ('test "$(ls | wc -l)" = 2', ""),
        ("echo 'a | tail'", ""),
    ],
)
def test_a_check_that_hides_a_failure_gets_a_warning(check, warning):
    found = ways_to_hide_a_failure(check)

    assert len(found) == bool(warning) and all(warning in each for each in found)
