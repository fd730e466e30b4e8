"""One turn's log entries, told as events."""

import contextvars
import threading
from collections.abc import Callable
from contextlib import suppress

from supervisor_gateway.stdio import shapes
from supervisor_gateway.stdio.wire import Json, Wire
from supervisor_proto.runtime.client import Client, Turn
from supervisor_proto.runtime.errors import SupervisorError
from supervisor_proto.runtime.words import word
from supervisor_proto.v1.common_pb2 import ROLE_USER
from supervisor_proto.v1.records_pb2 import (
    APPROVAL_STATUS_PENDING,
    ATTEMPT_STATUS_OUTCOME_UNKNOWN,
    Approval,
    ApprovalStatus,
    Attempt,
    Delegation,
    LogEntry,
)

_OPEN_STATUSES = {"planned", "awaiting_approval", "dispatched", "pending", "in_progress", ""}


class Relay:
    def __init__(self, client: Client, wire: Wire, turn: Turn, on_child: Callable[[Delegation], None]) -> None:
        self._client, self._wire, self._turn, self._on_child = client, wire, turn, on_child
        self._session = turn.attempt.session
        self._tools: dict[str, Json] = {}
        self._questions: dict[str, Approval] = {}
        self._latest = turn.attempt
        self._ended = threading.Event()
        # The approval that the front end was last asked about.
        self.asked = ""

    @property
    def has_ended(self) -> bool:
        return self._ended.is_set()

    def start(self, after: "Relay | None") -> None:
        """Return once the kernel has accepted the turn, or raise its refusal. Events follow those of `after`."""
        self._latest = next(iter(self._turn)).attempt
        threading.Thread(target=contextvars.copy_context().run, args=[self._run, after], daemon=True).start()

    def interrupt(self) -> Attempt:
        return self._turn.interrupt()

    def wait(self) -> None:
        self._ended.wait()

    def _run(self, after: "Relay | None") -> None:
        try:
            if after:
                after.wait()
            with suppress(ConnectionError):
                self._emit("message.start", {"attempt_id": self._turn.attempt_id})
                self._emit("message.complete", self._follow())
        finally:
            self._turn.cancel()
            self._ended.set()

    def _follow(self) -> Json:
        try:
            for entry in self._turn:
                self._tell(entry)
            self._emit("session.info", shapes.session_info(self._client.get_session(self._session)))
        except SupervisorError as error:
            if not self._latest.ended_ms:
                self._latest.status = ATTEMPT_STATUS_OUTCOME_UNKNOWN
                self._latest.error = f"The bridge lost sight of the turn. {error}"
        unknown = [tool for tool in self._tools.values() if tool["status"] in ("outcome_unknown", "dispatched")]
        return shapes.attempt_json(self._latest) | {"unknown_effects": unknown}

    def _tell(self, entry: LogEntry) -> None:
        match entry.WhichOneof("entry"):
            case "text":
                self._emit("message.delta", {"text": entry.text})
            case "reasoning":
                self._emit("reasoning.delta", {"text": entry.reasoning})
            case "effect":
                self._tool(shapes.effect_json(entry.effect))
            case "claim":
                self._tool(shapes.claim_json(entry.claim))
            case "approval":
                self._approval(entry.approval)
            case "delegation":
                self._on_child(entry.delegation)
            case "notice":
                self._emit("status.update", {"kind": "notice", "text": entry.notice})
            case "input" if entry.input.role != ROLE_USER:
                self._emit("status.update", {"kind": "supervisor", "text": entry.input.text})
            case "attempt":
                self._latest = entry.attempt

    def _tool(self, tool: Json) -> None:
        before = self._tools.get(tool["tool_id"])
        self._tools[tool["tool_id"]] = tool
        if not before:
            self._emit("tool.start", {key: tool[key] for key in ("tool_id", "name", "args_text", "source")})
        if tool["status"] not in _OPEN_STATUSES and (not before or before["status"] != tool["status"]):
            self._emit("tool.complete", tool)

    def _approval(self, approval: Approval) -> None:
        """One question at a time, since an answer need not say which it is for."""
        if approval.status == APPROVAL_STATUS_PENDING:
            self._questions[approval.approval_id] = approval
        elif self._questions.pop(approval.approval_id, None) and approval.approval_id == self.asked:
            status = word(ApprovalStatus, approval.status)
            self._emit("approval.complete", {"approval_id": self.asked, "status": status, "by": approval.answered_by})
        if self._questions and self.asked not in self._questions:
            self.asked, question = next(iter(self._questions.items()))
            self._emit("approval.request", shapes.question_json(question))

    def _emit(self, kind: str, payload: Json) -> None:
        self._wire.emit(kind, self._session, payload)
