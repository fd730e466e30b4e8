"""One turn as an engine sees it: what it was given, and its means of reporting and asking.

Everything that an engine has to say goes down one stream to the kernel, in order. Most of it, such as text and usage,
is only reported. Four things are asked, and the engine waits for the kernel's answer: `identify`, `call_tool`,
`ask_permission` and `begin_summary`. The kernel answers only once the matter is on disk. That keeps the guarantee
"journal first" on this side, so long as an engine sends no prompt before `identify` has returned.

What an agent says that it did with a tool of its own goes through `claim`, and is never taken as evidence.
"""

import asyncio
import itertools
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from supervisor_agents.drivers.context import AgentContext
from supervisor_agents.frames import Frame, frames_at, text_at
from supervisor_agents.launch.launcher import Launcher
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.rpc.tasks import Outbox
from supervisor_proto.runtime.text import clip
from supervisor_proto.runtime.words import format_duration
from supervisor_proto.v1.common_pb2 import (
    ROLE_ASSISTANT,
    AgentIdentity,
    Claim,
    Compaction,
    FailureKind,
    Message,
    Question,
    ToolCall,
    ToolKind,
    Usage,
)
from supervisor_proto.v1.engine_pb2 import Answer, PermissionRequest, RunResponse, Start
from supervisor_proto.v1.tool_host_pb2 import Workspace

# An agent's own tool, such as a test suite, may be silent this many times longer than its model.
_OPEN_TOOL_IDLE_FACTOR = 12
_IDLE_CHECK_S = 1.0


class TurnFailed(Exception):
    """The turn is known not to have finished. The message is for a person."""

    def __init__(
        self,
        message: str,
        kind: FailureKind.ValueType = FailureKind.FAILURE_KIND_UNSPECIFIED,
        retry_at_s: float = 0,
        *,
        nothing_at_address: bool = False,
        context_tokens: int = 0,
    ) -> None:
        """`retry_at_s` is when the provider says to try again, in seconds since the epoch."""
        super().__init__(message)
        self.kind = kind
        self.nothing_at_address = nothing_at_address
        # The size of the model's context, if the provider stated it.
        self.context_tokens = context_tokens
        # A time that is absurdly far off counts as none.
        self.retry_at_ms = round(retry_at_s * 1000) if 0 < retry_at_s < 1e11 else 0


class AgentLost(Exception):
    """The agent died while it was at work."""


