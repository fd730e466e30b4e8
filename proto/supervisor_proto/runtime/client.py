"""The Python client of the kernel. Our own commands use nothing else."""

import os
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast

import grpc

from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import Busy, LimitExceeded, Unavailable, VersionMismatch
from supervisor_proto.runtime.records import board
from supervisor_proto.runtime.rpc import daemon
from supervisor_proto.runtime.rpc.connection import Connection, Feed
from supervisor_proto.runtime.system.environment import own_environment
from supervisor_proto.runtime.system.paths import StatePaths
from supervisor_proto.runtime.text import storable
from supervisor_proto.runtime.turn import Turn
from supervisor_proto.v1 import (
    delegation_pb2,
    delegation_pb2_grpc,
    effects_pb2,
    effects_pb2_grpc,
    events_pb2,
    events_pb2_grpc,
    kernel_pb2,
    kernel_pb2_grpc,
    lanes_pb2,
    lanes_pb2_grpc,
    sessions_pb2,
    sessions_pb2_grpc,
)
from supervisor_proto.v1.common_pb2 import Message, TurnOptions, Worker
from supervisor_proto.v1.records_pb2 import Approval, Attempt, Delegation, Effect, LogEntry, Session
from supervisor_proto.v1.sessions_pb2 import SessionSettings

if TYPE_CHECKING:
    from supervisor_proto.v1 import forges_pb2_grpc, inbox_pb2_grpc, jobs_pb2_grpc, stops_pb2, stops_pb2_grpc

__all__ = ["Client", "Feed", "Turn"]

S = TypeVar("S")


