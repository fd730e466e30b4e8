"""The REPL in a real pseudo-terminal."""

import signal

from supervisor_agents.scripted.script import Call, Reply
from tests.support.terminal import CTRL_C, CTRL_D, ENTER, HOSTILE, TAB, UP, Terminal
from tests.support.world import KEY, calling, eventually

ASKING = "Allow once?"


def start(world, *flags, **size):
    terminal = Terminal(world, "repl", "--session", world.session, *world.hosted, *flags, **size)
    terminal.wait_for("tokens in")
    return terminal


def is_idle(screen):
    toolbar = screen.partition("─\n")[2]
    return "tokens in" in toolbar and "working" not in toolbar and "stopping" not in toolbar


def turns_ended(count):
    return lambda screen: screen.count("completed: ") == count and is_idle(screen)


def last_prompt(world):
    return world.model.requests[-1].body["messages"][-1]["content"]


def test_markdown_streams_and_fits_a_narrowed_terminal(warm):
    words = "宽字符 fill the line. " * 6
    warm.model.play(Reply(text=f"# Plan\n\nUse **List<T>**.\n\n- {words}\n\n```py\nx = 1\n{HOSTILE}", hold=True))
    repl = start(warm)
    repl.resize(40, 60)
    repl.wait_for("─" * 60 + "\n")

    repl.type("你好" + ENTER)

    screen = repl.wait_for("retitled")
    assert "> 你好\n\n  Plan\n\n  Use List<T>.\n\n   • 宽字符 fill" in screen and "\n    x = 1\n" in screen
    assert "".join(words.split()) in "".join(screen.split())
    warm.model.release()
    screen = repl.wait_for(turns_ended(1))
    assert screen.count("x = 1") == 1
    assert f"{warm.session} · agent-supervisor · hosted" in screen and "100 tokens in" in screen.split("─" * 60)[1]
    repl.assert_unharmed()


def test_approvals_show_the_diff_and_take_only_a_deliberate_answer(warm):
    edit = Call(tool="edit_file", arguments={"path": "notes.txt", "old_text": "hello", "new_text": "goodbye"})
    warm.model.play(
        Reply(text="Thinking", hold=True, calls=[edit]), calling("terminal", command=f"touch x # {HOSTILE}")
    )
    warm.model.play(calling("terminal", command="echo from-elsewhere | rev"), "Done.")
    repl = start(warm)
    repl.type("go" + ENTER)
    repl.wait_for("Thinking")
    repl.type("and then sa")
    repl.wait_for("> and then sa")
    warm.model.release()

    screen = repl.wait_for(ASKING)
    assert "  | -hello\n  | +goodbye" in screen
    repl.wait_for("1 approval waiting")
    repl.type("y hi" + ENTER + "/approval list" + ENTER)
    repl.wait_for("pending until")
    assert (warm.root / "notes.txt").read_text() == "hello\n"
    repl.wait_for(ASKING)
    repl.type("y" + ENTER)
    repl.wait_for(lambda screen: ASKING in screen.partition("| touch x")[2])
    repl.type("n" + ENTER)
    repl.wait_for("| echo from-elsewhere")
    warm.client.answer_approval(warm.waiting_approval().approval_id, allow=True)

    screen = repl.wait_for(turns_ended(1))
    assert "denied by person" in screen and "= erehwesle-morf" in screen and "> and then say hi" in screen
    assert warm.git("status", "--short") == " M notes.txt\n"
    repl.assert_unharmed()


