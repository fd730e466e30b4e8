"""`chat`, `session`, `effect` and `events` on the hosted engine, as a user meets them."""

import json
import signal

import pytest

from supervisor_agents.scripted.script import Call, Reply
from tests.support import real_agents
from tests.support.world import KEY, calling, eventually, tool_results


def test_a_turn_reads_in_parallel_and_is_all_on_record(warm):
    warm.write({"slow.txt": "x\n" * 200_000 + "needle\n"})
    calls = [
        Call(tool="search_files", arguments={"pattern": "needle"}),
        Call(tool="read_file", arguments={"path": "notes.txt"}),
        Call(tool="list_files"),
    ]
    warm.model.play(Reply(text="Looking.", calls=calls), "It says hello.")

    result = warm.chat(prompt="What do the notes say?")

    assert (result["status"], result["tier"], result["error"]) == ("completed", "hosted", None)
    assert (result["session"], result["text"], result["git"]["changed"]) == (warm.session, "It says hello.", [])
    assert (result["usage"]["input_tokens"], result["usage"]["output_tokens"]) == (200, 20)
    assert warm.model.requests[0].headers["authorization"] == f"Bearer {KEY}"
    assert tool_results(warm.model.requests[1]) == ["slow.txt:200001:needle", "hello\n", "notes.txt\nslow.txt"]

    effects = warm.json("effect", "list", "--session", warm.session)
    assert [(each["tool"], each["arguments"], each["status"]) for each in effects] == [
        (call.tool, call.arguments, "succeeded") for call in calls
    ]
    assert [each["effect_id"] for each in result["effects"]] == [each["effect_id"] for each in effects]
    assert warm.json("effect", "show", effects[1]["effect_id"][:10])["result"] == "hello\n"
    assert warm.json("effect", "pending", "--session", warm.session) == []

    exported = warm.json("session", "export", warm.session)
    assert [each["role"] for each in exported["messages"]] == ["user", "assistant", "tool", "tool", "tool", "assistant"]
    assert (exported["manifest"]["model"], exported["manifest"]["authority"]) == ("scripted", "read-only")
    assert exported["effects"][1]["result"] == "hello\n"
    assert "* read_file notes.txt: succeeded" in warm.run("session", "log", warm.session).stdout

    events = warm.json("events", "--task", warm.session)
    assert [each["to"] for each in events if each["event"] == "attempt"] == ["running", "identified", "completed"]
    assert warm.json("events", "--task", warm.session, "--cursor", events[-3]["seq"]) == events[-2:]
    assert warm.json("events", "--task", warm.session, "-n", 1) == events[-1:]
    assert "notes" not in json.dumps(events)


def test_words_stream_to_stdout_as_text_and_can_be_followed_from_elsewhere(warm):
    warm.model.play(Reply(text="Red \x1b[31m alert \x1b]0;title\x07", hold=True))

    chat = warm.start("chat", "--session", warm.session, *warm.hosted, "-", stdin="\ufeffFrom stdin\r\n")
    eventually(lambda: "title" in chat.stdout)
    follower = warm.start("session", "log", warm.session, "--follow")
    eventually(lambda: "title" in follower.stdout)
    warm.model.release()
    chat.finish()
    eventually(lambda: "completed" in follower.stdout)

    assert chat.stdout == "Red \\x1b[31m alert \\x1b]0;title\\x07\n"
    assert "\x1b" not in chat.stderr + follower.stdout + warm.run("session", "show", warm.session).stdout
    assert warm.model.requests[0].body["messages"][-1]["content"] == "From stdin\r\n"
    warm.run("session", "delete", warm.session)
    follower.finish()
    assert "no session named" in warm.refusal("session", "show", warm.session)


