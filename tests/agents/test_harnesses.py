"""Recognising agents, and reading what they write."""

import json
import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from supervisor_agents.files import polling as files
from supervisor_agents.harnesses.entries import Conversation
from supervisor_agents.harnesses.harness import Candidate, LinesSession, RunningAgent, likeliest
from supervisor_agents.harnesses.turns import last_turn, turns
from supervisor_agents.observer.programs import recognise
from supervisor_agents.vendors.claude import harness as claude
from supervisor_agents.vendors.codex import harness as codex
from supervisor_agents.vendors.grok import harness as grok
from supervisor_agents.vendors.opencode import harness as opencode
from supervisor_proto.runtime import limits
from supervisor_proto.v1.observer_pb2 import ObserverSettings
from tests.support.transcripts import append, called, returned, rollout, rollout_message, said, typed

BUNDLE = "/u/.local/share/cursor-agent/versions/1/index.js"


@pytest.mark.parametrize(
    ("command", "harness", "model"),
    [
        ("claude -p 'use --model secret words' --model opus", "claude", "opus"),
        ("/n/@anthropic-ai/claude-code/bin/claude.exe --model=a --model=b", "claude", "b"),
        ("node --no-warnings /n/@anthropic-ai/claude-code/cli.js", "claude", ""),
        ("/u/.local/share/claude/versions/2.1.3 -- --model x", "claude", ""),
        ("node .bin/codex exec -m gpt 'ask claude'", "codex", "gpt"),
        ("opencode run -m 'not a name'", "opencode", ""),
        ("grok -p claude", "grok", ""),
        (f"agent --use-system-ca {BUNDLE} -p --model auto", "cursor", "auto"),
        (f"node {BUNDLE}", "cursor", ""),
    ],
)
def test_an_agent_is_known_by_its_program(command, harness, model):
    program = recognise(shlex.split(command))
    assert (program.harness.name, program.model) == (harness, model)


@pytest.mark.parametrize(
    "command",
    [
        *("", "vim claude", "grep -r codex", "bash -lc claude", "python3 claude.py", "node -e claude", "agent start"),
        *("node -r claude server.js", "python -m grok", "tail -f /home/claude", "claude mcp serve", "codex --version"),
        *("codex app-server --listen unix:// --managed-daemon", f"cursor-agent {BUNDLE} worker-server"),
    ],
)
def test_a_mention_or_a_chore_is_no_agent(command):
    assert recognise(shlex.split(command)) is None


def test_two_agents_in_one_folder_get_their_own_sessions_or_none():
    sessions = [Candidate("a", 30, 50, '"fix the parser"'), Candidate("b", 31, 60, "write docs")]

    def chosen(started_ms, rivals, *args):
        return likeliest(
            sessions,
            RunningAgent(ObserverSettings(), started_ms=started_ms, args=args, rivals_started_ms=lambda: rivals),
        )

    assert chosen(10, [11], "run", "fix the parser") == "a"
    assert chosen(10, [11]) == chosen(11, [10]) == ""
    assert (chosen(10, [31]), chosen(31, [10]), chosen(10, [])) == ("a", "b", "b")


def test_usage_that_is_repeated_is_counted_once(tmp_path):
    path = append(tmp_path / "claude", said("a", "m1"), called("Bash", message_id="m1"), returned(), said("b", "m2"))
    session = LinesSession("s", str(path), claude.parse)
    session.refresh()
    assert (session.usage().input_tokens, session.usage().cached_input_tokens) == (280, 80)

    def counted(total):
        info = {"total_token_usage": {"total_tokens": total}, "last_token_usage": {"input_tokens": 100}}
        return rollout("event_msg", type="token_count", info=info)

    session = LinesSession("s", str(append(tmp_path / "codex", counted(900), counted(900), counted(1000))), codex.parse)
    session.refresh()
    assert session.usage().input_tokens == 200


def test_tokens_are_not_shown_until_all_are_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "TRANSCRIPT_STEP_BYTES", 1000)
    session = LinesSession("s", str(append(tmp_path / "t", *(said("a") for _ in range(6)))), claude.parse)
    session.refresh()
    assert session.usage() is None
    assert session.usage().output_tokens == 60


