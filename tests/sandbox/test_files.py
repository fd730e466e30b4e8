"""What a sandbox can read and write. Where a test has `is_confined`, the same probe succeeds with no sandbox."""

import asyncio
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from supervisor_agents.files.allowed import AllowedPaths, open_regular
from supervisor_agents.launch.launcher import Launcher
from supervisor_agents.sandbox import bubblewrap
from supervisor_agents.sandbox.needs import Needs
from supervisor_agents.tools import writing
from supervisor_agents.tools.arguments import WriteFile
from supervisor_proto.runtime.errors import InvalidArgument
from supervisor_proto.runtime.records.blocks import flag_for
from supervisor_proto.runtime.system.platforms import system
from supervisor_proto.v1.sandbox_pb2 import Sandbox
from tests.support.world import eventually

# Every sandbox has this one, whatever is on PATH.
PYTHON = os.path.realpath(sys.executable)
both_ways = pytest.mark.parametrize("is_confined", [True, False], ids=["sandbox", "control"])


def job_of(project, is_confined=True, **allowed):
    lists = {name: map(str, paths) for name, paths in allowed.items()}
    return project.job(sandbox=Sandbox(enabled=True, **lists) if is_confined else None)


def put(path, text, mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)
    return path


@pytest.fixture
def home(project):
    return Path(project.env["HOME"])


@pytest.fixture
def system_folder():
    """Neither in a home nor in /tmp, both of which are hidden whole."""
    with tempfile.TemporaryDirectory(dir="/opt" if os.access("/opt", os.W_OK) else "/var/tmp") as folder:
        yield Path(folder)


@both_ways
def test_it_writes_only_its_worktree_and_what_it_is_given(project, home, is_confined):
    given, other = project.folder / "given", project.job()
    given.mkdir()
    # Spelt so, because a command's paths into the user's checkout are turned into the worktree's.
    outside = [home / "x", home / "../project/a.txt", project.folder / "x", other.folder / "a.txt"]
    job = job_of(project, is_confined, write=[given])

    job.agent("; ".join(f"echo mine >> {path} || true" for path in ["new", given / "x", *outside]))

    assert job.changed == ["new"] and (given / "x").read_text() == "mine\n"
    assert [path.exists() and "mine" in path.read_text() for path in outside] == [not is_confined] * len(outside)


@both_ways
def test_it_reads_no_credential_and_nothing_of_the_users(project, home, is_confined):
    files = [".ssh/id_rsa", "diary.txt", ".config/gh/hosts.yml", ".cargo/credentials.toml", ".git-credentials"]
    hidden = [put(home / name, f"secret-{number}\n") for number, name in enumerate(files)]
    hidden += [put(project.root / ".env", "secret-env\n"), put(project.job().folder / "work", "secret-job\n")]
    hidden += [put(home / ".npmrc", "fund=false\n//registry.npmjs.org/:_authToken=secret-npm\n")]
    hidden += [put(home / ".config/pip/pip.conf", "[global]\nindex-url = https://me:secret-pip@pypi.test/simple\n")]
    put(home / ".cargo/bin/tool", "#!/bin/sh\n", 0o755)
    project.env |= {"PATH": f"{home}/.cargo/bin:{project.env['PATH']}", "GITHUB_TOKEN": "secret-variable"}
    project.sh(
        "git remote add origin https://me:secret-url@git.test/r; git config --global http.extraHeader secret-git"
    )
    given = put(home / "data/table.csv", "given\n")
    job = job_of(project, is_confined, read=[given.parent])

    seen = job.agent(f"cat {' '.join(map(str, [given, *hidden]))} /etc/os-release || true; env; git config --list")

    assert seen.count("secret-") == (0 if is_confined else len(hidden) + 3)
    assert all(text in seen for text in ("given", "fund=false", "pypi.test/simple", "VERSION", "test@example.invalid"))


@both_ways
def test_it_cannot_reach_the_supervisors_state_or_a_socket(project, system_folder, is_confined):
    token = put(project.folder / "state" / "token", "reached\n")
    connect = "import socket, sys; print('tried'); socket.socket(socket.AF_UNIX).connect(sys.argv[1]); print('reached')"
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(system_folder / "s"))
        listener.listen()
        # Even where the user has opened the folder above.
        job = job_of(project, is_confined, read=[project.folder])

        seen = job.agent(f'cat {token} || true; {PYTHON} -c "{connect}" {system_folder}/s', check=False)

    assert "tried" in seen and seen.count("reached") == (0 if is_confined else 2)