def test_an_unnamed_chat_is_listed_only_on_request(warm):
    warm.model.play("Hi.")

    name = warm.json("chat", "--base-url", warm.model.base_url, "--model", "m", "go")["session"]

    assert "authorization" not in warm.model.requests[0].headers
    assert name not in [each["name"] for each in warm.json("session", "list")]
    assert name in [each["name"] for each in warm.json("session", "list", "--all")]


def test_a_manifest_is_frozen_and_the_refusal_names_the_field(warm):
    warm.model.play("One.", "Two.", "Three.")
    warm.chat(prompt="First.")
    real_agents.put_on_path(warm, "claude")

    for field, flags in {
        "model": ["--model", "other"],
        "root": ["--root", warm.home],
        "prompt": ["--system-prompt", "Be brief."],
        "tool catalog": ["--tools", "read_file"],
        "authority": ["--authority", "full"],
        "provider": ["--provider", "openai"],
        "frozen the engine as 'hosted'": ["--agent", "claude"],
    }.items():
        assert field in warm.refusal("chat", "--session", warm.session, *flags, "go")

    (warm.folder / "link").symlink_to(warm.root)
    warm.chat("--root", warm.folder / "link", prompt="Second.")
    warm.chat(engine=[], prompt="Third.", cwd=warm.home)
    sent = [message["content"] for message in warm.model.requests[-1].body["messages"][1:]]
    assert sent == ["First.", "One.", "Second.", "Two.", "Third."]


def test_a_session_runs_one_turn_at_a_time_and_anyone_can_interrupt_it(warm):
    warm.model.play(Reply(hold=True))
    first = warm.start_chat()
    warm.model.wait_for_requests(1)

    assert "busy" in warm.refusal("chat", "--session", warm.session, "again")
    assert "busy" in warm.refusal("session", "delete", warm.session)
    assert warm.json("session", "interrupt", warm.session)["status"] == "interrupted"
    first.finish(exit_code=130)
    assert len(warm.model.requests) == 1


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_whole_turns(warm, number):
    """A turn stopped between a tool call and its result leaves no dangling call behind."""
    warm.model.play(calling("terminal", "Half a thought.", command="touch started; sleep 60"), "Fresh.")
    chat = warm.start_chat("--authority", "full", prompt="Lost prompt.")
    eventually((warm.root / "started").exists)

    chat.signal(number)
    chat.finish(exit_code=130 if number == signal.SIGINT else -number)
    eventually(lambda: warm.client.list_attempts(warm.session)[0].ended_ms)

    assert warm.attempt_processes() == []
    assert warm.messages() == []
    warm.chat(prompt="Next.")
    (_, told) = warm.model.requests[1].body["messages"]
    assert "sleep 60" in told["content"]
    assert "Lost prompt." not in told["content"]
    statuses = [each["status"] for each in warm.json("session", "show", warm.session)["attempts"]]
    assert statuses == ["interrupted", "completed"]


def test_bad_calls_go_back_to_the_model_and_the_turn_goes_on(warm):
    calls = [
        Call(tool="read_file", arguments='{"path": '),
        Call(tool="read_file", arguments={"file": "notes.txt"}),
        Call(tool="teleport"),
        Call(tool="write_file", arguments={"path": "x", "content": "x"}),
        Call(tool="read_file", arguments={"path": "missing.txt"}),
        Call(tool="read_file", arguments={"path": str(warm.state)}),
    ]
    warm.model.play(Reply(calls=calls), "Sorry.")

    result = warm.chat()

    assert [each["status"] for each in result["effects"]] == ["failed"] * 3 + ["denied"] + ["failed"] * 2
    wanted = ["Invalid JSON", "path: Field required", "Unknown tool", "read-only", "No such file", "Access denied"]
    for words, told in zip(wanted, tool_results(warm.model.requests[1]), strict=True):
        assert words in told
    echoed = warm.model.requests[1].body["messages"][2]["tool_calls"]
    assert all(isinstance(json.loads(call["function"]["arguments"]), dict) for call in echoed)