def test_always_says_what_it_covers_and_lasts_as_long_as_the_session(warm):
    count, other = (calling("terminal", command=f"echo x >> {name}") for name in ("count", "count other"))
    writes = [calling("write_file", path=name, content="") for name in ("one", "two")]
    warm.model.play(count, count, other, *writes, calling("delete_file", path="one"), "Done.")
    repl = start(warm)
    repl.type("go" + ENTER)

    for shown, answer in [
        ("| echo x >> count\n? always, for this session, would allow exactly this command.", "a"),
        ("| echo x >> count other", "n"),
        ("would allow `write_file` on any file inside the", "always"),
        ("| Delete one (0 bytes)", "n"),
    ]:
        repl.wait_for(lambda screen, shown=shown: "or a for always" in screen.partition(shown)[2])
        repl.type(answer + ENTER)
    screen = repl.wait_for(turns_ended(1))
    warm.model.play(count, "Resumed.", count, "Elsewhere.")
    warm.chat("--approval-timeout", "0.05")
    warm.run("chat", *warm.hosted, "--authority", "ask", "--approval-timeout", "0.05", "go")

    assert (warm.root / "count").read_text() == "x\n" * 3
    assert warm.git("status", "--short").split()[1::2] == ["count", "one", "two"]
    first, second, *_ = warm.json("approval", "list", "--all", "--session", warm.session)
    assert (first["answered_by"], first["always"], second["covered_by"]) == ("person", True, first["approval_id"])
    assert f"allowed always, by approval {first['approval_id'][:8]}" in screen


def test_ctrl_c_interrupts_the_turn_and_hands_back_what_was_queued(warm):
    warm.model.play(Reply(text="Working", hold=True), Reply(text="Again", hold=True), "Third.")
    repl = start(warm)
    repl.type("first" + ENTER + "second" + ENTER)
    repl.wait_for(lambda screen: "Working" in screen and "1 message queued" in screen)

    repl.type(CTRL_C)

    repl.wait_for(lambda screen: "interrupted" in screen and "> second" in screen)
    assert len(warm.model.requests) == 1
    repl.type(ENTER + "third" + ENTER)
    repl.wait_for("Again")
    warm.model.release()
    repl.wait_for(turns_ended(2))
    repl.type(CTRL_C)
    repl.wait_for("Ctrl-D leaves")
    repl.type(CTRL_D)
    assert repl.exit_code() == 0
    assert [text for role, text in warm.messages() if role == "user"] == ["second", "third"]


def test_a_killed_repl_comes_back_with_its_conversation_and_history(warm):
    warm.model.play("Noted.", Reply(text="Never finished", hold=True), "Noted again.")
    repl = start(warm)
    repl.type(f"\x1b[200~pasted\r{KEY}\x1b[201~\x1b\rtyped\\{ENTER}end{ENTER}")
    repl.wait_for(turns_ended(1))
    assert last_prompt(warm) == "pasted\n[redacted $MODEL_KEY]\ntyped\nend"
    repl.type("lost words" + ENTER)
    repl.wait_for("Never finished")

    repl.child.kill(signal.SIGKILL)
    eventually(lambda: warm.client.list_attempts(warm.session)[-1].ended_ms)

    again = Terminal(warm, "repl", "--continue")
    screen = again.wait_for("tokens in")
    assert "  end\n\n  Noted." in screen and "interrupted" in screen and "Never finished" not in screen
    again.type(UP)
    again.wait_for("> lost words")
    again.type(ENTER)
    again.wait_for("Noted again.")
    assert KEY not in (warm.client.paths.folder / "history").read_text()


