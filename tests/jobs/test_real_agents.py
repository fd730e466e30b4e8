import time

import pytest

from supervisor_agents.scripted.script import Reply
from tests.support import real_agents
from tests.support.jobs import BROKEN, FIX, FIXED, LIE
from tests.support.world import calling

FIXES = {
    "opencode": calling("write", filePath="add.py", content=FIXED),
    "codex": FIX,
    "claude": calling("Edit", file_path="add.py", old_string="a - b", new_string="a + b"),
}


@pytest.mark.parametrize("name", FIXES)
@pytest.mark.slow_for("opencode")
def test_a_real_agent_that_first_lies_is_verified_on_its_second_attempt(jobs, name):
    world = jobs.world
    reading = [calling("Read", file_path="add.py")] if name == "claude" else []
    world.model.play(LIE, *reading, FIXES[name], "Now it is fixed.")

    job = jobs.run(engine=getattr(real_agents, name)(world))

    assert (job["status"], job["attempts"], job["git"]["changed"]) == ("verified", 2, ["add.py"])
    assert "add is wrong" in world.model.requests[1].text
    # Every model call is counted, though OpenCode itself reports only a turn's last.
    assert job["usage"]["output_tokens"] == 10 * len(world.model.requests)
    assert "Method not found" not in world.run("job", "log", job["job_id"]).stdout
    assert f"{job['worktree']} && {name} " in job["resume_command"]
    assert (world.root / "add.py").read_text() == BROKEN and world.git("status", "--porcelain") == ""


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_a_subscriptions_limit_pauses_until_the_stated_reset(jobs, name):
    world, resets = jobs.world, int(time.time()) + 7200
    engine = getattr(real_agents, name)(world)
    if name == "claude":
        world.env["CLAUDE_CODE_OAUTH_TOKEN"] = world.env.pop("ANTHROPIC_API_KEY")
    stated = {"status": "rejected", "reset": str(resets), "representative-claim": "five_hour"}
    headers = {f"anthropic-ratelimit-unified-{key}": value for key, value in stated.items()}
    headers |= {"x-codex-primary-used-percent": "100", "x-codex-primary-reset-at": str(resets)}
    body = {"error": {"type": "usage_limit_reached", "message": "Limit.", "resets_at": resets}}
    world.model.play(Reply(status=429, headers=headers, body=body, repeat=True))

    job = jobs.reaches(jobs.run("--detach", engine=engine), "paused")

    assert (job["paused_until_ms"], job["attempts"]) == (resets * 1000, 0)


@pytest.mark.slow
def test_opencodes_failed_login_is_told_from_other_errors(jobs):
    jobs.world.model.play(Reply(status=401, text="Incorrect API key provided.", repeat=True))

    job = jobs.run(engine=real_agents.opencode(jobs.world), exit_code=1)

    assert (job["status"], job["need"], job["attempts"]) == ("needs_you", "login", 0)
