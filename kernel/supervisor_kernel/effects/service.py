from collections.abc import AsyncIterator, Awaitable, Callable

from supervisor_kernel.db.database import Database
from supervisor_kernel.effects import approvals, store
from supervisor_kernel.sessions import store as sessions
from supervisor_proto.runtime.server.serving import Context
from supervisor_proto.v1 import effects_pb2 as api
from supervisor_proto.v1.effects_pb2_grpc import ApprovalServiceServicer, EffectServiceServicer
from supervisor_proto.v1.records_pb2 import Effect


class EffectService(EffectServiceServicer):
    def __init__(self, db: Database, retry: Callable[[api.RetryEffectRequest], Awaitable[Effect]]) -> None:
        self._db, self._retry = db, retry

    async def ListEffects(
        self, request: api.ListEffectsRequest, context: Context
    ) -> AsyncIterator[api.ListEffectsResponse]:
        db = self._db.read
        session = request.session and sessions.get_session(db, request.session).name
        attempt_id = request.attempt_id and sessions.get_attempt(db, request.attempt_id).attempt_id
        for page in store.pages(db, session=session, attempt_id=attempt_id, pending=request.pending):
            for effect in page:
                effect.result = ""
            yield api.ListEffectsResponse(effects=page)

    async def GetEffect(self, request: api.GetEffectRequest, context: Context) -> api.GetEffectResponse:
        return api.GetEffectResponse(effect=store.get(self._db.read, request.effect_id))

    async def ResolveEffect(self, request: api.ResolveEffectRequest, context: Context) -> api.ResolveEffectResponse:
        effect = await self._db.write(store.resolve, request.request_id, request.effect_id, applied=request.applied)
        return api.ResolveEffectResponse(effect=effect)

    async def RetryEffect(self, request: api.RetryEffectRequest, context: Context) -> api.RetryEffectResponse:
        return api.RetryEffectResponse(effect=await self._retry(request))


class ApprovalService(ApprovalServiceServicer):
    def __init__(self, db: Database) -> None:
        self._db = db

    async def ListApprovals(
        self, request: api.ListApprovalsRequest, context: Context
    ) -> AsyncIterator[api.ListApprovalsResponse]:
        session = request.session and sessions.get_session(self._db.read, request.session).name
        for page in approvals.pages(self._db.read, session=session, pending=not request.all):
            yield api.ListApprovalsResponse(approvals=page)

    async def AnswerApproval(self, request: api.AnswerApprovalRequest, context: Context) -> api.AnswerApprovalResponse:
        approval = await self._db.write(
            approvals.answer, request.request_id, request.approval_id, allow=request.allow, always=request.always
        )
        return api.AnswerApprovalResponse(approval=approval)
