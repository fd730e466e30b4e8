from collections.abc import AsyncIterator

from supervisor_kernel.db.database import Database
from supervisor_kernel.delegation import store
from supervisor_kernel.sessions import store as sessions
from supervisor_proto.runtime.server.serving import Context
from supervisor_proto.v1 import delegation_pb2 as api
from supervisor_proto.v1.delegation_pb2_grpc import DelegationServiceServicer


class DelegationService(DelegationServiceServicer):
    def __init__(self, db: Database) -> None:
        self._db = db

    async def ListDelegations(
        self, request: api.ListDelegationsRequest, context: Context
    ) -> AsyncIterator[api.ListDelegationsResponse]:
        session = request.session and sessions.get_session(self._db.read, request.session).name
        for page in store.pages(self._db.read, session):
            yield api.ListDelegationsResponse(delegations=page)

    async def GetDelegation(self, request: api.GetDelegationRequest, context: Context) -> api.GetDelegationResponse:
        return api.GetDelegationResponse(delegation=store.get(self._db.read, request.delegation_id))

    async def CancelDelegation(
        self, request: api.CancelDelegationRequest, context: Context
    ) -> api.CancelDelegationResponse:
        delegation = await self._db.write(store.cancel, request.delegation_id, "The user cancelled it.")
        return api.CancelDelegationResponse(delegation=delegation)
