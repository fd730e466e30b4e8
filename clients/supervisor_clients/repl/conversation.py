"""The REPL's session, and what is going on in it. Only the screen's thread changes anything here."""

import uuid
from contextlib import suppress
from functools import partial

from supervisor_clients.display.output import colour_of
from supervisor_clients.repl.screen_queue import ScreenQueue
from supervisor_clients.repl.scrollback import Scrollback
from supervisor_clients.settings.engine_flags import EngineChoice
from supervisor_proto.runtime.client import Client, Turn
from supervisor_proto.runtime.errors import Busy, SupervisorError
from supervisor_proto.runtime.rpc import tracing
from supervisor_proto.runtime.words import word
from supervisor_proto.v1.common_pb2 import Authority
from supervisor_proto.v1.records_pb2 import (
    APPROVAL_STATUS_PENDING,
    ATTEMPT_STATUS_COMPLETED,
    EFFECT_STATUS_OUTCOME_UNKNOWN,
    Approval,
    AttemptStatus,
    Delegation,
    LogEntry,
    Session,
)
from supervisor_proto.v1.sessions_pb2 import DeleteSessionRequest


class Conversation:
    def __init__(self, client: Client, choice: EngineChoice, scrollback: Scrollback, screen_queue: ScreenQueue) -> None:
        self._client, self._choice, self._scrollback, self._screen_queue = client, choice, scrollback, screen_queue
        self.session = Session()
        self.turn: Turn | None = None
        self.is_stopping = False
        self.questions: dict[str, Approval] = {}
        # Messages written during a turn. Each is sent if the turn before it completes, and is otherwise handed back.
        self.queued: list[str] = []
        self.unsent: list[str] = []
        self.children: dict[str, Delegation] = {}
        self.unknown_effects = 0
        self._watched: set[str] = set()
        self._made_up_name = ""

    def open(self, name: str | None) -> None:
        """Resume or create a session. With no name it is a new one."""
        if self.turn:
            raise Busy("A turn is running. Wait for it, or interrupt it with Ctrl-C.")
        made_up = "" if name else f"repl-{uuid.uuid4().hex[:8]}"
        session = self._client.open_session(
            name or made_up, self._choice.settings, defaults=self._choice.defaults, background_delegation=True
        )
        if session.name != self.session.name:
            self.discard_if_unused()
        self.session, self._made_up_name, self.children, self.unknown_effects = session, made_up, {}, 0
        authority = word(Authority, session.manifest.authority)
        self._scrollback.line(f"Session {session.name} in {session.manifest.root}, authority {authority}.", dim=True)
        self._scrollback.recap(self._client.list_messages(session.name))
        if session.last_status and session.last_status != ATTEMPT_STATUS_COMPLETED:
            status = word(AttemptStatus, session.last_status)
            self._scrollback.line(f"The last turn is not shown: {status}. See /session log.", fg=colour_of(status))
        self.refresh()

    def discard_if_unused(self) -> bool:
        """A session that nobody named or spoke in would only clutter the list."""
        with suppress(SupervisorError):
            if self._made_up_name and not self._client.get_session(self._made_up_name).generation:
                self._client.sessions.DeleteSession(DeleteSessionRequest(name=self._made_up_name))
                return True
        return False

    def refresh(self) -> None:
        self._screen_queue.in_thread(partial(self._read_record, self.session.name))

    def send(self, text: str, *, is_on_screen: bool = False) -> None:
        if self.turn:
            self.queued.append(text)
            return
        worker, options = self._choice.settings.worker, self._choice.options
        self.turn = self._client.run_turn(self.session.name, text, worker=worker, options=options)
        if not is_on_screen:
            self._scrollback.prompt(text)
        self._screen_queue.in_thread(partial(self._read_turn, self.turn))

    def answer(self, approval_id: str, allow: bool) -> None:
        self._screen_queue.in_thread(partial(self._client.answer_approval, approval_id, allow=allow))

    def allow_always(self, approval_id: str) -> None:
        self._screen_queue.in_thread(partial(self._client.answer_approval, approval_id, allow=True, always=True))

    def interrupt(self) -> None:
        """The first call waits for the turn to end. A second hangs up on it, which interrupts it too."""
        if self.turn and self.is_stopping:
            self.turn.cancel()
        elif self.turn:
            self.is_stopping = True
            self._screen_queue.in_thread(self.turn.stop)

    # These three run in threads of their own.

    def _read_turn(self, turn: Turn) -> None:
        try:
            with tracing.span("agent-supervisor repl"):
                for entry in turn:
                    self._screen_queue.post(partial(self._take, entry))
                    if entry.WhichOneof("entry") in ("attempt", "usage"):
                        self._read_record(turn.attempt.session)
        finally:
            turn.cancel()
            self._screen_queue.post(partial(self._end_turn, turn))

    def _read_record(self, name: str) -> None:
        session, children = self._client.get_session(name), self._client.list_delegations(session=name)
        pending = self._client.list_effects(session=name, pending=True)
        unknown = sum(effect.status == EFFECT_STATUS_OUTCOME_UNKNOWN for effect in pending)
        self._screen_queue.post(partial(self._take_record, session, children, unknown))

    def _await_child(self, child: Delegation) -> None:
        self._screen_queue.post(partial(self._end_child, self._client.wait_for_delegation(child)))

    def _take(self, entry: LogEntry) -> None:
        match entry.WhichOneof("entry"):
            case "approval":
                self._take_approval(entry)
            case "delegation":
                self._take_child(entry.delegation)
            case _:
                self._scrollback.tell(entry)

    def _take_approval(self, entry: LogEntry) -> None:
        """Questions are shown one at a time, so the one above the prompt is the one being answered."""
        shown = next(iter(self.questions), "")
        if entry.approval.status == APPROVAL_STATUS_PENDING:
            self.questions[entry.approval.approval_id] = entry.approval
        else:
            self.questions.pop(entry.approval.approval_id, None)
            self._scrollback.tell(entry)
        if self.questions and shown not in self.questions:
            self._scrollback.question(next(iter(self.questions.values())))

    def _take_record(self, session: Session, children: list[Delegation], unknown_effects: int) -> None:
        if session.name != self.session.name:
            return
        if unknown_effects > self.unknown_effects:
            self._scrollback.aside("Something may have run, and gave no receipt. See /effect pending.", fg="yellow")
        self.session, self.unknown_effects = session, unknown_effects
        for child in children:
            self._take_child(child)

    def _take_child(self, child: Delegation) -> None:
        known = self.children.get(child.delegation_id, child)
        # Several threads read these, so a record can arrive after a newer one.
        is_stale = known.ended_ms and not child.ended_ms
        if child.background and child.parent_session == self.session.name and not is_stale:
            self.children[child.delegation_id] = child
            if not child.ended_ms and child.delegation_id not in self._watched:
                self._watched.add(child.delegation_id)
                self._screen_queue.in_thread(partial(self._await_child, child))

    def _end_child(self, child: Delegation) -> None:
        self._scrollback.child_ended(child)
        self._take_child(child)

    def _end_turn(self, turn: Turn) -> None:
        self._scrollback.end_line()
        if not turn.attempt.ended_ms and self.is_stopping:
            self._scrollback.line("interrupted", fg="yellow", bold=True)
        elif not turn.attempt.ended_ms and turn.attempt.status:
            self._scrollback.line("Lost sight of the turn, so its outcome is unknown.", fg="yellow", bold=True)
        goes_on = turn.attempt.status == ATTEMPT_STATUS_COMPLETED and not self.is_stopping
        self.turn, self.is_stopping, self.questions = None, False, {}
        if not goes_on:
            self.unsent, self.queued = self.queued, []
        elif self.queued:
            self.send(self.queued.pop(0))
