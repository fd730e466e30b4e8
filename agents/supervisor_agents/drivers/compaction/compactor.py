"""Keeps one turn's conversation within its model's context.

Room is made in steps, cheapest first. Old tool output is dropped, which is free. If that is not enough, the model
summarises all but the latest messages. Both happen before the limit where it is known, and otherwise when the provider
refuses. The task, the request in hand and word of unknown outcomes are never left to a summary.

The result is a `Compaction`, which the kernel keeps and gives to later turns, so a summary is paid for once. It is also
why each step frees much more than is needed: every change to what is sent empties the provider's cache.
"""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from supervisor_agents.drivers import faults
from supervisor_agents.drivers.compaction import plan, summaries
from supervisor_agents.drivers.compaction.view import as_sent, tokens_in
from supervisor_agents.drivers.turn import Turn, TurnFailed
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.words import count
from supervisor_proto.v1.common_pb2 import Compaction, Message

T = TypeVar("T")

# Shares of the context window. The rest is for the reply.
_NEARLY_FULL = 0.8
_READ_FOR_A_SUMMARY = 0.6
# Shares of the room for messages.
_ROOMY_ENOUGH = 0.6
_SUMMARY = 0.15
_WORTH_A_SUMMARY = 0.1
_SUMMARY_TOKENS = range(150, 4000)


class Compactor:
    def __init__(
        self,
        turn: Turn,
        ask: summaries.Ask,
        *,
        context_tokens: int,
        overhead_tokens: int = 0,
        overhead_share: float = 0,
    ) -> None:
        """`context_tokens` is zero if unknown. The overhead is what a request holds besides the messages."""
        self._turn, self._ask, self._overhead, self._overhead_share = turn, ask, overhead_tokens, overhead_share
        # All of them, as they are stored. The engine adds those of this turn.
        self.messages = [*turn.history, *turn.start.input]
        self._input = range(len(turn.history), len(self.messages))
        learned = turn.compaction.context_tokens if turn.compaction.model == turn.manifest.engine.model else 0
        self._stated_context = learned
        self._context = turn.start.options.context_tokens or learned or context_tokens
        # The provider's tokens for each that we estimate.
        self._scale = 1.0

    def to_send(self) -> list[Message]:
        return as_sent(self.messages, self._turn.compaction)

    def note_tokens_read(self, tokens: int) -> None:
        """The provider's count for the request that was just sent."""
        self._scale = max(1.0, tokens / (self._overhead + tokens_in(self.to_send())))

    async def fitted(self, send: Callable[[], Awaitable[T]], may_send_again: Callable[[], bool] = lambda: True) -> T:
        """Make room if need be, and call `send`. If that fails for lack of room, make more and call it again."""
        room = self._room_in(self._context)
        is_nearly_full = self._context and self._size() > self._room_in(round(self._context * _NEARLY_FULL))
        if is_nearly_full and room > 0:
            await self._make_room(room, was_refused=False)
        for _ in range(limits.COMPACTIONS_IN_A_ROW):
            try:
                return await send()
            except TurnFailed as failure:
                if failure.kind != faults.CONTEXT_OVERFLOW or not may_send_again():
                    raise
                if not await self._answer_refusal(failure.context_tokens):
                    raise
        return await send()

    async def compact_by_hand(self) -> None:
        if self._turn.compaction.summarised_messages == len(self.messages):
            self._turn.notice("There is nothing to compact.")
            return
        await self._summarise(len(self.messages), self._room_in(self._context or limits.AGENT_CONTEXT_TOKENS))

    async def _answer_refusal(self, stated_context: int) -> bool:
        """False if nothing can be made smaller."""
        if stated_context:
            self._context = self._stated_context = stated_context
        # A limit that was refused is no limit to trust, and what was sent is known to be too much.
        room = min(self._room_in(self._context), self._size()) if self._context else self._size()
        if stated_context and self._room_in(stated_context) < tokens_in(self.messages[at] for at in self._input):
            return False
        return await self._make_room(room, was_refused=True) or self._let_go_of_earlier_requests()

    async def _make_room(self, room: int, *, was_refused: bool) -> bool:
        size_before = self._size()
        trimmed = plan.without_old_output(self.messages, self._turn.compaction, room)
        size = tokens_in(as_sent(self.messages, trimmed))
        if size < size_before:
            self._keep(trimmed, "Tool output is left out of what the model is sent, to fit its context.")
            if size <= room * _ROOMY_ENOUGH:
                return True

        end = plan.start_of_recent(self.messages, trimmed, room)
        if len(self.messages) == self._input.stop:
            end = min(end, self._input.start)
        kept = self._kept(room)
        to_replace = [self.messages[at] for at in range(trimmed.summarised_messages, end) if at not in kept]
        if to_replace and (was_refused or tokens_in(to_replace) > room * _WORTH_A_SUMMARY):
            await self._summarise(end, room)
            return True
        return size < size_before

    async def _summarise(self, end: int, room: int) -> None:
        before = self._turn.compaction

        async def ask(instructions: str, text: str, most_tokens: int) -> str:
            await self._turn.begin_summary(end)
            return await self._ask(instructions, text, most_tokens)

        self._turn.notice(f"The model is summarising the first {count(end, 'message')}. The record keeps them whole.")
        after = Compaction()
        after.CopyFrom(before)
        after.summary = await summaries.summarise(
            ask,
            before.summary,
            self.messages[before.summarised_messages : end],
            read_tokens=round((room + self._overhead) * _READ_FOR_A_SUMMARY),
            most_tokens=min(max(round(room * _SUMMARY), _SUMMARY_TOKENS.start), _SUMMARY_TOKENS.stop),
        )
        after.summarised_messages = end
        after.kept_messages[:] = sorted(at for at in self._kept(room) if at < end)
        self._keep(after, "The conversation is compacted.")

    def _let_go_of_earlier_requests(self) -> bool:
        """The last resort, without which one long message would end a session for good. A job always keeps its task."""
        after = Compaction()
        after.CopyFrom(self._turn.compaction)
        essential = plan.always_kept(self.messages, self._input)
        after.kept_messages[:] = [at for at in after.kept_messages if at in essential]
        if self._turn.start.is_of_job or after == self._turn.compaction:
            return False
        self._keep(after, "Your earlier messages do not fit the model's context either, so it has only their summary.")
        return True

    def _keep(self, compaction: Compaction, notice: str) -> None:
        compaction.context_tokens, compaction.model = self._stated_context, self._turn.manifest.engine.model
        size_before = self._size()
        self._turn.keep_compaction(compaction)
        self._turn.notice(f"{notice} It went from about {size_before:,} tokens to {self._size():,}.")

    def _kept(self, room: int) -> set[int]:
        return plan.always_kept(self.messages, self._input) | plan.kept_if_possible(self.messages, room)

    def _size(self) -> int:
        return tokens_in(self.to_send())

    def _room_in(self, context_tokens: int) -> int:
        """In our own estimated tokens."""
        return round(context_tokens * (1 - self._overhead_share) / self._scale) - self._overhead
