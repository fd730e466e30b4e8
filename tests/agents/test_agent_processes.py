"""Agent processes that misbehave. Each is a real agent inside a wrapper script, or no agent at all."""

import signal

from supervisor_agents.scripted.script import Reply
from tests.support import real_agents
from tests.support.world import calling, eventually, is_running


def script(world, body):
    path = world.folder / "wrapper"
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def test_banners_huge_frames_stray_children_and_a_refusal_to_exit_spoil_nothing(warm):
    real_agents.claude(warm)
    wrapper = script(
        warm,
        """[ "$1" = --version ] && exec claude --version
        printf 'Welcome \\377 banner\\n[1, 2]\\n'
        setsid sleep 600 &
        env -i /bin/sleep 600 &
        echo $! > ../untagged.pid
        claude "$@"
        trap '' TERM
        sleep 600""",
    )
    warm.model.play("x" * 300_000)

    result = warm.chat(engine=["--claude-command", wrapper])

    assert result["text"] == "x" * 300_000
    assert "[agent log] Welcome \ufffd banner" in warm.run("session", "log", warm.session).stdout
    assert warm.attempt_processes() == []
    assert not is_running(int((warm.folder / "untagged.pid").read_text()))


def test_an_acp_agent_that_is_killed_leaves_an_unknown_outcome_and_nothing_running(warm):
    real_agents.opencode(warm)
    engine = [
        "--engine",
        "acp",
        "--acp-command",
        script(warm, 'echo "Booting..."; exec opencode "$@"'),
        "--acp-arg=acp",
    ]
    warm.model.play(calling("bash", command="touch started; sleep 60", description="wait"), "x" * 200_000)
    chat = warm.start_chat(engine=engine)
    eventually((warm.root / "started").exists)

    warm.attempt_processes("opencode")[0].send_signal(signal.SIGKILL)
    result = chat.finish(exit_code=4).json

    assert "killed by signal 9" in result["error"]
    assert (result["agent"]["name"], result["git"]["changed"]) == ("OpenCode", ["started"])
    assert warm.attempt_processes() == []
    assert len(warm.model.requests) == 1
    assert warm.chat(engine=[])["text"] == "x" * 200_000
    assert "sleep 60" in warm.model.requests[1].text


def test_claims_are_not_evidence(warm):
    claude = real_agents.claude(warm)
    warm.model.play(calling("Bash", command="true # updates README.md"), "I updated README.md.")

    result = warm.chat("--authority", "full", engine=claude)

    assert [(claim["title"], claim["status"]) for claim in result["claims"]] == [("Bash", "completed")]
    assert (result["effects"], result["git"]["changed"]) == ([], [])
    assert warm.json("effect", "list", "--session", warm.session) == []


def test_an_agent_that_goes_silent_is_stopped(warm):
    claude = real_agents.claude(warm)
    warm.model.play(Reply(hold=True))

    assert warm.chat("--idle-timeout", "3", engine=claude, exit_code=1)["failure"] == "idle"
    assert warm.attempt_processes() == []


def test_an_acp_agent_that_wants_a_login_says_how(warm):
    real_agents.put_on_path(warm, "qwen")

    result = warm.chat(engine=["--agent", "qwen"], exit_code=1)

    assert result["failure"] == "authentication"
    assert "OPENAI_API_KEY" in result["error"]


def test_a_program_that_is_no_agent_fails_with_its_own_words(warm):
    for body, words in [
        ("echo 'unknown option' >&2; exit 64", "exited with code 64 before it was ready. It last said: unknown option"),
        ("head -c 20000000 /dev/zero | tr '\\0' x; sleep 60", "frame of over 16 MiB"),
    ]:
        assert words in warm.chat(engine=["--acp-command", script(warm, body)], exit_code=1)["error"]
        assert warm.attempt_processes() == []