def test_slash_commands_are_the_clis_own_and_about_this_session(warm):
    warm.write({"src/main.py": ""})
    warm.model.play(calling("list_files"), "Listed.", calling("read_file", path="notes.txt"), "Read.", "A path.")
    other = f"other-{warm.session}"
    warm.run("chat", "--session", other, *warm.hosted, "--authority", "ask", "list them")
    repl = start(warm, rows=100)
    repl.type("read sr" + TAB)
    repl.wait_for("> read src/")
    repl.type(ENTER)
    repl.wait_for(turns_ended(1))

    repl.type("/eff")
    repl.wait_for("Read the journal")
    repl.type("ect list" + ENTER)
    assert "list_files" not in repl.wait_for(lambda screen: screen.count("read_file") == 2 and is_idle(screen))
    for typed, shown in [
        (f"/effect list --session {other}", "list_files"),
        ("/session show", "Attempts"),
        ("/sesion", "Did you mean 'session'?"),
        ("/session show 'half", "No closing quotation"),
        ("/resume nobody", "no session named 'nobody'"),
        ("/tui", "needs a terminal of its own"),
        ("/help", "Ctrl-R"),
        ("/etc/hosts is wrong", "A path."),
    ]:
        repl.type(typed + ENTER)
        repl.wait_for(lambda screen, shown=shown: "tokens in" in screen.partition(shown)[2])
    repl.wait_for(is_idle)
    # Pasted, since typing a command's name starts a completion, and a Tab is dropped while one is under way.
    repl.type(f"\x1b[200~/resume {other[:-1]}\x1b[201~")
    repl.wait_for(f"/resume {other[:-1]}")
    repl.type(TAB)
    repl.wait_for(f"/resume {other}")
    repl.type(ENTER)
    repl.wait_for(lambda screen: "Listed." in screen and f" {other} · " in screen)
    repl.type("/qui")
    repl.wait_for(lambda screen: "Leave." in screen.rpartition("> /qui")[2] and "> /qui" in screen)
    repl.type("t" + ENTER)
    assert repl.exit_code() == 0
    assert f"repl --session {other}" in repl.text


def test_a_notice_says_when_a_background_child_ends(warm):
    warm.model.play(Reply(when="has delegated this task", text="Found it.", hold=True))
    warm.model.play(calling("delegate_task", goal="Find the fruit."), "Queued.", "Thanks.")
    repl = start(warm)
    repl.type("go" + ENTER)
    repl.wait_for(lambda screen: turns_ended(1)(screen) and "1 child running" in screen)
    warm.model.wait_for_requests(3)

    warm.model.release()

    repl.wait_for(lambda screen: "(Find the fruit.): completed" in screen and "1 result waiting" in screen)
    repl.type("and?" + ENTER)
    repl.wait_for(lambda screen: turns_ended(2)(screen) and "result waiting" not in screen)
    assert "Found it." in warm.model.requests[-1].text


def test_the_bare_command_is_a_repl_that_outlives_its_kernel(world):
    config = world.home / ".config" / "agent-supervisor" / "config.toml"
    config.parent.mkdir(parents=True)
    config.write_text(f'[defaults]\nbase-url = "{world.model.base_url}"\nmodel = "scripted"\nauthority = "full"')
    world.model.play(calling("terminal", command="touch began; sleep 600"), "Carried on.")
    repl = Terminal(world)
    repl.wait_for("tokens in")
    repl.type("go" + ENTER)
    eventually((world.root / "began").exists)

    world.kill("kernel")

    repl.wait_for(lambda screen: "1 unknown outcome" in screen and is_idle(screen))
    repl.type("go on" + ENTER)
    repl.wait_for(turns_ended(1))
    repl.type("/new" + ENTER)
    repl.wait_for(lambda screen: "0 tokens in, 0 out" in screen and "unknown outcome" not in screen)
    repl.type(CTRL_D)
    assert repl.exit_code() == 0
    assert [session.title for session in world.client.list_sessions()] == ["go"]


def test_without_a_terminal_the_interactive_commands_say_what_to_use(warm):
    assert "use `chat` or `gateway`" in warm.refusal("repl")
    assert "use `chat` or `gateway`" in warm.refusal("tui")
    assert "Run an agent:" in warm.run(exit_code=2).stderr


def test_compact_is_shown_once_and_summarises(warm):
    warm.model.play("Hello.", "We said hello.")
    repl = start(warm)
    repl.type("hi" + ENTER)
    repl.wait_for(turns_ended(1))

    repl.type("/compact" + ENTER)

    screen = repl.wait_for(turns_ended(2))
    assert screen.count("> /compact") == 1 and "The conversation is compacted." in screen
