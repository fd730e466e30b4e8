"""One session on screen: the conversation as the kernel has it, and below it the stream of a running turn."""

from collections.abc import Iterator
from functools import partial

from supervisor_clients.display.lines import NARROWEST, prompt_lines, status_style, summary_lines, wrapped
from supervisor_clients.display.markdown import MarkdownStream, markdown_lines
from supervisor_clients.display.narration import gist
from supervisor_clients.display.next_steps import on_state_file
from supervisor_clients.display.output import short
from supervisor_clients.display.shapes import Json
from supervisor_clients.tui.pager import Block
from supervisor_proto.runtime.text import one_line

_MOST_PATHS = 20
_THOUGHT_CHARS = 400


class Transcript:
    def __init__(self, resumed: Json) -> None:
        """From the answer to `session.resume`. Nothing of an earlier stream survives it."""
        self.info: Json = resumed["info"]
        self.is_running = False
        self.question: Json | None = None
        self.question_blocks: list[Block] = []
        self._blocks = [*_conversation(resumed["messages"]), *_ending(resumed)]
        self._words = MarkdownStream()
        self._thought = ""
        self._arriving: list[Block] = []
        self._tool_rows: dict[str, int] = {}

    def blocks(self) -> list[Block]:
        return self._blocks + self._arriving

    def begin_turn(self, prompt: str) -> None:
        self.is_running = True
        self._blocks.append(_prompt(prompt))

    def take(self, kind: str, payload: Json) -> None:
        match kind:
            case "session.info":
                self.info = payload
            case "message.delta":
                if finished := self._words.feed(payload["text"]):
                    self._blocks.append(_words(finished))
                self._thought, self._arriving = "", [_words(self._words.unfinished)]
            case "reasoning.delta":
                self._add()
                self._thought = (self._thought + payload["text"])[-_THOUGHT_CHARS:]
                self._arriving = [_note(f"  {one_line(self._thought, _THOUGHT_CHARS)}", "dim italic")]
            case "tool.start":
                self._add(_tool(payload, "started"))
                self._thought, self._tool_rows[payload["tool_id"]] = "", len(self._blocks) - 1
            case "tool.complete":
                self._blocks[self._tool_rows[payload["tool_id"]]] = _tool(payload, payload["status"])
            case "status.update":
                self._add(_note(f"! {payload['text']}", "ansiyellow" if payload["kind"] == "notice" else "dim"))
            case "approval.request":
                self.question, self.question_blocks = payload, [Block(partial(summary_lines, payload["command"]))]
            case "approval.complete" | "message.complete":
                self.question = None

    def _add(self, *blocks: Block) -> None:
        words = self._words.finish()
        self._blocks += [_words(words), *blocks] if words else blocks
        self._arriving = []


def _conversation(messages: list[Json]) -> Iterator[Block]:
    calls: dict[str, Json] = {}
    for message in messages:
        calls |= {call["call_id"]: call for call in message["tool_calls"]}
        match message["role"]:
            case "user":
                yield _prompt(message["text"])
            case "assistant":
                yield _words(message["text"])
            case "tool":
                yield _note(f"* {_call(calls[message['call_id']])}", "")
                yield _result(message["text"])
            case _:
                yield _note(f"! {message['text']}", "dim")


def _ending(resumed: Json) -> list[Block]:
    """What the supervisor saw of the last turn, whatever the conversation says."""
    if not (attempt := resumed["last_attempt"]):
        return []
    status, changed, style = attempt["status"], attempt["git"]["changed"], status_style(attempt["status"])
    notes = [("", "")]
    if changed:
        more = f" and {len(changed) - _MOST_PATHS:,} more" if len(changed) > _MOST_PATHS else ""
        notes.append((f"Git shows changes to {', '.join(map(one_line, changed[:_MOST_PATHS]))}{more}", "ansiblue"))
    if status == "running":
        notes.append((f"running: another client has a turn here ({attempt['title']})", style))
    elif status != "completed":
        notes.append((f"{status}: {attempt['error']}", f"bold {style}"))
        notes.append((f"That turn ({attempt['title']}) is not in the conversation.", "dim"))
    for effect in resumed["unknown_effects"]:
        settle = on_state_file(f"agent-supervisor effect resolve {short(effect['tool_id'])}")
        notes.append((f"* {_call(effect)}: may have run. Settle it with `{settle}`.", "ansiyellow"))
    return [_note(text, style) for text, style in notes] if len(notes) > 1 else []


def _tool(tool: Json, status: str) -> Block:
    if tool["source"] == "claim":
        return _note(f"~ agent says: {_call(tool)}: {one_line(status)}", "dim")
    return _note(f"* {_call(tool)}: {status}", status_style(status))


def _call(call: Json) -> str:
    return f"{one_line(call['name'])} {gist(call['args_text'])}".strip()


def _prompt(text: str) -> Block:
    return Block(lambda width: [[], *prompt_lines(text, width)])


def _words(text: str) -> Block:
    return Block(lambda width: [[], *markdown_lines(text, width)] if text.strip() else [])


def _result(text: str) -> Block:
    return Block(lambda width: [[("dim", f"  = {one_line(text, max(width - 5, NARROWEST))}")]])


def _note(text: str, style: str) -> Block:
    return Block(lambda width: wrapped(text, width, style))
