"""A turn as its client sees it."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Protocol

from supervisor_proto.runtime.errors import NotFound, WrongStatus
from supervisor_proto.runtime.rpc.connection import Feed
from supervisor_proto.v1.records_pb2 import Attempt, LogEntry, Session
from supervisor_proto.v1.sessions_pb2 import InterruptTurnRequest, RunTurnRequest, RunTurnResponse
from supervisor_proto.v1.stops_pb2 import Verdict

if TYPE_CHECKING:
    from supervisor_proto.v1.sessions_pb2_grpc import SessionServiceStub

# The prompt that asks for a compaction.
COMPACT = "/compact"


def check_compactable(session: Session) -> None:
    """Other engines keep their own copy of the conversation, and would be sent COMPACT as text."""
    engine = session.manifest.engine
    if engine.kind not in ("hosted", "acp"):
        raise WrongStatus(f"{session.agent.name} keeps its own conversation, and compacts that by itself.")


class _HasSessions(Protocol):
    sessions: "SessionServiceStub"


class Turn:
    """One prompt and all that follows from it: one attempt, or with a goal as many as the goal takes.

    It runs while it is iterated, and yields the entries of the session's log. Cancelling it, or closing its client,
    interrupts it.
    """

    def __init__(self, client: _HasSessions, request: RunTurnRequest) -> None:
        self._sessions, self._request = client.sessions, request
        # The id of the turn's first attempt.
        self.attempt_id = request.attempt_id
        # The latest attempt, as last heard of. Its status is unspecified until the kernel has accepted it.
        self.attempt = Attempt(attempt_id=request.attempt_id, session=request.session)
        # The verdict on the latest stop, if the session has a goal.
        self.verdict: Verdict | None = None
        self._feed = Feed(client.sessions.RunTurn(request), self._entries_of, self._advance)

    def __iter__(self) -> Iterator[LogEntry]:
        return iter(self._feed)

    def wait(self) -> Attempt:
        """Run it to its end, and return its last attempt."""
        for _ in self:
            pass
        return self.attempt

    def interrupt(self) -> Attempt:
        """Stop the turn and wait for its end, which the iteration then yields. `NotFound` if not yet accepted."""
        return self._sessions.InterruptTurn(InterruptTurnRequest(attempt_id=self.attempt_id)).attempt

    def stop(self) -> None:
        """As for Ctrl-C: interrupt it, or give it up if the kernel has not accepted it yet."""
        try:
            self.interrupt()
        except NotFound:
            self.cancel()

    def cancel(self) -> None:
        """End the iteration. Safe from any thread."""
        self._feed.cancel()

    def _entries_of(self, response: RunTurnResponse) -> Sequence[LogEntry]:
        if response.HasField("verdict"):
            self.verdict = response.verdict
        return response.entries

    def _advance(self, entry: LogEntry) -> None:
        self._request.after_cursor = entry.cursor
        if entry.HasField("attempt"):
            self.attempt = entry.attempt
