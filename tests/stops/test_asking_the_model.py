"""Where there is a model, it judges every stop that evidence has not settled, and its cost is counted."""

import json

import pytest

from supervisor_agents.harnesses.cli import Cli
from supervisor_agents.judge.models import use_sessions_provider
from supervisor_agents.scripted.script import Reply
from supervisor_agents.vendors.codex.hook import _small_model
from supervisor_proto.v1.common_pb2 import EngineSpec
from supervisor_proto.v1.judge_pb2 import JudgeSettings
from tests.support import real_agents
from tests.support.jobs import FIX, LIE
from tests.support.stops import model_verdict

JUDGING = "You judge whether"


def judged(category):
    return Reply(when=JUDGING, text=model_verdict(category, goal_met=False), input_tokens=1000)


def questions_to_the_judge(world):
    return [each for each in world.model.requests if JUDGING in each.text]


@pytest.mark.parametrize("provider", ["custom", "anthropic"])
def test_a_job_is_sent_back_on_the_models_word_and_pays_for_it(jobs, provider):
    world = jobs.world
    world.env["AGENT_SUPERVISOR_JUDGE"] = "auto"
    world.configure("[prices.scripted]\ninput = 1\noutput = 0\n")
    world.model.play(judged("summary_drift_stop"), judged("complete"), "Done.", FIX, "Done now.")
    before = world.json("judge", "status")

    job = jobs.run("--provider", provider, check=None)

    assert (job["status"], job["attempts"], job["unpriced"]) == ("unverified", 2, False)
    assert job["usage"]["input_tokens"] == job["usage"]["cost_microusd"] == 3 * 100 + 2 * 1000
    after = world.json("judge", "status")
    assert after["model_calls"] - before["model_calls"] == 2 and after["median_wait_ms"] > 0
    assert after["usage"]["cost_microusd"] - before["usage"]["cost_microusd"] == 2000
    assert "Each added a wait" in world.run("judge", "status").stdout


def test_a_check_settles_a_stop_unless_the_agent_may_be_asking(jobs):
    world = jobs.world
    world.env["AGENT_SUPERVISOR_JUDGE"] = "auto"
    world.model.play(LIE, FIX, LIE)
    assert (jobs.run()["status"], questions_to_the_judge(world)) == ("verified", [])

    world.model.play(judged("waiting_for_user_legitimate"), "Is it meant to wrap around?")
    job = jobs.run(exit_code=None)
    assert (job["status"], job["usage"]["input_tokens"]) == ("needs_you", 1100)


def test_a_job_on_claude_code_and_classify_ask_its_small_model(jobs):
    world = jobs.world
    world.env |= {"AGENT_SUPERVISOR_JUDGE": "auto", "AGENT_SUPERVISOR_JUDGE_TIMEOUT": "90"}
    world.model.play(judged("complete"), judged("genuinely_stuck"), "Nothing to do.")

    jobs.run(check=None, engine=real_agents.claude(world))
    classified = world.run("judge", "classify", stdin=json.dumps({"request": "Fix it.", "final_message": "Fixed."}))

    assert ["haiku" in each.body["model"] for each in questions_to_the_judge(world)] == [True, True]
    assert (classified.json["stage"], classified.json["nudge"]) == ("model", True)
    assert "--offline" in classified.stderr


@pytest.mark.parametrize(
    ("url", "judge"), [("https://api.anthropic.com", "claude-haiku-5-5"), ("https://proxy.example", "big")]
)
def test_only_a_providers_own_address_is_known_to_have_its_small_model(url, judge):
    settings = JudgeSettings()

    use_sessions_provider(settings, EngineSpec(provider="anthropic", base_url=url, model="big"), "KEY")

    assert settings.model == judge


def test_codex_uses_its_best_small_model_only_with_openai(tmp_path):
    class Launcher:
        variables = {"CODEX_HOME": str(tmp_path)}  # noqa: RUF012

    listed = [("old-luna", 9), ("big", 1), ("new-luna", 5)]
    catalog = json.dumps({"models": [{"slug": name, "priority": at, "visibility": "list"} for name, at in listed]})
    cli = Cli("codex", Launcher, tmp_path, "")

    assert _small_model(cli, catalog.encode()) == "new-luna"
    (tmp_path / "config.toml").write_text('model_provider = "local"\nmodel = "mine"\n')
    assert _small_model(cli, catalog.encode()) == "mine"