def test_only_what_a_person_typed_is_a_request(tmp_path):
    path = append(
        tmp_path / "t",
        typed(
            "<command-message>fix</command-message>\n<command-name>/fix</command-name><command-args>it</command-args>"
        ),
        said("Which one?"),
        typed([{"type": "text", "text": "<ide_selection>x</ide_selection>"}, {"type": "text", "text": "both"}]),
        *(called("Edit"), returned(), said("Shall I go on?")),
        typed("Stop hook feedback:\n[Supervisor] Go on.", isMeta=True),
        typed("<command-name>/cost</command-name>"),
        typed("<task-notification>done</task-notification>"),
        typed("A summary of earlier turns.", isCompactSummary=True),
        typed("A subagent's task.", isSidechain=True),
        *(called("Bash"), returned(), said("Done.")),
    )
    stop = last_turn(str(path), claude.parse, claude.PROMPT_LINE)
    assert (stop.request, stop.earlier_requests, stop.final_message) == ("both", ["/fix it"], "Done.")
    assert (stop.tools_used, stop.tool_calls_since_nudge) == (["Edit", "Bash"], 1)

    path = append(
        tmp_path / "r",
        rollout("event_msg", type="task_started", collaboration_mode_kind="plan"),
        rollout_message("user", "# AGENTS.md instructions for /p"),
        rollout_message("user", "<b>fix</b> it"),
        rollout_message("user", "<environment_context>x</environment_context>"),
        rollout_message("user", '<hook_prompt hook_run_id="1">[Supervisor] Go on.</hook_prompt>'),
        rollout_message("assistant", "Done."),
    )
    stop = last_turn(str(path), codex.parse, codex.PROMPT_LINE)
    assert (stop.request, stop.earlier_requests, stop.final_message, stop.plan_mode) == (
        "<b>fix</b> it",
        [],
        "Done.",
        True,
    )


def test_the_request_of_a_very_long_turn_is_found(tmp_path):
    work = [called("Read"), returned(output="x" * 50_000)] * (3 * limits.TRANSCRIPT_END_BYTES // 50_000)
    path = append(tmp_path / "t", typed("fix them all"), *work, said("Done."))
    stop = last_turn(str(path), claude.parse, claude.PROMPT_LINE)
    assert (stop.request, stop.final_message) == ("fix them all", "Done.")


_VOCABULARY = """
type user assistant message content text tool_use tool_result usage id name payload response_item event_msg role
function_call arguments token_count info last_token_usage attachment error state tool tool_started model
"""
_WORDS = st.sampled_from(_VOCABULARY.split())
_ANY = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | _WORDS | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_WORDS, inner, max_size=3),
    max_leaves=6,
)
_RECORDS = [
    *(typed("go"), called("Bash", "1"), called("Read", "2"), returned("1"), returned("2"), said("Done. é")),
    typed("[Request interrupted by user]"),
]
_OTHER_RECORDS = [
    rollout_message("user", "go"),
    rollout("response_item", type="function_call", name="exec_command", arguments="{}"),
    rollout("event_msg", type="token_count", info={"last_token_usage": {"input_tokens": 1}}),
    {"type": "tool_started", "tool_name": "write"},
    {"role": "assistant", "type": "tool", "state": {"status": "error"}, "error": {"name": "x"}},
]


def _with_one_value_changed(value, data):
    if not (value and isinstance(value, dict | list) and data.draw(st.integers(0, 3))):
        return data.draw(_ANY)
    changed = value.copy()
    key = data.draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    changed[key] = _with_one_value_changed(value[key], data)
    return changed


@given(st.sampled_from(_RECORDS + _OTHER_RECORDS), st.data())
@settings(max_examples=300)
def test_a_record_of_any_shape_leaves_the_rest_readable(record, data):
    odd = _with_one_value_changed(record, data)
    odd = odd if isinstance(odd, dict) else {"payload": odd}
    entries = [*claude.parse(odd), *codex.parse(odd), *grok.parse(odd), *opencode.parse("m", 0, odd, [odd])]
    entries += [*claude.parse(typed("next")), *claude.parse(called("Bash"))]

    assert Conversation(entries).doing(0).phase == "tool"
    assert list(turns(entries))[-1][0].tools_used == ["Bash"]


@given(st.lists(st.sampled_from(_RECORDS), max_size=12), st.sampled_from(["\n", "\r\n", "\n\n"]), st.integers(20, 900))
@settings(max_examples=60)
def test_a_transcript_reads_the_same_in_any_pieces_and_from_either_end(tmp_path_factory, records, newline, piece):
    path = tmp_path_factory.mktemp("pieces") / "t"
    content = ("\ufeff" + newline.join(json.dumps(each, ensure_ascii=False) for each in records)).encode()
    entries = [entry for record in records for entry in claude.parse(record)]
    session = LinesSession("s", str(path), claude.parse)
    with path.open("wb", buffering=0) as file:
        for start in range(0, len(content), piece):
            file.write(content[start : start + piece])
            session.refresh()
    assert session.doing(0) == Conversation(entries).doing(0)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(files, "_BLOCK_BYTES", piece)
        assert last_turn(str(path), claude.parse, claude.PROMPT_LINE) == list(turns(entries))[-1][0]