def test_what_cannot_start_is_refused_plainly_and_leaves_nothing(warm):
    (warm.folder / "plain").touch()
    for words, flags in [
        ("NO_SUCH_KEY is not set", [*warm.hosted, "--api-key-env", "NO_SUCH_KEY"]),
        ("never the key itself", [*warm.hosted, "--api-key-env", "sk-typed-by-mistake"]),
        ("--model", ["--base-url", warm.model.base_url]),
        ("--base-url", ["--provider", "custom", "--model", "m"]),
        ("does not exist", ["--engine", "acp", "--acp-command", "/no/such/agent"]),
        ("not an executable", ["--acp-command", warm.folder / "plain"]),
        ("runs on the acp engine", ["--engine", "codex", "--agent", "qwen"]),
        ("qwen is not on PATH", ["--agent", "qwen"]),
        ("does not exist", [*warm.hosted, "--root", "/no/such/root"]),
        ("not a directory", [*warm.hosted, "--root", "notes.txt"]),
        ("secret", ["--acp-command", "/bin/true", f"--acp-arg=--key={KEY}"]),
        ("not a duration", [*warm.hosted, "--idle-timeout", "soon"]),
    ]:
        assert words in warm.refusal("chat", "--session", warm.session, *flags, "go")

    assert "empty" in warm.refusal("chat", *warm.hosted, " ")
    assert "16 MiB" in warm.refusal("chat", *warm.hosted, "-", stdin="x" * (17 << 20))
    assert "cannot name a session" in warm.refusal("chat", "--session", "../up", *warm.hosted, "go")
    assert warm.session not in [each.name for each in warm.client.list_sessions()]
    assert warm.model.requests == []


def test_with_no_engine_named_it_takes_the_only_one_or_lists_the_choices(warm):
    warm.env["PATH"] = str(warm.bin)
    assert "No engine was found" in warm.refusal("chat", "go")

    real_agents.claude(warm)
    both = warm.refusal("chat", "go", env={"OPENROUTER_API_KEY": KEY})
    assert "--agent claude | --provider openrouter" in both

    warm.model.play("Only me.")
    assert warm.json("chat", "go")["agent"]["name"] == "Claude Code"


def test_a_history_beyond_grpcs_default_message_size_still_runs(warm):
    warm.model.play("a" * (3 << 20), "Short.")

    warm.chat(prompt="-", stdin="q" * (5 << 20))
    assert warm.chat()["text"] == "Short."

    assert [len(each["content"]) for each in warm.model.requests[1].body["messages"][1:3]] == [5 << 20, 3 << 20]
    assert [len(text) for _, text in warm.messages()] == [5 << 20, 3 << 20, 2, 6]


@pytest.mark.slow
def test_the_demo_runs_with_no_key(world):
    del world.env["MODEL_KEY"]

    shown = world.run("demo").stdout

    for words in ["scripted", "outcome_unknown", "Lines in releases.log: 1.", "--agent claude"]:
        assert words in shown
    assert "Suspect (1)\n  green-build" in shown and "Proven (1)\n  fix-total" in shown
    assert list((world.folder / "tmp").iterdir()) == []
    assert not world.state.exists()


def test_a_prompt_in_utf_16_is_refused_and_not_sent_garbled(warm):
    assert "not UTF-8" in warm.refusal("chat", *warm.hosted, "-", stdin="Fix the café.".encode("utf-16"))
    assert not warm.model.requests


@pytest.mark.parametrize(("encoding", "is_warned"), [("cp1252", True), ("utf-8-sig", False)])
def test_a_prompt_with_a_stray_byte_is_sent_with_a_warning(warm, encoding, is_warned):
    warm.model.play("Done.")

    done = warm.run("chat", *warm.hosted, "-", stdin="Fix the café.".encode(encoding))

    assert ("not UTF-8" in done.stderr) is is_warned and len(warm.model.requests) == 1
