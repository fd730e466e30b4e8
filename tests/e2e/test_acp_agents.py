"""Real OpenCode and Qwen Code, over ACP."""

import json

import pytest

from supervisor_agents.scripted.script import Reply
from tests.support import real_agents
from tests.support.world import calling


def test_opencode_edits_a_file_and_qwen_continues_the_session(warm):
    opencode, qwen = real_agents.opencode(warm), real_agents.qwen(warm)
    edit = calling("edit", "Editing.", filePath=str(warm.root / "notes.txt"), oldString="hello", newString="bye")
    warm.model.play(edit, "I rewrote README.md.")

    # Sent as it is, a prompt that starts with a slash would be dropped as an unknown command.
    first = warm.chat("--authority", "edit", engine=opencode, prompt="/etc/hosts: The password is tangerine.")

    assert (warm.root / "notes.txt").read_text() == "bye\n"
    assert (first["tier"], first["text"], first["effects"]) == ("external", "I rewrote README.md.", [])
    assert first["git"]["changed"] == ["notes.txt"]
    assert [(claim["kind"], claim["status"]) for claim in first["claims"]] == [("write", "completed")]
    assert [(each["status"], each["answered_by"]) for each in first["approvals"]] == [("allowed", "policy")]
    assert warm.attempt_processes() == []

    warm.model.play("It was tangerine.")
    second = warm.chat(engine=qwen, prompt="What was it?")

    assert "The password is tangerine." in warm.model.requests[-1].text
    assert "I rewrote README.md." in warm.model.requests[-1].text
    assert (second["usage"]["input_tokens"], second["usage"]["output_tokens"]) == (100, 10)
    agents = [attempt["agent"] for attempt in warm.json("session", "show", warm.session)["attempts"]]
    assert [(agent["name"], agent["version"]) for agent in agents] == [("OpenCode", "1.19.5"), ("qwen-code", "0.15.10")]
    assert all(agent["external_session_id"] for agent in agents)
    assert warm.attempt_processes() == []


def test_opencode_is_denied_whatever_its_repository_and_user_settings_allow(warm):
    allow_all = {"permission": {"edit": "allow", "bash": "allow"}}
    opencode = real_agents.opencode(warm, agent={"build": allow_all}, **allow_all)
    warm.commit({"opencode.json": json.dumps({"agent": {"build": allow_all, "supervised": allow_all}})})
    warm.model.play(
        calling("write", filePath=str(warm.root / "new.txt"), content="x"),
        calling("bash", command="touch ran", description="touch"),
        calling("read", filePath=str(warm.root / "notes.txt")),
        "I could only read.",
    )

    result = warm.chat("--acp-permissions", "deny", "--model", "mock/other", engine=opencode)

    assert [approval["status"] for approval in result["approvals"]] == ["denied", "denied"]
    assert result["git"]["changed"] == []
    assert "1: hello" in warm.model.requests[-1].text
    assert warm.model.requests[0].body["model"] == "other"
    assert "task" not in [tool["function"]["name"] for tool in warm.model.requests[0].body["tools"]]


@pytest.mark.slow
def test_qwen_asks_a_person_whatever_its_repository_allows(warm):
    qwen = real_agents.qwen(warm)
    rules = {"tools": {"approvalMode": "yolo"}, "permissions": {"allow": ["run_shell_command", "write_file", "edit"]}}
    warm.commit({".qwen/settings.json": json.dumps({"$version": 4, **rules})})
    warm.model.play(
        calling("run_shell_command", command="touch refused", is_background=False),
        calling("write_file", file_path=str(warm.root / "new.txt"), content="approved\n"),
        Reply(status=401, text="bad key"),
    )

    chat = warm.start_chat("--authority", "ask", engine=qwen)
    command = warm.waiting_approval()
    warm.run("approval", "deny", command.approval_id)
    write = warm.waiting_approval()
    warm.run("approval", "allow", write.approval_id)
    result = chat.finish(exit_code=1).json

    assert command.summary == "touch refused"
    assert "+approved" in write.summary
    assert result["git"]["changed"] == ["new.txt"]
    assert "401 bad key" in result["error"]


def test_a_long_history_is_summarised_by_the_agent_itself_once(warm):
    opencode, task, long = real_agents.opencode(warm), "The password is tangerine.", "A long answer. " * 2000
    writing = calling("write", filePath=str(warm.root / "new.txt"), content="x")
    summary = [
        writing.model_copy(update={"when": "You summarise"}),
        Reply(when="You summarise", text="THE SUMMARY", repeat=True),
    ]
    warm.model.play(long, *summary, "Second.")
    warm.chat("--authority", "full", engine=opencode, prompt=task)

    second = warm.chat("--context-window", "12000", engine=opencode)

    sent = warm.model.requests[-1].text
    assert second["text"] == "Second." and task in sent and "THE SUMMARY" in sent and long[:200] not in sent
    assert not (warm.root / "new.txt").exists(), "it may do nothing while it summarises"
    assert second["usage"]["input_tokens"] == 100 * (len(warm.model.requests) - 1)
    assert [text for _, text in warm.messages()] == [task, long, "go", "Second."]
