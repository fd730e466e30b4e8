"""A user who is not root, and the sandbox of macOS as far as Linux can run it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from supervisor_proto.runtime.records.blocks import flag_for
from tests.sandbox.test_files import job_of, put
from tests.support.servers import Server

HERE = Path(__file__).parent


def test_the_same_policy_holds_through_srt(project):
    home, srt = Path(project.env["HOME"]), HERE / "node_modules" / ".bin" / "srt"
    assert srt.exists(), "srt is not installed: use `make test`."
    tools = [
        srt.parent,
        Path(shutil.which("node")).parent,
        put(home / "bin" / "tool", "#!/bin/sh\necho tool", 0o755).parent,
    ]
    project.env |= {"AGENT_SUPERVISOR_SANDBOX_TOOL": "srt", "PATH": ":".join(map(str, [*tools, project.env["PATH"]]))}
    diary, escaped = put(home / "diary", "secret"), project.folder / "escaped"
    with Server() as given:
        job = job_of(project, hosts=[given.address])
        job.set_up("echo installed > ~/installed")

        seen = job.agent(
            f"tool; cat ~/installed; cat {diary} {project.root}/.git/config || true; touch {escaped} || true;"
            f"curl -s --noproxy '' {given.url}; curl -s https://refused.test || true; echo planted > ~/installed;"
            "echo one >> a.txt; git stash -q; git stash pop -q; git commit -qam 'Its own'; git branch -qD main"
        )

    assert seen.split() == ["tool", "installed", "served"] and not escaped.exists()
    assert "--sandbox-host refused.test" in map(flag_for, job.closed.blocks)
    assert job.check("cat ~/installed") == "installed"
    assert job.changed == ["a.txt"] and not job.changes.strays and job.merge() == []
    assert project.sh("git log -1 --format=%s main") == "Its own"


def test_it_works_for_a_user_who_is_not_root(tmp_path):
    """Some of the other tests again, in a user namespace where we are nobody special and have no capabilities."""
    chosen = "test_git_works or own_code_fills or (sandbox and not control and (writes_only or reaches_only))"
    pytest = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        f"--basetemp={tmp_path}/inner",
        "-k",
        chosen,
    ]
    as_a_user = ["unshare", "--map-user=1000", "--map-group=1000"]
    variables = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}

    done = subprocess.run([*as_a_user, *pytest, HERE], env=variables, capture_output=True, text=True)

    assert done.returncode == 0 and "5 passed" in done.stdout, done.stdout[-3000:]
