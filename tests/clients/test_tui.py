"""The TUI in a real pseudo-terminal."""

import signal

import psutil

from supervisor_agents.scripted.script import Reply
from tests.support import real_agents
from tests.support.terminal import CTRL_D, DOWN, ENTER, ESCAPE, F2, HOSTILE, PAGE_DOWN, PAGE_UP, Terminal
from tests.support.world import calling, eventually, is_running

ASKING = "Allow once?"
LEAVE_FULL_SCREEN = b"\x1b[?1049l"


def is_listed(screen):
    return "SESSION" in screen or "No sessions yet" in screen


def start(world, *flags):
    terminal = Terminal(world, "tui", *world.hosted, *flags, rows=24, columns=80)
    terminal.wait_for(is_listed)
    return terminal


def start_in_new_session(world):
    terminal = start(world)
    terminal.type("n")
    terminal.wait_for("Enter send")
    return terminal


def idle_with(text):
    return lambda screen: text in screen and "Enter send" in screen


def bridge_of(terminal):
    (child,) = psutil.Process(terminal.child.pid).children()
    assert "supervisor_gateway.stdio" in child.cmdline()
    return child


def test_the_overlay_allows_once_or_denies_and_scrolls_to_its_end(warm):
    content = "".join(f"line {number}\n" for number in range(30))
    warm.model.play(calling("write_file", path="long.txt", content=content))
    warm.model.play(calling("terminal", command=f"touch denied # {HOSTILE}"), f"Finished. {HOSTILE}")
    tui = start_in_new_session(warm)
    tui.type("go" + ENTER)

    screen = tui.wait_for(lambda screen: ASKING in screen and "more below" in screen)
    assert "Approve write_file" in screen and "+line 0" in screen and "+line 29" not in screen
    tui.type(PAGE_DOWN * 2)
    tui.wait_for("+line 29")
    tui.type("y" + ENTER)
    tui.wait_for(lambda screen: "Approve terminal" in screen and "write_file long.txt: succeeded" in screen)
    tui.type("n" + ENTER)

    screen = tui.wait_for(idle_with("Finished."))
    assert "The user denied this" in screen and "Git shows changes to long.txt" in screen
    assert "agent-supervisor" in screen and "· hosted ·" in screen
    assert warm.git("status", "--short") == "?? long.txt\n"
    tui.assert_unharmed()


def test_an_external_agents_tools_are_shown_as_its_claims(warm):
    warm.model.play(calling("Bash", command="touch made"), Reply(text="Made it.", hold=True))
    tui = Terminal(warm, "tui", *real_agents.claude(warm))
    tui.wait_for(is_listed)
    tui.type("n")
    tui.wait_for("Enter send")
    tui.type("go" + ENTER)
    tui.wait_for(ASKING)
    tui.type("y" + ENTER)

    tui.wait_for(lambda screen: "~ agent says: Bash touch made: completed" in screen and "Made it." in screen)
    warm.model.release()
    screen = tui.wait_for(idle_with("Git shows changes to made"))
    assert "Claude Code" in screen and "· external ·" in screen and "agent says" not in screen


def test_esc_interrupts_and_the_stream_gives_way_to_the_record(warm):
    warm.model.play(Reply(text="Streamed text", hold=True), "Kept words")
    tui = start_in_new_session(warm)
    tui.type("first" + ENTER)
    tui.wait_for("Streamed text")
    tui.type(F2)
    tui.wait_for(lambda screen: "running" in screen and "Enter resume" in screen)
    tui.type(ENTER)
    tui.wait_for("Streamed text")
    tui.type("second" + ENTER)
    tui.wait_for("A turn is running")

    tui.type(ESCAPE)

    assert "Streamed text" not in tui.wait_for(idle_with("interrupted"))
    tui.type(ENTER)
    tui.wait_for(idle_with("Kept words"))
    bridge = bridge_of(tui)
    tui.type(CTRL_D)
    assert tui.exit_code() == 0
    assert not is_running(bridge.pid)


def test_wide_text_fits_sixty_columns_and_scrolls(warm):
    wide = "宽字符测试" * 12
    warm.model.play("".join(f"Paragraph {number}.\n\n" for number in range(20)) + wide)
    tui = start_in_new_session(warm)
    tui.type("你好" + ENTER)
    tui.wait_for(idle_with("宽字符"))

    tui.resize(24, 60)

    screen = tui.wait_for(lambda screen: wide in "".join(screen.split()) and "hosted" in screen and "tokens" in screen)
    assert "Paragraph 0." not in screen
    tui.type(PAGE_UP * 3)
    tui.wait_for(lambda screen: "> 你好" in screen and "more below" in screen)
    tui.type(PAGE_DOWN * 3)
    tui.wait_for(lambda screen: "宽字符" in screen and "more below" not in screen)


def test_sigterm_gives_the_terminal_back(warm):
    tui = start(warm)

    tui.child.kill(signal.SIGTERM)

    assert tui.exit_code() == 128 + signal.SIGTERM
    assert LEAVE_FULL_SCREEN in tui.raw and b"Traceback" not in tui.raw


def test_killing_the_tui_or_its_bridge_loses_no_conversation(warm):
    warm.model.play("First answer.", Reply(text="Never finished", hold=True), "Elsewhere.")
    tui = start_in_new_session(warm)
    tui.type("remember" + ENTER)
    tui.wait_for(idle_with("First answer."))
    tui.type("lost" + ENTER)
    tui.wait_for("Never finished")
    bridge = bridge_of(tui)

    tui.child.kill(signal.SIGKILL)
    eventually(lambda: not is_running(bridge.pid), "the bridge to leave")

    warm.chat("--authority", "read-only")
    again = start(warm, "--authority", "ask")
    again.type(ENTER)
    again.wait_for("is frozen as 'read-only'")
    again.type(DOWN + ENTER)
    screen = again.wait_for(idle_with("First answer."))
    assert "> remember" in screen and "interrupted" in screen and "Never finished" not in screen
    warm.model.play(Reply(text="Cut short", hold=True), "Carried on.")
    again.type("next" + ENTER + "a draft")
    again.wait_for(lambda screen: "Cut short" in screen and "> a draft" in screen)

    bridge_of(again).kill()

    screen = again.wait_for(idle_with("The bridge was killed by signal 9."))
    assert all(each in screen for each in ("First answer.", "That turn (next) is not", "> a draft"))
    again.type(ENTER)
    again.wait_for(idle_with("Carried on."))


def test_a_bridge_that_cannot_start_is_not_started_for_ever(warm):
    (warm.folder / "grpc.py").write_text("raise SystemExit('No gRPC here.')")
    warm.env["PYTHONPATH"] = str(warm.folder)

    tui = Terminal(warm, "tui", *warm.hosted)

    assert tui.exit_code() == 1
    assert "The bridge exited with code 1 (No gRPC here.)" in tui.text and "Run `agent-supervisor tui`" in tui.text