class Client:
    """Talks to the kernel of one state file, starting it when needed. Safe to share between threads.

    The methods cover the common calls. The attributes `sessions`, `effects`, `approvals`, `delegations`, `events`,
    `lanes`, `stops`, `jobs`, `pulls` and `inbox` are the generated stubs. Every call is sent again if the kernel
    restarts, and a refusal raises a subclass of SupervisorError.

    `state` is the state file, found as the commands find it if it is not given. With `start=False`, a missing kernel
    raises Unavailable.
    """

    def __init__(self, state: str | os.PathLike[str] | None = None, *, start: bool = True) -> None:
        self.paths = StatePaths.locate(state)
        module = "supervisor_kernel" if start else None
        self._connection = Connection(self.paths, "kernel", module, self._replace_kernel)
        self.sessions = self.stub(sessions_pb2_grpc.SessionServiceStub)
        self.effects = self.stub(effects_pb2_grpc.EffectServiceStub)
        self.approvals = self.stub(effects_pb2_grpc.ApprovalServiceStub)
        self.delegations = self.stub(delegation_pb2_grpc.DelegationServiceStub)
        self.events = self.stub(events_pb2_grpc.EventServiceStub)
        self.lanes = self.stub(lanes_pb2_grpc.LaneServiceStub)

    # Loaded on first use, since every command pays for what is imported here.

    @cached_property
    def stops(self) -> "stops_pb2_grpc.StopServiceStub":
        from supervisor_proto.v1.stops_pb2_grpc import StopServiceStub

        return self.stub(StopServiceStub)

    @cached_property
    def jobs(self) -> "jobs_pb2_grpc.JobServiceStub":
        from supervisor_proto.v1.jobs_pb2_grpc import JobServiceStub

        return self.stub(JobServiceStub)

    @cached_property
    def pulls(self) -> "forges_pb2_grpc.PullRequestServiceStub":
        from supervisor_proto.v1.forges_pb2_grpc import PullRequestServiceStub

        return self.stub(PullRequestServiceStub)

    @cached_property
    def inbox(self) -> "inbox_pb2_grpc.InboxServiceStub":
        from supervisor_proto.v1.inbox_pb2_grpc import InboxServiceStub

        return self.stub(InboxServiceStub)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends its streams, which interrupts any turn that it is running. The kernel and its jobs go on."""
        self._connection.close()

    def stub(self, stub_class: Callable[[grpc.Channel], S]) -> S:
        """A generated stub on this connection. Its calls raise SupervisorError, and never grpc.RpcError."""
        return stub_class(cast(grpc.Channel, self._connection))

    def start_kernel(self) -> bool:
        """True if none was running."""
        return daemon.ensure_running(self.paths, "kernel", "supervisor_kernel")

    def kernel_status(self) -> kernel_pb2.GetStatusResponse | None:
        """None if no kernel is running. Never starts one."""
        with Client(self.paths.database, start=False) as passive, suppress(Unavailable):
            return passive.stub(kernel_pb2_grpc.KernelServiceStub).GetStatus(kernel_pb2.GetStatusRequest(), timeout=10)
        return None

    def stop_kernel(self, *, only_if_idle: bool = False) -> kernel_pb2.StopResponse | None:
        """Return once the kernel is gone. None if none was running."""
        request = kernel_pb2.StopRequest(only_if_idle=only_if_idle)
        return self._connection.stop_server(
            lambda channel, timeout: kernel_pb2_grpc.KernelServiceStub(channel).Stop(request, timeout=timeout)
        )

    def open_session(
        self,
        name: str | None = None,
        settings: SessionSettings | None = None,
        *,
        defaults: SessionSettings | None = None,
        background_delegation: bool = False,
    ) -> Session:
        """Resume or create a session. With no name it is a new, ephemeral one. The root defaults to this folder."""
        request = sessions_pb2.OpenSessionRequest(
            name=name or f"chat-{uuid.uuid4().hex[:8]}",
            settings=settings,
            defaults=defaults,
            environment=own_environment(),
            ephemeral=not name,
            background_delegation=background_delegation,
        )
        with suppress(FileNotFoundError):
            request.defaults.root = request.defaults.root or storable(os.getcwd())
        return self.sessions.OpenSession(request).session

    def run_turn(
        self, session: str, prompt: str, *, worker: Worker | None = None, options: TurnOptions | None = None
    ) -> Turn:
        """Send a prompt. Iterate over the result, or call its `wait`. A session runs one turn at a time."""
        if len(prompt) > limits.PROMPT_BYTES:
            raise LimitExceeded(f"The prompt is over the limit of {limits.PROMPT_BYTES // limits.MIB} MiB.")
        request = sessions_pb2.RunTurnRequest(
            attempt_id=uuid.uuid4().hex,
            session=session,
            prompt=storable(prompt),
            worker=worker,
            options=options,
            environment=own_environment(),
        )
        return Turn(self, request)

    def get_session(self, name: str) -> Session:
        """Raises NotFound."""
        return self.sessions.GetSession(sessions_pb2.GetSessionRequest(name=name)).session

    def list_sessions(self, *, all: bool = False) -> list[Session]:
        """Latest first. With `all`, also those of jobs, children and single turns."""
        pages = self.sessions.ListSessions(sessions_pb2.ListSessionsRequest(all=all))
        return [session for page in pages for session in page.sessions]

    def list_attempts(self, session: str) -> list[Attempt]:
        """Oldest first, with those that failed or were lost."""
        pages = self.sessions.ListAttempts(sessions_pb2.ListAttemptsRequest(session=session))
        return [attempt for page in pages for attempt in page.attempts]

    def list_messages(self, session: str) -> list[Message]:
        """The conversation, which holds only turns that completed. `read_log` has the rest."""
        pages = self.sessions.ListMessages(sessions_pb2.ListMessagesRequest(session=session))
        return [message for page in pages for message in page.messages]

    def list_effects(self, *, session: str = "", attempt_id: str = "", pending: bool = False) -> list[Effect]:
        """Tool calls, oldest first. With `pending`, only those that were dispatched and have no receipt."""
        request = effects_pb2.ListEffectsRequest(session=session, attempt_id=attempt_id, pending=pending)
        return [effect for page in self.effects.ListEffects(request) for effect in page.effects]

    def list_approvals(self, *, session: str = "", all: bool = False) -> list[Approval]:
        """Those that wait for an answer. With `all`, also those that have had one."""
        pages = self.approvals.ListApprovals(effects_pb2.ListApprovalsRequest(session=session, all=all))
        return [approval for page in pages for approval in page.approvals]

    def answer_approval(self, approval_id: str, *, allow: bool, always: bool = False) -> Approval:
        """With `always`, its like is allowed for the rest of the session too."""
        request = effects_pb2.AnswerApprovalRequest(approval_id=approval_id, allow=allow, always=always)
        return self.approvals.AnswerApproval(request).approval

    def list_delegations(self, *, session: str = "") -> list[Delegation]:
        """The tasks that were handed to children, by this session or by any."""
        pages = self.delegations.ListDelegations(delegation_pb2.ListDelegationsRequest(session=session))
        return [delegation for page in pages for delegation in page.delegations]

    def wait_for_delegation(self, delegation: Delegation) -> Delegation:
        """The delegation once it has ended."""
        request = delegation_pb2.GetDelegationRequest(delegation_id=delegation.delegation_id)
        # The first event is an old one. It prompts a look after the feed has begun, so no end can slip between.
        events = self.read_events(task=delegation.parent_session, last=1, follow=True)
        try:
            for number, event in enumerate(events):
                if number == 0 or event.subject == delegation.delegation_id:
                    delegation = self.delegations.GetDelegation(request).delegation
                if delegation.ended_ms:
                    break
        finally:
            events.cancel()
        return delegation

    def read_log(self, session: str, *, after_cursor: int = 0, follow: bool = False) -> Feed[LogEntry]:
        """All that was said and done in a session. With `follow` it waits for more, until it is cancelled."""
        request = sessions_pb2.ReadLogRequest(session=session, after_cursor=after_cursor, follow=follow)

        def advance(entry: LogEntry) -> None:
            request.after_cursor = entry.cursor

        return Feed(self.sessions.ReadLog(request), lambda response: response.entries, advance)

    def read_events(
        self, *, task: str = "", lane: str = "", after_seq: int = 0, last: int = 0, follow: bool = False
    ) -> Feed[events_pb2.Event]:
        """Changes of state, oldest first: those after `after_seq`, or the `last` few. `follow` waits for more."""
        request = events_pb2.ReadEventsRequest(task=task, lane=lane, after_seq=after_seq, last=last, follow=follow)

        def advance(event: events_pb2.Event) -> None:
            request.after_seq, request.last = event.seq, 0

        return Feed(self.events.ReadEvents(request), lambda response: response.events, advance)

    def board(self, task: str = "", **options: Any) -> lanes_pb2.GetBoardResponse:
        """`options` are fields of GetBoardRequest. Budgets and retention default to what this environment sets."""
        options = {"budgets": board.configured_budgets(), "retention": board.configured_retention()} | options
        return self.lanes.GetBoard(lanes_pb2.GetBoardRequest(task=task, **options))

    def wait(self, request: lanes_pb2.WaitRequest) -> Feed[lanes_pb2.Advice]:
        """Yields one piece of advice, unless it is cancelled first."""

        def advice_in(response: lanes_pb2.WaitResponse) -> list[lanes_pb2.Advice]:
            return [response.advice] if response.HasField("advice") else []

        return Feed(self.lanes.Wait(request), advice_in, lambda _: None)

    def report_stop(self, request: "stops_pb2.ReportStopRequest") -> "Feed[stops_pb2.ReportStopResponse]":
        """Have an agent's stop judged. The last response has the verdict, unless judging is off for the session."""
        request.request_id = request.request_id or uuid.uuid4().hex
        return Feed(self.stops.ReportStop(request), lambda response: [response], lambda _: None)

    def withdraw_nudge(self, verdict_id: str) -> "stops_pb2.Verdict":
        """Say that the nudge of this verdict was not delivered."""
        from supervisor_proto.v1.stops_pb2 import WithdrawNudgeRequest

        return self.stops.WithdrawNudge(WithdrawNudgeRequest(verdict_id=verdict_id)).verdict

    def _replace_kernel(self, mismatch: VersionMismatch) -> None:
        try:
            self.stop_kernel(only_if_idle=True)
        except Busy:
            kernel = self.kernel_status()
            work = f" ({', '.join(sorted(kernel.busy))})" if kernel and kernel.busy else ""
            raise VersionMismatch(
                f"{mismatch} It has work running{work}: wait for that to end, or run `agent-supervisor kernel stop`. "
                "That interrupts turns and jobs, and leaves the workers of lanes running."
            ) from None