class Turn:
    def __init__(self, start: Start, history: list[Message], *, is_managed: bool = False) -> None:
        """A managed agent acts only through our tools. Those are confined, so it need not be."""
        self.start = start
        self.history = history
        self.manifest = start.manifest
        self.compaction = start.compaction
        workspace = Workspace(
            root=start.manifest.root,
            private_paths=start.private_paths,
            environment=start.environment,
            attempt_id=start.attempt_id,
        )
        if start.HasField("confinement") and not is_managed:
            workspace.confinement.CopyFrom(start.confinement)
        self.launcher = Launcher(workspace)
        self.context = AgentContext(start.environment, self.manifest.root, self.manifest.engine.model, start.options)
        self.context.is_confined = start.HasField("confinement")
        self.variables = self.context.variables
        # The caller will try again after an outage, so the engine need not retry for long.
        self.waits_out_outages = start.options.waits_out_outages or start.options.unattended
        self.outbox: Outbox[RunResponse] = Outbox()
        self.is_identified = False
        self.questions: list[Question] = []
        self._ask_ids = itertools.count(1)
        self._awaiting_answer: dict[int, asyncio.Future[Answer]] = {}
        self._message_parts: list[str] = []
        self._claims: dict[str, Claim] = {}
        self._diagnostics = 0
        self._deliberate_waits = 0
        self._given_up: asyncio.Future[TurnFailed] = asyncio.Future()
        self._last_progress = time.monotonic()

    async def identify(self, agent: AgentIdentity) -> None:
        """Tell the kernel which agent this is. No work may start until this returns."""
        await self._ask(RunResponse(identify=agent))
        self.is_identified = True

    def call_tool(self, call: ToolCall) -> asyncio.Future[Answer]:
        """Sent at once, so calls are journaled in the order that they are made here."""
        return self._ask(RunResponse(tool_call=call))

    async def ask_permission(self, request: PermissionRequest) -> Answer:
        answer = await self._ask(RunResponse(permission=request))
        if not answer.ok:
            # Some agents never mention a refused tool again, which would leave it open for ever.
            self._claims.pop(request.call_id, None)
        return answer

    async def begin_summary(self, of_messages: int) -> None:
        """The model is about to be asked for a summary, which is billed. It may be asked once this returns."""
        await self._ask(RunResponse(compaction=Compaction(summarised_messages=of_messages, is_under_way=True)))

    def keep_compaction(self, compaction: Compaction) -> None:
        self.compaction = compaction
        self._report(RunResponse(compaction=compaction))

    def receive(self, answer: Answer) -> None:
        self.note_progress()
        if (waiting := self._awaiting_answer.pop(answer.ask_id, None)) and not waiting.done():
            waiting.set_result(answer)

    def say(self, text: str) -> None:
        if text:
            self._message_parts.append(text)
            self._report(RunResponse(text=text))

    def record_questions(self, asked: Iterable[Frame]) -> None:
        """Note the questions that the turn will end with. Each has a `question`, and `options` with a `label`."""
        for each in asked:
            options = [
                ": ".join(filter(None, [text_at(option, "label"), text_at(option, "description")]))
                for option in frames_at(each, "options")
            ]
            self.questions.append(Question(text=text_at(each, "question"), options=options))

    def say_questions(self) -> None:
        """Add the questions to the reply, so that the conversation holds what the next prompt answers."""
        if self.questions:
            self.break_paragraph()
            blocks = ["\n- ".join([question.text, *question.options]) for question in self.questions]
            self.say("\n\n".join(blocks))

    def think(self, text: str) -> None:
        if text:
            self._report(RunResponse(reasoning=text))

    def take_message(self, calls: Iterable[ToolCall] = ()) -> Message:
        """Make an assistant message of what was said since the last one. The caller adds it, or drops it."""
        message = Message(role=ROLE_ASSISTANT, text="".join(self._message_parts), tool_calls=calls)
        self._message_parts.clear()
        return message

    def end_message(self, calls: Iterable[ToolCall] = ()) -> Message:
        """Add what was said since the last message to the conversation, unless that is nothing."""
        message = self.take_message(calls)
        if message.text or message.tool_calls:
            self.add_message(message)
        return message

    def break_paragraph(self) -> None:
        """End a message that is followed directly by another."""
        if self.end_message().text:
            self._report(RunResponse(text="\n\n"))

    def add_message(self, message: Message) -> None:
        self._report(RunResponse(message=message))

    def add_usage(self, usage: Usage) -> None:
        if usage.ListFields():
            self._report(RunResponse(usage=usage))

    def claim(self, update: Claim) -> None:
        """Merge an update into what the agent has claimed about this call. A change of output alone is not sent."""
        self.note_progress()
        if update.call_id not in self._claims:
            self.end_message()
        claim = self._claims.setdefault(update.call_id, Claim())
        before = (claim.status, claim.arguments)
        # What a file holds is no sign of anything.
        if ToolKind.TOOL_KIND_READ not in (claim.kind, update.kind) and update.output != claim.output:
            self.launcher.note_output(update.output)
        for field in ("title", "arguments", "output"):
            setattr(update, field, clip(getattr(update, field), limits.CLAIM_FIELD_BYTES))
        claim.MergeFrom(update)
        if (claim.status, claim.arguments) != before:
            self._report(RunResponse(claim=claim))

    def notice(self, text: str) -> None:
        self._report(RunResponse(notice=clip(text, limits.ERROR_MESSAGE_BYTES)))

    def diagnostic(self, text: str) -> None:
        """Record a line of the agent's own log. It is not progress, since a stuck agent may go on logging."""
        self._diagnostics += 1
        if self._diagnostics == limits.DIAGNOSTICS_PER_TURN:
            text = "[cut: later diagnostics of this turn are left out]"
        if self._diagnostics <= limits.DIAGNOSTICS_PER_TURN:
            self.outbox.send(RunResponse(diagnostic=clip(text, limits.ERROR_MESSAGE_BYTES)))

    def note_progress(self) -> None:
        self._last_progress = time.monotonic()

    def expect_silence(self, seconds: float) -> None:
        """The agent has said that it will wait this long, so the idle timeout starts after that."""
        self._last_progress = time.monotonic() + seconds

    def give_up(self, failure: TurnFailed) -> None:
        """Stop the agent, and end the turn with this failure."""
        if not self._given_up.done():
            self._given_up.set_result(failure)

    @contextmanager
    def idle_timeout_paused(self) -> Iterator[None]:
        self._deliberate_waits += 1
        try:
            yield
        finally:
            self._deliberate_waits -= 1
            self.note_progress()

    async def watch(self) -> None:
        """Raises TurnFailed once the turn is given up or idle. Only content is progress, and keep-alives are not."""
        timeout_ms = self.start.options.idle_timeout_ms or limits.IDLE_TIMEOUT_MS
        while True:
            await asyncio.wait([self._given_up], timeout=min(_IDLE_CHECK_S, timeout_ms / 4000))
            if self._given_up.done():
                raise self._given_up.result()
            has_open_tool = any(claim.status in ("pending", "in_progress") for claim in self._claims.values())
            allowed_ms = timeout_ms * (_OPEN_TOOL_IDLE_FACTOR if has_open_tool else 1)
            is_waiting = self._awaiting_answer or self._deliberate_waits
            if not is_waiting and time.monotonic() - self._last_progress > allowed_ms / 1000:
                raise TurnFailed(
                    f"The {'agent' if self.start.worker.command else 'model'} produced nothing for "
                    f"{format_duration(allowed_ms)}, so the turn timed out. If it is only slow, raise --idle-timeout.",
                    FailureKind.FAILURE_KIND_IDLE,
                )

    def _report(self, response: RunResponse) -> None:
        self.note_progress()
        self.outbox.send(response)

    def _ask(self, response: RunResponse) -> asyncio.Future[Answer]:
        response.ask_id = next(self._ask_ids)
        answer = self._awaiting_answer[response.ask_id] = asyncio.Future[Answer]()
        self._report(response)
        return answer
