"""Authority, approvals and the shell."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from supervisor_agents.scripted.script import Call, Reply
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import WrongStatus
from tests.support.terminal import Terminal
from tests.support.world import calling, eventually, is_running, tool_results


def command(line, **more):
    return Call(tool="terminal", arguments={"command": line, **more})


@pytest.mark.parametrize(
    ("authority", "statuses", "asked"),
    [
        ("read-only", ["denied", "denied"], []),
        ("ask", ["denied", "denied"], ["write_file", "terminal"]),
        ("edit", ["succeeded", "denied"], ["terminal"]),
        ("full", ["succeeded", "succeeded"], []),
    ],
)
def test_each_authority_lets_through_what_it_says_and_a_timeout_never_means_yes(warm, authority, statuses, asked):
    write = Call(tool="write_file", arguments={"path": "written", "content": "x"})
    warm.model.play(Reply(calls=[write, command("touch ran")]), "Done.")

    result = warm.chat("--authority", authority, "--approval-timeout", "0.05")

    assert [effect["status"] for effect in result["effects"]] == statuses
    assert [(each["tool"], each["answered_by"]) for each in result["approvals"]] == [
        (tool, "timeout") for tool in asked
    ]
    assert [(warm.root / name).exists() for name in ("written", "ran")] == [each == "succeeded" for each in statuses]
    offered = {tool["function"]["name"] for tool in warm.model.requests[0].body["tools"]}
    assert ({"write_file", "edit_file", "terminal"} <= offered) == (authority != "read-only")


def test_an_approval_shows_the_exact_action_and_is_answered_from_elsewhere(warm):
    edit = calling("edit_file", path="notes.txt", old_text="hello", new_text="bye")
    warm.model.play(edit, calling("terminal", command="rm notes.txt #\r\x1b[2Kls \u202e"), "Done.")
    chat = warm.start_chat("--authority", "ask")

    warm.waiting_approval()
    (first,) = warm.json("approval", "list", "--session", warm.session)
    assert first["summary"] == "--- notes.txt\n+++ notes.txt\n@@ -1 +1 @@\n-hello\n+bye"
    assert warm.json("effect", "show", first["effect_id"])["status"] == "awaiting_approval"
    assert (warm.root / "notes.txt").read_text() == "hello\n"
    warm.run("approval", "allow", first["approval_id"][:12])
    second = warm.waiting_approval()
    assert second.summary == "rm notes.txt #\\r\\x1b[2Kls \\u202e"
    warm.run("approval", "deny", second.approval_id)

    assert [effect["status"] for effect in chat.finish().json["effects"]] == ["succeeded", "denied"]
    assert "already denied" in warm.refusal("approval", "allow", second.approval_id)
    assert (warm.root / "notes.txt").read_text() == "bye\n"
    assert "denied" in tool_results(warm.model.requests[2])[1]
    assert f"approval allow {first['approval_id'][:8]}" in chat.stderr


def test_the_first_answer_wins_and_allows_only_the_diff_that_was_shown(warm):
    warm.model.play(calling("write_file", path="notes.txt", content="agent's\n"), "Done.")
    chat = warm.start_chat("--authority", "ask")
    approval = warm.waiting_approval()
    warm.write({"notes.txt": "edited meanwhile\n"})

    def answer(_):
        try:
            return bool(warm.client.answer_approval(approval.approval_id, allow=True))
        except WrongStatus:
            return False

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(answer, range(8))) == 1
    assert chat.finish().json["effects"][0]["status"] == "failed"
    assert (warm.root / "notes.txt").read_text() == "edited meanwhile\n"


def test_approvals_are_answered_inline_on_a_terminal(warm):
    first = Reply(text="Thinking.", hold=True, calls=[command(f"touch {name}") for name in ("a", "b", "c", "d")])
    warm.model.play(first)
    terminal = Terminal(warm, "chat", "--session", warm.session, *warm.hosted, "--authority", "ask", "go")
    terminal.wait_for("Thinking.")
    terminal.type("y\n")
    terminal.wait_for("Thinking.y")
    warm.model.release()

    terminal.wait_for("touch a\nAllow once? [y/N]")
    terminal.type("\x04")
    terminal.wait_for("[y/N]\n? approval")
    terminal.wait_for("touch b\nAllow once? [y/N]")
    terminal.type("Y\n")
    terminal.wait_for("touch c\nAllow once? [y/N]")
    warm.run("approval", "allow", warm.waiting_approval().approval_id)
    terminal.wait_for("touch d\nAllow once? [y/N]")
    terminal.type("\x03")

    assert terminal.exit_code() == 130
    assert [name for name in "abcd" if (warm.root / name).exists()] == ["b", "c"]
    assert warm.json("effect", "list", "--session", warm.session)[-1]["status"] == "cancelled"
    assert warm.client.list_approvals(session=warm.session) == []


def test_an_allow_rule_covers_its_command_and_readers_joined_to_it(warm):
    lines = ["touch ok also", "touch ok; touch sneaked", "touch ok 'a;b' 2>&1 | tail -1", "ls"]
    warm.model.play(Reply(calls=list(map(command, lines))), "Done.")

    result = warm.chat("--authority", "ask", "--allow", "touch ok", "--approval-timeout", "0.05")

    assert result["git"]["changed"] == ["a;b", "also", "ok"]
    # Where there is a person to ask, they are asked even about a command that only reads.
    assert [approval["summary"] for approval in result["approvals"]] == ["touch ok; touch sneaked", "ls"]
    assert "could never match" in warm.refusal("chat", "--session", warm.session, "--allow", "a && b", "go")


def test_the_shell_runs_in_order_in_the_root_with_bounded_output(warm):
    calls = [
        command('sleep 0.2; echo "$PWD $GREETING" > order; cat; echo oops >&2; exit 3'),
        Call(tool="read_file", arguments={"path": "order"}),
        command("echo first; seq 1000000; printf 'last \\377'"),
        command("sleep 600 & echo $! > ../background.pid; echo returned"),
        command("kill -0 $(cat ../background.pid)"),
        command("setsid sleep 600 & echo $! > ../timed.pid; echo before; trap '' TERM; sleep 600", timeout=2),
        command("! kill -0 $(cat ../timed.pid) || grep -q zombie /proc/$(cat ../timed.pid)/status"),
        command("true", timeout=601),
    ]
    warm.model.play(Reply(calls=calls), "Done.")

    result = warm.chat("--authority", "full", "--root", warm.root, cwd=warm.home, env={"GREETING": "hi"})

    failing, read, flood, background, alive, timed_out, gone, too_long = tool_results(warm.model.requests[1])
    assert (failing, result["effects"][0]["exit_code"]) == ("oops\n[exit code 3]", 3)
    assert read == f"{warm.root} hi\n"
    assert flood.startswith("first\n1\n2\n") and flood.endswith("1000000\nlast \ufffd\n[exit code 0]")
    assert "[cut:" in flood and len(flood.encode()) <= limits.TOOL_OUTPUT_BYTES
    assert (background, alive) == ("returned\n[exit code 0]", "[exit code 0]")
    assert timed_out.startswith("before\n") and timed_out.endswith("[timed out after 2 s, and stopped]")
    assert gone.endswith("[exit code 0]")
    assert "600" in too_long
    assert not is_running(int((warm.folder / "background.pid").read_text()))


def test_an_interrupt_ends_the_whole_tree_even_with_a_cleared_environment(warm):
    warm.model.play(calling("terminal", command="exec env -i /bin/sh -c 'echo $$ > ../pid; exec /bin/sleep 600'"))
    chat = warm.start_chat("--authority", "full")
    pid = eventually(lambda: (warm.folder / "pid").exists() and (warm.folder / "pid").read_text())

    chat.signal(signal.SIGINT)

    (effect,) = chat.finish(exit_code=130).json["effects"]
    assert effect["status"] == "failed"
    assert not is_running(int(pid))


def test_stopping_one_turn_leaves_the_command_of_another_running(warm):
    chats = {}
    for name in ("stopped", "spared"):
        warm.model.play(calling("terminal", command=f"touch {name}; until [ -e go ]; do sleep 0.05; done"))
        chats[name] = warm.start("chat", "--json", "--authority", "full", *warm.hosted, "go")
        eventually((warm.root / name).exists)
    warm.model.play("Done.")

    chats["stopped"].signal(signal.SIGINT)
    chats["stopped"].finish(exit_code=130)
    warm.write({"go": ""})

    assert [effect["status"] for effect in chats["spared"].finish().json["effects"]] == ["succeeded"]
