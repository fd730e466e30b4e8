"""The `delegation.*` methods, and the event that says when a background child has ended."""

import threading
from contextlib import suppress

from supervisor_gateway.stdio.errors import Code, RpcError
from supervisor_gateway.stdio.params import Params
from supervisor_gateway.stdio.wire import Json, Wire
from supervisor_proto.runtime.client import Client
from supervisor_proto.runtime.errors import InvalidArgument, NotFound, SupervisorError, WrongStatus
from supervisor_proto.runtime.records.json_form import to_json
from supervisor_proto.v1.delegation_pb2 import CancelDelegationRequest, GetDelegationRequest
from supervisor_proto.v1.records_pb2 import Delegation


class Children:
    def __init__(self, client: Client, wire: Wire) -> None:
        self._client, self._wire = client, wire
        self._watched: set[str] = set()

    def list(self, params: Params) -> Json:
        name = params.optional_id("session_id")
        delegations = self._client.list_delegations(session=name and self._client.get_session(name).name)
        return {"delegations": [to_json(each) for each in delegations]}

    def status(self, params: Params) -> Json:
        return to_json(self._find(params))

    def cancel(self, params: Params) -> Json:
        request = CancelDelegationRequest(delegation_id=self._find(params).delegation_id)
        try:
            return to_json(self._client.delegations.CancelDelegation(request).delegation)
        except WrongStatus as too_late:
            raise InvalidArgument(str(too_late)) from None

    def watch(self, delegation: Delegation) -> None:
        if delegation.background and not delegation.ended_ms and delegation.delegation_id not in self._watched:
            self._watched.add(delegation.delegation_id)
            threading.Thread(target=self._report_end, args=[delegation], daemon=True).start()

    def _report_end(self, delegation: Delegation) -> None:
        with suppress(ConnectionError):
            try:
                ended = self._client.wait_for_delegation(delegation)
            except SupervisorError:
                # The kernel cannot be started, or the bridge is leaving. Resuming the session watches again.
                self._watched.discard(delegation.delegation_id)
            else:
                self._wire.emit("delegation.complete", ended.parent_session, to_json(ended))

    def _find(self, params: Params) -> Delegation:
        request = GetDelegationRequest(delegation_id=params.id("delegation_id"))
        try:
            delegation = self._client.delegations.GetDelegation(request).delegation
        except NotFound as error:
            raise RpcError(Code.NO_SUCH_DELEGATION, str(error)) from None
        if (name := params.optional_id("session_id")) not in ("", delegation.parent_session):
            raise RpcError(Code.NO_SUCH_DELEGATION, f"Session {name} has no delegation {request.delegation_id}.")
        return delegation
