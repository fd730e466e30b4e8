"""A turn in a session with a goal: attempt, verdict, nudge, and round again until the agent is let go.

The id of each verdict is made from its attempt's, and the id of each nudge from its verdict's. So a client that
sends `RunTurn` again after a crash finds every step on record, and none is run twice.
"""

import uuid
from collections.abc import AsyncGenerator
from contextlib import aclosing

from supervisor_kernel.attempts.following import run_and_follow
from supervisor_kernel.attempts.runner import Attempts
from supervisor_kernel.db.database import Database
from supervisor_kernel.sessions import store as sessions
from supervisor_kernel.sessions.rules import turn_of
from supervisor_kernel.stops import store
from supervisor_kernel.stops.judging import Judging, id_after
from supervisor_proto.runtime.errors import SupervisorError
from supervisor_proto.v1.records_pb2 import Attempt, LogEntry
from supervisor_proto.v1.sessions_pb2 import RunTurnRequest, RunTurnResponse
from supervisor_proto.v1.stops_pb2 import ReportStopRequest, Verdict


class GoalLoop:
    def __init__(self, db: Database, attempts: Attempts, judging: Judging) -> None:
        self._db, self._attempts, self._judging = db, attempts, judging

    async def run_turn(self, request: RunTurnRequest) -> AsyncGenerator[RunTurnResponse, None]:
        request.attempt_id = request.attempt_id or uuid.uuid4().hex
        cursor = request.after_cursor
        verdict: Verdict | None = None
        while True:
            try:
                async with aclosing(run_and_follow(self._db, self._attempts, request)) as batches:
                    async for entries in batches:
                        cursor = entries[-1].cursor
                        yield RunTurnResponse(entries=entries)
            except SupervisorError as error:
                if not verdict or sessions.find_attempt(self._db.read, request.attempt_id):
                    raise
                withdrawn = await self._db.write(store.withdraw, verdict.verdict_id)
                yield _notice(f"The nudge was not delivered. {error}", cursor, withdrawn)
                return

            attempt = sessions.get_attempt(self._db.read, request.attempt_id)
            if not attempt.awaits_verdict:
                return
            verdict = store.find_verdict(self._db.read, id_after(attempt.attempt_id))
            if verdict:
                yield RunTurnResponse(verdict=verdict)
            elif self._is_latest_turn(attempt):
                stop = ReportStopRequest(request_id=id_after(attempt.attempt_id), attempt_id=attempt.attempt_id)
                stop.environment.CopyFrom(request.environment)
                async with aclosing(self._judging.report(stop)) as reports:
                    async for report in reports:
                        verdict = report.verdict if report.HasField("verdict") else None
                        yield _notice(report.verdict.reason or f"Checking the goal: {report.checking}", cursor, verdict)
            if not (verdict and verdict.nudged):
                return

            request.attempt_id, request.continues = id_after(verdict.verdict_id), attempt.attempt_id
            request.prompt, request.postscript = verdict.judgement.feedback, ""
            is_on_record = sessions.find_attempt(self._db.read, request.attempt_id)
            request.after_cursor = cursor if is_on_record else 0
            if not is_on_record and not self._is_latest_turn(attempt):
                return

    def _is_latest_turn(self, attempt: Attempt) -> bool:
        """False for a retry that comes after the session has moved on."""
        latest = sessions.get_session(self._db.read, attempt.session).last_attempt_id
        return turn_of(sessions.get_attempt(self._db.read, latest)) == turn_of(attempt)


def _notice(text: str, cursor: int, verdict: Verdict | None) -> RunTurnResponse:
    """It is not in the log, so it repeats the cursor of the last entry that is."""
    return RunTurnResponse(entries=[LogEntry(notice=text, cursor=cursor)], verdict=verdict)