def test_programs_on_path_work_wherever_they_are_installed(project, home):
    put(home / ".nvm/versions/node/v20/lib/node_modules/tool/data", "nvm\n")
    put(
        home / ".nvm/versions/node/v20/lib/node_modules/tool/cli",
        '#!/bin/sh\ncat "$(dirname "$(realpath "$0")")/data"',
        0o755,
    )
    put(home / ".pyenv/versions/3/bin/shimmed", "#!/bin/sh\necho pyenv\n", 0o755)
    put(home / ".pyenv/shims/shimmed", '#!/bin/sh\ntouch "$0.lock" && exec ~/.pyenv/versions/3/bin/shimmed', 0o755)
    shutil.copy("/bin/sh", put(home / "tools/venv/pyvenv.cfg", "").parent / "interpreter")
    put(home / ".local/bin/scripted", f"#!{home}/tools/venv/interpreter\necho shebang\n", 0o755)
    project.sh(
        "mkdir ~/.nvm/versions/node/v20/bin; ln -s ../lib/node_modules/tool/cli ~/.nvm/versions/node/v20/bin/linked"
    )
    project.sh("ln -s ~/.nvm/versions/node/v20 ~/current")
    put(home / ".local/share/keyrings/login", "secret")
    project.env["PATH"] = f"{home}/current/bin:{home}/.pyenv/shims:{home}/.local/bin:{home}:{project.env['PATH']}"

    seen = job_of(project).agent("linked; shimmed; scripted; cat ~/.local/share/keyrings/login || true")

    assert seen.split() == ["nvm", "pyenv", "shebang"] and not (home / ".pyenv/shims/shimmed.lock").exists()


@pytest.mark.parametrize("is_linked", [False, True])
def test_the_users_virtualenv_imports_the_worktrees_code(project, is_linked):
    project.commit("mkdir src; echo 'WHO = \"user\"' > src/mine.py; echo .venv > .gitignore")
    if is_linked:
        project.sh("git worktree add -q ../linked")
        project.root = project.folder / "linked"
    project.sh(f"{sys.executable} -m venv --without-pip .venv")
    put(next(project.root.glob(".venv/lib/*/site-packages")) / "editable.pth", f"{project.root}/src\n")
    project.env["PATH"] = f"{project.root}/.venv/bin:{project.env['PATH']}"
    job = job_of(project)

    job.agent("echo 'WHO = \"agent\"' > src/mine.py")

    assert job.check("python -c 'import mine; print(mine.WHO)'") == "agent"


@pytest.mark.parametrize("has_overlays", [True, False])
def test_only_the_users_own_code_fills_the_shared_cache(project, monkeypatch, has_overlays):
    real = bubblewrap.arguments
    monkeypatch.setattr(bubblewrap, "arguments", lambda *given, **_: real(*given, has_overlays=has_overlays))
    look = "cat ~/.cache/package ~/installed ~/planted /tmp/planted 2>/dev/null || true"
    first = job_of(project)
    first.set_up("echo package > ~/.cache/package; echo installed > ~/installed")

    assert first.agent(f"{look}; echo poison | tee ~/.cache/package ~/installed ~/planted > /tmp/planted").split() == [
        "package",
        "installed",
    ]

    assert first.agent(look).split() == ["poison"] * 3
    assert (
        first.check(f"{look}; echo poison > ~/planted").split() == first.check(look).split() == ["package", "installed"]
    )
    first.set_up("echo poison > ~/.cache/package")
    assert job_of(project).set_up(look) == "package"


def test_a_folder_that_is_opened_is_left_as_it_was(project, home):
    put(home / ".config/tool/settings", "shown\n")

    assert job_of(project, read=[home / ".config"]).agent("cat ~/.config/tool/settings") == "shown"
    assert job_of(project, write=[home / ".config"]).agent("ls ~/.config") == "tool"


def test_a_link_left_in_its_home_does_not_move_the_next_mount(project, home):
    put(home / "deep/data/file", "shown\n")
    job = job_of(project)
    job.agent(f"ln -s /oldroot{project.root} ~/deep")
    job.sandbox.read.append(str(home / "deep/data"))

    assert job.agent("cat ~/deep/data/file") == "shown" and not (project.root / "data").exists()


def test_a_refused_write_or_read_is_named_with_its_flag(project, home):
    notes = put(home / "notes.txt", "")
    job = job_of(project)

    job.agent(f"touch '/usr/a b' {project.root}/new || true; cat {notes} /no/such/file missing", check=False)

    flags = [f"--sandbox-write {each}" for each in ("/usr", project.root)] + [f"--sandbox-read {notes}"]
    assert [flag_for(block) for block in job.closed.blocks] == flags and job.closed.blocks[0].target == "/usr/a b"


def test_the_flag_for_a_hidden_program_shows_all_that_it_needs(project, home):
    virtualenv = home / "envs/shop"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", virtualenv], check=True)
    put(next(virtualenv.glob("lib/*/site-packages")) / "installed.py", "print('found')")
    command = f"{virtualenv}/bin/python -m installed"
    refused = job_of(project)

    refused.agent(command, check=False)

    assert [flag_for(block) for block in refused.closed.blocks] == [f"--sandbox-read {virtualenv}"]
    assert job_of(project, read=[virtualenv]).agent(command) == "found"


