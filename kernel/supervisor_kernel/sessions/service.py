import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial

from supervisor_kernel.callouts import Callouts
from supervisor_kernel.db.database import Database
from supervisor_kernel.db.transaction import Reader
from supervisor_kernel.sessions import ledger, log, store
from supervisor_kernel.sessions.attempts import Attempts
from supervisor_kernel.sessions.opening import open_session
from supervisor_proto.runtime.channels import batched
from supervisor_proto.runtime.errors import NotFound
from supervisor_proto.runtime.serving import Context
from supervisor_proto.v1 import sessions_pb2 as api
from supervisor_proto.v1.records_pb2 import ATTEMPT_STATUS_RUNNING, LogEntry
from supervisor_proto.v1.sessions_pb2_grpc import SessionServiceServicer

_GATHER_S, _GATHER_S_PER_ATTEMPT, _GATHER_S_MAX = 0.02, 0.005, 0.3


class SessionService(SessionServiceServicer):
    def __init__(self, db: Database, callouts: Callouts, attempts: Attempts) -> None:
        self._db, self._callouts, self._attempts = db, callouts, attempts

    async def OpenSession(self, request: api.OpenSessionRequest, context: Context) -> api.OpenSessionResponse:
        return await open_session(self._db, self._callouts, request)

    async def RunTurn(self, request: api.RunTurnRequest, context: Context) -> AsyncIterator[api.RunTurnResponse]:
        async with self._attempts.owned_by_caller(self._attempts.start_turn(request)) as attempt_id:
            cursor, over = request.after_cursor, False
            while not over:
                look = partial(_next_of_attempt, attempt_id=attempt_id, after=cursor)
                entries, over = await self._db.until(log.topic(request.session), look)
                attempt_changed = self._db.next_change(store.attempt_topic(attempt_id))
                if entries:
                    yield api.RunTurnResponse(entries=entries)
                    cursor = entries[-1].cursor
                if entries and not over and entries[-1].HasField("effect"):
                    await self._let_entries_gather(attempt_changed)

    async def _let_entries_gather(self, attempt_changed: asyncio.Event) -> None:
        """A message to the client costs more than an effect's commits do. The busier the kernel, the fewer it sends."""
        with suppress(TimeoutError):
            async with asyncio.timeout(min(_GATHER_S + _GATHER_S_PER_ATTEMPT * len(self._attempts), _GATHER_S_MAX)):
                await attempt_changed.wait()

    async def InterruptTurn(self, request: api.InterruptTurnRequest, context: Context) -> api.InterruptTurnResponse:
        wanted = request.attempt_id
        if request.session and not (wanted := store.get_session(self._db.read, request.session).last_attempt_id):
            raise NotFound(f"Session {request.session} has had no turn yet.")
        attempt_id = await self._db.write(ledger.interrupt, wanted)
        return api.InterruptTurnResponse(attempt=await self._attempts.ended(attempt_id))

    async def GetSession(self, request: api.GetSessionRequest, context: Context) -> api.GetSessionResponse:
        return api.GetSessionResponse(session=store.get_session(self._db.read, request.name))

    async def ListSessions(
        self, request: api.ListSessionsRequest, context: Context
    ) -> AsyncIterator[api.ListSessionsResponse]:
        for page in batched(store.list_sessions(self._db.read, all=request.all)):
            yield api.ListSessionsResponse(sessions=page)

    async def GetAttempt(self, request: api.GetAttemptRequest, context: Context) -> api.GetAttemptResponse:
        return api.GetAttemptResponse(attempt=store.get_attempt(self._db.read, request.attempt_id))

    async def ListAttempts(
        self, request: api.ListAttemptsRequest, context: Context
    ) -> AsyncIterator[api.ListAttemptsResponse]:
        for page in store.attempt_pages(self._db.read, store.get_session(self._db.read, request.session).name):
            yield api.ListAttemptsResponse(attempts=page)

    async def ListMessages(
        self, request: api.ListMessagesRequest, context: Context
    ) -> AsyncIterator[api.ListMessagesResponse]:
        for page in store.message_pages(self._db.read, store.get_session(self._db.read, request.session).name):
            yield api.ListMessagesResponse(messages=page)

    async def ReadLog(self, request: api.ReadLogRequest, context: Context) -> AsyncIterator[api.ReadLogResponse]:
        name, cursor = store.get_session(self._db.read, request.session).name, request.after_cursor
        while True:
            look = partial(_next_of_session, session=name, after=cursor, follow=request.follow)
            entries, over = await self._db.until(log.topic(name), look)
            if over:
                return
            yield api.ReadLogResponse(entries=entries)
            cursor = entries[-1].cursor

    async def DeleteSession(self, request: api.DeleteSessionRequest, context: Context) -> api.DeleteSessionResponse:
        await self._db.write(ledger.delete_session, request.request_id, request.name, force=request.force)
        return api.DeleteSessionResponse()


# Each gives the next entries and whether the stream is over, or None if it must wait.


def _next_of_attempt(db: Reader, attempt_id: str, after: int) -> tuple[list[LogEntry], bool] | None:
    # The status is read first: if it is final, every entry up to the last is there to be read.
    running = store.get_attempt(db, attempt_id).status == ATTEMPT_STATUS_RUNNING
    entries = log.page_of_attempt(db, attempt_id, after)
    for position, entry in enumerate(entries):
        # A background child, or a person, can add entries after the end.
        if entry.attempt.ended_ms:
            return entries[: position + 1], True
    return None if running and not entries else (entries, not entries)


def _next_of_session(db: Reader, session: str, after: int, follow: bool) -> tuple[list[LogEntry], bool] | None:
    entries = log.page_of_session(db, session, after)
    return None if follow and not entries and store.find_session(db, session) else (entries, not entries)
