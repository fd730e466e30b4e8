from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing
from functools import partial

from supervisor_kernel.attempts import lifecycle
from supervisor_kernel.attempts.opening import open_session
from supervisor_kernel.attempts.runner import Attempts
from supervisor_kernel.db.database import Database
from supervisor_kernel.db.transaction import Reader
from supervisor_kernel.hosts.host import Host
from supervisor_kernel.sessions import log, store
from supervisor_proto.runtime.errors import NotFound
from supervisor_proto.runtime.rpc.channels import batched
from supervisor_proto.runtime.server.serving import Context
from supervisor_proto.v1 import sessions_pb2 as api
from supervisor_proto.v1.records_pb2 import LogEntry
from supervisor_proto.v1.sessions_pb2_grpc import SessionServiceServicer

RunTurn = Callable[[api.RunTurnRequest], AsyncGenerator[api.RunTurnResponse, None]]


class SessionService(SessionServiceServicer):
    def __init__(self, db: Database, host: Host, attempts: Attempts, run_turn: RunTurn) -> None:
        self._db, self._host, self._attempts, self._run_turn = db, host, attempts, run_turn

    async def OpenSession(self, request: api.OpenSessionRequest, context: Context) -> api.OpenSessionResponse:
        return await open_session(self._db, self._host, request)

    async def RunTurn(self, request: api.RunTurnRequest, context: Context) -> AsyncIterator[api.RunTurnResponse]:
        async with aclosing(self._run_turn(request)) as responses:
            async for response in responses:
                yield response

    async def InterruptTurn(self, request: api.InterruptTurnRequest, context: Context) -> api.InterruptTurnResponse:
        wanted = request.attempt_id
        if request.session and not (wanted := store.get_session(self._db.read, request.session).last_attempt_id):
            raise NotFound(f"Session {request.session} has had no turn yet.")
        attempt_id = await self._db.write(lifecycle.interrupt, wanted)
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
        session = store.find_session(self._db.read, request.name)
        await self._db.write(lifecycle.delete_session, request.request_id, request.name, force=request.force)
        if session and not store.find_session(self._db.read, request.name):
            await self._attempts.remove_sandbox(session)
        return api.DeleteSessionResponse()


def _next_of_session(db: Reader, session: str, after: int, follow: bool) -> tuple[list[LogEntry], bool] | None:
    """The next entries and whether the stream is over, or None if it must wait."""
    entries = log.page_of_session(db, session, after)
    return None if follow and not entries and store.find_session(db, session) else (entries, not entries)