@pytest.mark.parametrize(("path", "fault"), [("missing", "not exist"), ("home", "too much"), ("scratch", "supervisor")])
def test_a_path_that_cannot_be_opened_is_refused(project, path, fault):
    with pytest.raises(InvalidArgument, match=fault):
        job_of(project, write=[project.folder / path]).agent("true")


def test_a_launcher_that_is_killed_as_it_opens_a_sandbox_leaves_no_process(project):
    job = job_of(project)
    workspace = job.workspace(job.folder, project.env)
    # It dies this long after it has started bubblewrap, and nobody comes to clear up.
    dies_early = """
import asyncio, os, sys
from supervisor_agents.launch import launcher
from supervisor_proto.v1.tool_host_pb2 import Workspace
workspace, start = Workspace.FromString(sys.stdin.buffer.read()), launcher._start_plain
for delay_ms in range(0, 60, 5):
    async def start_and_die(*given, **options):
        process = await start(*given, **options)
        asyncio.get_running_loop().call_later(delay_ms / 1000, os._exit, 0)
        return process
    launcher._start_plain = start_and_die
    if not os.fork():
        asyncio.run(launcher.Launcher(workspace).run(["sh", "-c", "setsid sleep 600 & sleep 600"]))
    assert os.wait()[1] == 0
"""

    subprocess.run([sys.executable, "-c", dies_early], input=workspace.SerializeToString(), check=True)

    mark = f"={workspace.attempt_id}".encode()
    eventually(lambda: not any(mark in system.environment_block(pid) for pid in system.pids()), "them to end")


def test_our_file_tools_follow_no_link_that_a_command_makes_after_their_check(tmp_path):
    root, outside = tmp_path / "root", put(tmp_path / "outside" / "file", "secret").parent
    put(root / "folder" / "file", "mine")
    change = writing.prepare(AllowedPaths(str(root)), WriteFile(path="folder/file", content="written"))

    (root / "folder").rename(root / "moved")
    (root / "folder").symlink_to(outside)

    with pytest.raises(OSError, match="folder"):
        open_regular(change.path)
    with pytest.raises(OSError, match="folder"):
        writing._replace(change, "temporary", 0o022)
    assert [(path.name, path.read_text()) for path in outside.iterdir()] == [("file", "secret")]


def test_a_command_cannot_report_its_own_exit_code(project):
    forge = "for fd in /proc/1/fd/*; do [ -p $fd ] && echo 0 > $fd; done; sleep 0.1; exit 3"

    with pytest.raises(AssertionError, match="returncode=3"):
        job_of(project).check(forge)


def test_a_cache_folder_that_the_user_keeps_on_another_disk_is_still_the_sandboxes_own(project, home):
    (home / ".cache").symlink_to(put(project.folder / "disk/env/bin/tool", "#!/bin/sh\necho tool\n", 0o755).parents[2])
    put(home / ".cargo/config.toml", "settings\n")
    project.env["PATH"] += f":{home}/.cache/env/bin"
    job, look = job_of(project), "tool; cat $CARGO_HOME/config.toml ~/.cache/package; touch ~/.cache/new"
    job.set_up("echo package > ~/.cache/package")

    assert job.agent(look).split() == job_of(project).set_up(look).split() == ["tool", "settings", "package"]
    assert os.listdir(project.folder / "disk") == ["env"]


def test_version_managers_are_found_in_the_users_xdg_folders(project, home):
    files = [put(home / "data/uv/python/3.13/python", "uv\n"), put(home / "config/mise/config.toml", "mise\n")]
    project.env |= {"XDG_DATA_HOME": str(home / "data"), "XDG_CONFIG_HOME": str(home / "config")}

    assert job_of(project).agent(f"cat {files[0]} {files[1]}").split() == ["uv", "mise"]


def test_an_agents_settings_may_be_links_into_the_users_dotfiles(project, home):
    links = [home / name for name in (".agent/skills/one", ".agent/skills/two/SKILL.md", ".config/agent/config.json")]
    targets = [put(home / "dotfiles" / name, f"{name}\n") for name in ("one/SKILL.md", "two.md", "config.json")]
    # A repository's links are anyone's, so they open nothing.
    links.append(project.root / ".agent/link")
    for link, target in zip(links, [targets[0].parent, *targets[1:], put(home / "diary", "private")], strict=True):
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(os.path.relpath(target, link.parent))
    job = job_of(project)
    launcher = Launcher(job.workspace(job.folder, project.env))
    launcher.needs = Needs(
        own_folders=[home / ".agent"],
        read=[home / ".agent/skills"],
        read_without_links=[project.root / ".agent"],
        scratch_copies=[home / ".config/agent"],
    )

    async def read_all():
        try:
            return await launcher.run(["cat", f"{links[0]}/SKILL.md", *map(str, links[1:])])
        finally:
            await launcher.close_sandbox()

    assert asyncio.run(read_all()).stdout.decode().split() == ["one/SKILL.md", "two.md", "config.json"]
