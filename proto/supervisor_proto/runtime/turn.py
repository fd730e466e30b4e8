"""A turn as its client sees it: one attempt, or with a goal as many as it takes for the agent to be let go."""

import uuid
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from supervisor_proto.runtime.connection import Feed
from supervisor_proto.runtime.errors import NotFound, SupervisorError
from supervisor_proto.v1.records_pb2 import Attempt, LogEntry
from supervisor_proto.v1.sessions_pb2 import InterruptTurnRequest, RunTurnRequest

if TYPE_CHECKING:
    from supervisor_proto.runtime.client import Client
    from supervisor_proto.v1.stops_pb2 import Verdict


class Turn:
    """It runs while it is iterated. Cancelling it, or closing its client, interrupts it."""

    def __init__(self, client: "Client", request: RunTurnRequest) -> None:
        self._client = client
        # Of its first attempt.
        self.attempt_id = request.attempt_id
        # The latest word on its latest attempt. The status is unspecified until the kernel has accepted one.
        self.attempt = Attempt(attempt_id=request.attempt_id, session=request.session)
        # On its latest stop, if the session has a goal.
        self.verdict: Verdict | None = None
        self._feed: Feed[Any] | None = None
        self._cancelled = False
        self._entries = self._run(request)

    def __iter__(self) -> Iterator[LogEntry]:
        return self._entries

    def wait(self) -> Attempt:
        for _ in self:
            pass
        return self.attempt

    def interrupt(self) -> Attempt:
        """Stop the turn and wait for its end, which the iteration then yields. `NotFound` if not yet accepted."""
        return self._client.sessions.InterruptTurn(InterruptTurnRequest(attempt_id=self.attempt_id)).attempt

    def stop(self) -> None:
        """As for Ctrl-C: interrupt it, or give it up if the kernel has not accepted it yet."""
        try:
            self.interrupt()
        except NotFound:
            self.cancel()

    def cancel(self) -> None:
        """End the iteration. Safe from any thread."""
        self._cancelled = True
        if self._feed:
            self._feed.cancel()

    def _run(self, request: RunTurnRequest) -> Iterator[LogEntry]:
        yield from self._attempt(request)
        while self.attempt.awaits_verdict and not self._cancelled:
            yield from self._report_stop(request)
            if not (self.verdict and self.verdict.nudged):
                return
            request.attempt_id, request.after_cursor, request.continues = uuid.uuid4().hex, 0, self.attempt_id
            request.prompt = self.verdict.judgement.feedback
            try:
                yield from self._attempt(request)
            except SupervisorError as error:
                if self.attempt.attempt_id == request.attempt_id:
                    raise
                yield LogEntry(notice=f"The nudge was not delivered. {error}")
            if self.attempt.attempt_id != request.attempt_id:
                self.verdict = self._client.withdraw_nudge(self.verdict.verdict_id)
                return

    def _attempt(self, request: RunTurnRequest) -> Iterator[LogEntry]:
        def advance(entry: LogEntry) -> None:
            request.after_cursor = entry.cursor
            if entry.HasField("attempt"):
                self.attempt = entry.attempt

        return self._follow(Feed(self._client.sessions.RunTurn(request), lambda response: response.entries, advance))

    def _report_stop(self, turn: RunTurnRequest) -> Iterator[LogEntry]:
        from supervisor_proto.runtime.judge_settings import judge_of_session
        from supervisor_proto.v1.stops_pb2 import ReportStopRequest

        runtime, settings = judge_of_session(self._client.get_session(turn.session))
        request = ReportStopRequest(attempt_id=self.attempt.attempt_id, runtime=runtime, settings=settings)
        request.environment.CopyFrom(turn.environment)
        self.verdict = None
        for response in self._follow(self._client.report_stop(request)):
            if response.HasField("verdict"):
                self.verdict = response.verdict
            yield LogEntry(notice=response.verdict.reason or f"Checking the goal: {response.checking}")

    def _follow(self, feed: Feed[Any]) -> Iterator[Any]:
        self._feed = feed
        if self._cancelled:
            feed.cancel()
        return iter(feed)
