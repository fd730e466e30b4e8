"""`run --dry-run` finds a queue's mistakes, and leaves nothing behind however it ends."""

import signal

import pytest

from supervisor_agents.scripted.script import Reply
from tests.support.jobs import CHECK, jobs_file
from tests.support.world import eventually


def traces(world):
    """All that a dry run could leave. The kernel is shared, so what earlier tests left may vanish meanwhile."""
    folders = [world.state.with_name("worktrees"), *world.state.parent.glob("*.d/*/")]
    git_views = ("for-each-ref", "worktree list", "status --porcelain --ignored")
    return {
        *(("job", job["job_id"]) for job in world.json("job", "list")),
        *(("inbox", item["id"]) for item in world.json("inbox")),
        *(("session", each.name) for each in world.client.list_sessions(all=True)),
        *(("folder", path) for folder in folders for path in folder.glob("*") if path.is_dir()),
        *(("git", view, world.git(*view.split())) for view in git_views),
        *(("process", process.pid) for process in world.attempt_processes()),
    }


def verdicts(result):
    return [(each["kind"], each["status"], each["jobs"]) for each in result["tried"] if each["kind"] != "worktree"]


def test_each_distinct_engine_set_up_and_check_is_tried_once(jobs, warm, model):
    before, runs = traces(warm), warm.folder / "runs"
    model.play(Reply(text="ready", repeat=True))
    queue = jobs_file(
        warm,
        ("a", 'check = "false"'),
        ("b", 'check = "false"\nafter = "a"'),
        ("c", f'check = "test -f installed && echo check >> {runs}"\nmodel = "other"'),
        defaults=f'setup = "touch installed; echo setup >> {runs}"',
    )

    result = warm.json("run", "--dry-run", "--file", queue)

    assert [(job["name"], job["after"]) for job in result["jobs"]] == [("a", []), ("b", ["a"]), ("c", [])]
    assert verdicts(result) == [
        ("setup", "ok", ["a", "b", "c"]),
        ("check", "warn", ["a", "b"]),
        ("check", "ok", ["c"]),
        ("engine", "ok", ["a", "b"]),
        ("engine", "ok", ["c"]),
    ]
    assert runs.read_text().split() == ["setup", "check"]
    assert [each.body["model"] for each in model.requests] == ["scripted", "other"]
    assert "write_file" not in str(model.requests[0].body["tools"])
    assert traces(warm) <= before


def test_every_mistake_is_found_in_one_go(jobs, warm, model):
    before = traces(warm)
    model.play(Reply(status=401, text="Wrong key.", repeat=True))
    queue = jobs_file(
        warm,
        ("program", 'check = "pytset"'),
        ("file", 'check = "python test_ad.py"'),
        ("report", 'check = "true"\njunit = "report.xml"'),
        ("slow", 'check = "sleep 60"\ncheck-timeout = 0.2'),
        ("install", 'setup = "echo no such package; exit 3"'),
    )

    command = warm.run("run", "--dry-run", "--file", queue, "--json", exit_code=1)

    assert verdicts(command.json) == [
        *(("check", "fail", [name]) for name in ("program", "file", "report", "slow")),
        ("engine", "fail", ["program", "file", "report", "slow", "install"]),
        ("setup", "fail", ["install"]),
    ]
    for cause in ("pytset", "test_ad.py", "No report report.xml", "--check-timeout", "Wrong key", "no such package"):
        assert cause in command.stderr
    assert traces(warm) <= before


@pytest.mark.parametrize("how", ["ctrl-c", "client killed", "kernel killed"])
def test_nothing_is_left_when_it_is_cut_short(jobs, warm, how):
    before = traces(warm)
    command = warm.start("run", "--dry-run", *warm.hosted, "--setup", "touch made; sleep 600", "--check", CHECK, "Go.")
    eventually(lambda: warm.attempt_processes("sleep"), "the set-up")
    assert "job/" in warm.git("branch")

    if how == "ctrl-c":
        command.signal(signal.SIGINT)
        command.finish(130)
    elif how == "kernel killed":
        warm.kill("kernel")
        assert "kernel died" in command.finish(None).stderr
    else:
        command.signal(signal.SIGKILL)
        eventually(lambda: traces(warm) <= before, "the kernel to clear up")

    assert traces(warm) <= before


def test_a_command_is_tried_in_the_jobs_sandbox_and_what_that_refuses_is_named(jobs, warm, model):
    model.play("ready")
    outside = warm.root / "escaped"

    result = warm.json("run", "--dry-run", *warm.hosted, "--sandbox", "--setup", f"touch {outside}", "Go.", exit_code=1)

    assert not outside.exists()
    assert "--sandbox-write" in result["tried"][1]["refusals"][0]["flag"]


def test_a_refusal_is_said_once(jobs, warm, model):
    model.play("ready")
    setup = f"touch {warm.root / 'escaped'}"

    said = warm.run("run", "--dry-run", *warm.hosted, "--sandbox", "--setup", setup, "Go.", exit_code=1).stderr

    assert said.count("The sandbox refused to write") == 1
