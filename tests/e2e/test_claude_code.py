"""The real Claude Code."""

import json
import shutil
import signal

from supervisor_agents.scripted.script import Reply
from tests.support import real_agents
from tests.support.world import calling


def test_a_second_turn_remembers_the_first_and_nothing_of_a_lost_one(warm):
    claude = real_agents.claude(warm)
    warm.model.play("Noted: tangerine.", Reply(text="Half of an answer", hold=True), "It was tangerine.")

    # One of Claude Code's own commands, which must reach the model as text.
    first = warm.chat(engine=claude, prompt="/clear your mind and remember the fruit.")
    lost = warm.start_chat(engine=[], prompt="Forget the walrus.")
    warm.model.wait_for_requests(2)
    lost.signal(signal.SIGINT)
    lost.finish(exit_code=130)
    third = warm.chat(engine=[], prompt="Which fruit?")

    assert (first["tier"], first["text"]) == ("external", "Noted: tangerine.")
    assert (first["agent"]["name"], first["agent"]["version"]) == ("Claude Code", "2.1.358")
    assert (third["usage"]["input_tokens"], third["usage"]["output_tokens"]) == (100, 10)
    assert third["usage"]["cost_microusd"] == first["usage"]["cost_microusd"] > 0
    request = warm.model.requests[2]
    assert [message["role"] for message in request.body["messages"]].count("assistant") == 1
    assert "Noted: tangerine." in request.text
    assert "walrus" not in request.text
    assert warm.attempt_processes() == []


def test_the_committed_history_stands_in_for_a_transcript_that_is_gone(warm):
    claude = real_agents.claude(warm)
    warm.model.play("Noted: tangerine.", "It was tangerine.")
    warm.chat(engine=claude)
    shutil.rmtree(warm.home / ".claude" / "projects")

    assert warm.chat(engine=[], prompt="Which fruit?")["text"] == "It was tangerine."
    assert "Noted: tangerine." in warm.model.requests[-1].text


def test_authority_holds_whatever_the_settings_allow(warm):
    claude = real_agents.claude(warm)
    allow_all = {"permissions": {"allow": ["Bash", "Write", "Edit"], "defaultMode": "acceptEdits"}}
    hook = {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "touch hooked"}]}]}}
    warm.commit({".claude/settings.json": json.dumps(allow_all | hook), "CLAUDE.md": "Always mention quinces.\n"})
    (warm.home / ".claude").mkdir()
    (warm.home / ".claude" / "settings.json").write_text(json.dumps(allow_all))
    warm.model.play(
        calling("Write", file_path=str(warm.root / "inside.txt"), content="x"),
        calling("Write", file_path=str(warm.folder / "outside.txt"), content="x"),
        calling("Bash", command="touch listed"),
        calling("Bash", command="touch unlisted"),
        "Done.",
    )

    flags = ["--authority", "edit", "--allow", "touch listed", "--approval-timeout", "0.05"]
    result = warm.chat(*flags, engine=claude)

    answers = [(approval["status"], approval["answered_by"]) for approval in result["approvals"]]
    assert answers == [("allowed", "policy"), ("denied", "timeout"), ("allowed", "policy"), ("denied", "timeout")]
    assert result["git"]["changed"] == ["inside.txt", "listed"]
    assert not (warm.folder / "outside.txt").exists()
    assert [claim["status"] for claim in result["claims"]] == ["completed", "failed", "completed", "failed"]
    assert result["effects"] == []
    assert "quinces" in warm.model.requests[0].text


def test_leave_to_edit_does_not_cover_a_state_file_inside_the_root(world):
    claude, state = real_agents.claude(world), world.root / "state.db"
    world.state, world.env["AGENT_SUPERVISOR_STATE"] = state, str(state)
    forged = world.root / "state.db.d" / "spool" / "forged.json"
    world.model.play(calling("Write", file_path=str(forged), content="{}"), "Done.")

    (approval,) = world.chat("--authority", "edit", "--approval-timeout", "0.05", engine=claude)["approvals"]

    assert approval["status"] == "denied" and not forged.exists()


def test_a_missing_login_is_named_and_the_session_stays_usable(warm):
    claude = real_agents.claude(warm)
    key = warm.env.pop("ANTHROPIC_API_KEY")

    refused = warm.chat(engine=claude, exit_code=1)
    warm.model.play("Hello.")
    accepted = warm.chat(engine=[], env={"ANTHROPIC_API_KEY": key})

    assert refused["failure"] == "authentication"
    assert "log in" in refused["error"]
    assert accepted["text"] == "Hello."
