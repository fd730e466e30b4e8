import signal

from supervisor_agents.scripted.script import Reply
from supervisor_proto.v1.common_pb2 import Environment
from supervisor_proto.v1.sessions_pb2 import RunTurnRequest
from supervisor_proto.v1.stops_pb2 import ReportStopRequest
from tests.support.stops import DONE, PUNT, REQUEST, model_verdict
from tests.support.terminal import Terminal
from tests.support.world import calling, eventually

WRITE = calling("write_file", path="proof.txt", content="yes")


def test_a_failing_check_sends_our_own_turn_back(warm):
    warm.model.play(DONE, WRITE, "Now it is there.")

    turn = warm.chat("--authority", "edit", "--check", "cat proof.txt", prompt=REQUEST)

    assert (turn["text"], turn["git"]["changed"]) == ("Now it is there.", ["proof.txt"])
    assert turn["verdict"]["judgement"]["goal_met"] and turn["usage"]["input_tokens"] == 300
    assert "proof.txt: No such file" in warm.model.requests[1].body["messages"][-1]["content"]
    assert [role for role, _ in warm.messages()][:3] == ["user", "assistant", "supervisor"]


def test_a_goal_in_words_is_judged_by_the_sessions_own_model(warm):
    warm.env["AGENT_SUPERVISOR_JUDGE"] = "auto"
    warm.model.play(PUNT, model_verdict("tool_available_punt", goal_met=False))
    warm.model.play(DONE, model_verdict("complete", goal_met=True))

    assert warm.chat("--goal", "every test passes", prompt=REQUEST)["text"] == DONE
    assert "needs a model" in warm.refusal(
        "chat", *warm.hosted, "--goal", "x", "go", env={"AGENT_SUPERVISOR_JUDGE": "offline"}
    )


def test_a_goal_that_is_never_met_ends_at_the_budget_and_exits_1(warm):
    warm.model.play("One.", "Two.", "Three.")
    warm.run("retry", "--session", warm.session, "2")

    turn = warm.chat("--check", "false", exit_code=1)

    assert (turn["text"], turn["verdict"]["outcome"]) == ("Three.", "out_of_budget")


def test_a_persons_stop_wins(warm):
    """The goal is never met, so only the stop can be why no nudge follows."""

    warm.env["AGENT_SUPERVISOR_JUDGE"] = "auto"

    def settled(chat, requests):
        chat.finish(None)
        assert len(warm.model.requests) == requests

    # An interrupt in mid-turn.
    warm.model.play(Reply(text=PUNT, hold=True))
    chat = warm.start_chat("--authority", "ask", "--check", "false", prompt=REQUEST)
    warm.model.wait_for_requests(1)
    chat.signal(signal.SIGINT)
    settled(chat, 1)

    # A denial.
    warm.model.play(WRITE, PUNT)
    chat = warm.start_chat(prompt=REQUEST)
    warm.run("approval", "deny", warm.waiting_approval().approval_id)
    settled(chat, 3)

    # An interrupt from elsewhere, while the judge's model is thinking.
    warm.model.play(PUNT, Reply(text=model_verdict("tool_available_punt", goal_met=False), hold=True))
    chat = warm.start_chat("--goal", "all is well", prompt=REQUEST)
    warm.model.wait_for_requests(5)
    warm.run("session", "interrupt", warm.session)
    warm.model.release()
    settled(chat, 5)
    assert "A person stopped" in chat.json["verdict"]["reason"]

    # An interrupt during the check.
    warm.model.play(PUNT)
    chat = warm.start_chat("--check", "touch checking; sleep 600", prompt=REQUEST)
    eventually((warm.root / "checking").exists)
    chat.signal(signal.SIGINT)
    settled(chat, 6)

    # An unknown outcome.
    warm.model.play(Reply(text=PUNT, hold=True))
    chat = warm.start_chat("--check", "false", prompt=REQUEST)
    warm.model.wait_for_requests(7)
    warm.kill("engine")
    settled(chat, 7)
    assert "nudged" not in [each["outcome"] for each in warm.json("judge", "log", "--session", warm.session)]


def test_slash_goal_in_the_repl(warm):
    warm.model.play(DONE, WRITE, "Now it is there.")
    repl = Terminal(warm, "repl", "--session", warm.session, "--authority", "edit", *warm.hosted)
    repl.wait_for(warm.session)

    repl.type("/goal --check 'cat proof.txt'\r")
    repl.wait_for("0 of 16")
    repl.type("Prove it.\r")

    assert "Sent back, 1 of 16" in repl.wait_for("The agent may stop. The check `cat proof.txt` passed.")


def test_a_client_that_reports_stops_itself_or_retries_repeats_nothing(warm):
    warm.model.play("Hello.", "Done.", calling("write_file", path="made", content=""), "Now it is made.")
    warm.chat("--authority", "edit")
    warm.run("goal", "--session", warm.session, "--check", "cat made")
    environment = Environment(variables={name: value.encode() for name, value in warm.env.items()})
    request = RunTurnRequest(attempt_id=warm.session, session=warm.session, prompt="Make it.", environment=environment)

    def ended_attempts():
        entries = [entry for response in warm.client.sessions.RunTurn(request) for entry in response.entries]
        return [entry.attempt for entry in entries if entry.attempt.ended_ms]

    first, last = ended_attempts()

    # As the Python client of 0.1.0 did after each attempt.
    (reported,) = warm.client.report_stop(ReportStopRequest(attempt_id=last.attempt_id, environment=environment))
    assert last.awaits_verdict and reported.verdict.judgement.goal_met and not reported.verdict.nudged
    assert ended_attempts() == [first, last] and len(warm.model.requests) == 4
