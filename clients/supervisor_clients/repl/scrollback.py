"""What the REPL has to say: finished lines for the terminal's scrollback, and the block that is still arriving."""

from collections.abc import Callable
from typing import Any

from supervisor_clients.display.lines import NARROWEST, Line, prompt_lines, style_of, summary_lines, wrapped
from supervisor_clients.display.markdown import MarkdownStream, markdown_lines
from supervisor_clients.display.narration import Narrator, describe_always, describe_git, describe_usage, gist
from supervisor_clients.display.output import colour_of, short
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.text import one_line
from supervisor_proto.runtime.words import word
from supervisor_proto.v1.common_pb2 import (
    ROLE_ASSISTANT,
    ROLE_TOOL,
    ROLE_USER,
    TOOL_KIND_COMMAND,
    TOOL_KIND_DELEGATE,
    Message,
)
from supervisor_proto.v1.records_pb2 import (
    EFFECT_STATUS_DISPATCHED,
    Approval,
    Attempt,
    AttemptStatus,
    Delegation,
    DelegationStatus,
    Effect,
    LogEntry,
)

_THOUGHT_CHARS = 400
_OUTPUT_LINES = 5


class Scrollback(Narrator):
    def __init__(self, width: Callable[[], int]) -> None:
        super().__init__(live=True)
        self._width = width
        self._finished: list[Line] = []
        self._words = MarkdownStream()
        self._thought = ""
        self._after_words = False

    def take_finished(self) -> list[Line]:
        lines, self._finished = self._finished, []
        return lines

    def arriving(self) -> list[Line]:
        if self._thought:
            return [[], *wrapped(one_line(self._thought, _THOUGHT_CHARS), self._width(), "dim italic", first="  ")]
        lines = markdown_lines(self._words.unfinished, self._width())
        return [[], *lines] if lines else []

    def tell(self, entry: LogEntry) -> None:
        if entry.HasField("reasoning"):
            self._thought = (self._thought + entry.reasoning)[-_THOUGHT_CHARS:]
        elif entry.HasField("text"):
            self._thought = ""
            self._add_words(self._words.feed(entry.text))
        else:
            super().tell(entry)

    def line(self, text: str, **style: Any) -> None:
        self.end_line()
        self._add(wrapped(text, self._width(), style_of(**style)))

    def aside(self, text: str, **style: Any) -> None:
        """A line that is no part of the turn, and so does not end the block that is arriving."""
        self._add(wrapped(text, self._width(), style_of(**style)))

    def end_line(self) -> None:
        self._thought = ""
        self._add_words(self._words.finish())

    def complain(self, problem: object) -> None:
        self.aside(f"error: {problem}", fg="red")

    def prompt(self, text: str) -> None:
        self._after_words = False
        self._finished += [[], *prompt_lines(text, self._width())]

    def question(self, approval: Approval) -> None:
        self.line(f"? approval {short(approval.approval_id)}: {one_line(approval.tool)}", fg="yellow", bold=True)
        self._add(summary_lines(approval.summary, self._width()))
        if covered := describe_always(approval):
            self.line(f"? always, for this session, would allow {covered}.", fg="yellow")

    def child_ended(self, child: Delegation) -> None:
        status = word(DelegationStatus, child.status)
        about = f"child {short(child.delegation_id)} ({one_line(child.goal, 60)})"
        self.aside(f"* {about}: {status}. The agent hears of it with your next message.", fg=colour_of(status))

    def recap(self, messages: list[Message]) -> None:
        said = [message for message in messages if message.role != ROLE_TOOL]
        if (earlier := len(said) - limits.RECAP_MESSAGES) > 0:
            self.line(f"{earlier:,} earlier messages are left out. /session show has them all.", dim=True)
        for message in said[-limits.RECAP_MESSAGES :]:
            if message.role == ROLE_USER:
                self.prompt(message.text)
            elif message.role == ROLE_ASSISTANT:
                self._add_words(message.text)
            else:
                self.line(message.text, dim=True)
            for call in message.tool_calls:
                self.line(f"* {one_line(call.tool)} {gist(call.arguments)}", dim=True)

    def _effect(self, effect: Effect) -> None:
        if effect.status != EFFECT_STATUS_DISPATCHED or effect.kind in (TOOL_KIND_COMMAND, TOOL_KIND_DELEGATE):
            super()._effect(effect)
        if effect.HasField("exit_code"):
            for output in effect.result.strip().splitlines()[-_OUTPUT_LINES:]:
                self.line(f"  = {one_line(output, max(self._width() - 6, NARROWEST))}", dim=True)

    def _ending(self, attempt: Attempt) -> None:
        status = word(AttemptStatus, attempt.status)
        for text in describe_git(attempt.git):
            self.line(text, fg="blue")
        if attempt.error:
            self.line(f"{status}: {attempt.error}", fg=colour_of(status), bold=True)
        elif not attempt.is_own_command:
            self.line(f"{status}: {describe_usage(attempt.usage)}", dim=True)

    def _add_words(self, text: str) -> None:
        if text.strip():
            self._finished += [[], *markdown_lines(text, self._width())]
            self._after_words = True

    def _add(self, lines: list[Line]) -> None:
        self._finished += [[], *lines] if self._after_words else lines
        self._after_words = False
