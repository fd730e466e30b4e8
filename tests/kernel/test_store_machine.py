"""Guarantees 1 to 5 under any order of calls, crashes and clock jumps, against the real store.

The machine keeps its own account of what must be on disk. It is as careless as a stale engine or a retrying client
would be: it goes on writing for attempts that have ended, and leaves the refusing to the store.
"""

import itertools
import json
import tempfile
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from supervisor_kernel.attempts import lifecycle
from supervisor_kernel.db import schema
from supervisor_kernel.db.transaction import Reader, Tx
from supervisor_kernel.delegation import store as delegations
from supervisor_kernel.effects import approvals
from supervisor_kernel.effects import rules as effect_rules
from supervisor_kernel.effects import store as effects
from supervisor_kernel.effects.rules import Decision, Verdict
from supervisor_kernel.sessions import rules, store
from supervisor_proto.runtime.errors import Busy, Fenced, WrongStatus
from supervisor_proto.v1 import common_pb2 as common
from supervisor_proto.v1.git_pb2 import GitBaseline, GitEvidence
from supervisor_proto.v1.records_pb2 import ATTEMPT_STATUS_COMPLETED, Attempt, Effect, Session
from supervisor_proto.v1.tool_host_pb2 import ToolResult

PARENT = "parent"
LEASE_MS = 1000
APPROVAL_MS = 1500
# Counted from the newest, so that most steps land on something that is still open.
recent = st.sampled_from([1, 1, 1, 1, 2, 3])
reached = Counter()


@dataclass
class Turn:
    id: str
    session: str
    expires_ms: int
    running: bool = True
    stopped: bool = False
    completed: bool = False
    input: list = field(default_factory=list)
    # Its commands that were handed to the tool host, and those of them with no receipt yet.
    ran: list = field(default_factory=list)
    in_flight: set = field(default_factory=set)


def pick(items, back):
    return items[-min(back, len(items))]


class StoreMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.open()
        self.now, self.ids = 1, (f"id-{number:08}" for number in itertools.count())
        self.turns, self.questions, self.children, self.dispatches = [], [], [], []
        self.allowed, self.untold, self.conversation = set(), [], []
        self.write(store.create_session, Session(name=PARENT))

    def open(self):
        self.db = schema.open_writer(Path(self.folder.name, "state.db"))
        self.read = Reader(self.db)

    def teardown(self):
        self.db.close()
        self.folder.cleanup()

    def write(self, change, *args, **kwargs):
        with self.db:
            return change(Tx(self.db, self.now, self.now, self.now), *args, **kwargs)

    def write_for(self, turn, change, *args, starts_work=False):
        """Fenced: it must be refused exactly when the turn has lost its right, and then change nothing."""
        if turn.running and self.now < turn.expires_ms and not (starts_work and turn.stopped):
            return self.write(change, *args)
        before = self.read.value("SELECT max(cursor) FROM log_entries")
        with pytest.raises(Fenced):
            self.write(change, *args)
        assert self.read.value("SELECT max(cursor) FROM log_entries") == before
        reached["fenced"] += 1
        return None

    def accept(self, turn):
        options = common.TurnOptions(lease_ms=LEASE_MS, approval_timeout_ms=APPROVAL_MS)
        attempt = Attempt(attempt_id=turn.id, session=turn.session, options=options)
        return self.write(lifecycle.accept_turn, attempt, f"prompt of {turn.id}", GitBaseline())

    def draft(self, turn, kind=common.TOOL_KIND_COMMAND):
        effect_id = next(self.ids)
        arguments = json.dumps({"goal": effect_id})
        return Effect(effect_id=effect_id, attempt_id=turn.id, tool="tool", kind=kind, arguments=arguments)

    def hand_to_tool_host(self, turn, effect):
        # Journal first: seen through a connection of its own, as the next kernel would see it.
        other = schema.open_reader(Path(self.folder.name, "state.db"))
        assert effects.get(Reader(other), effect.effect_id).status == effect_rules.DISPATCHED
        other.close()
        self.dispatches.append((turn, effect.effect_id))
        turn.ran.append(effect.effect_id)
        turn.in_flight.add(effect.effect_id)

    def finish(self, turn, ending):
        attempt = self.write(lifecycle.finish, turn.id, ending, GitEvidence(), {})
        if not turn.running:
            return
        in_time = self.now < turn.expires_ms
        turn.completed = ending.status == ATTEMPT_STATUS_COMPLETED and in_time and not (turn.stopped or turn.in_flight)
        turn.running = False
        assert (attempt.status == ATTEMPT_STATUS_COMPLETED) == turn.completed
        for effect_id in turn.in_flight:
            assert effects.get(self.read, effect_id).status == effect_rules.OUTCOME_UNKNOWN
            reached["unknown"] += 1
        if turn.session == PARENT and turn.completed:
            self.conversation += [message.text for message in ending.messages]
            self.untold = []
        elif turn.session == PARENT:
            self.untold += turn.ran

    @rule()
    def send_prompt(self):
        turn = Turn(next(self.ids), PARENT, self.now + LEASE_MS)
        if any(each.running and each.session == PARENT for each in self.turns):
            with pytest.raises(Busy):
                self.accept(turn)
            return
        turn.input = self.accept(turn).input
        self.turns.append(turn)
        told = " ".join(message.text for message in turn.input)
        assert all(effect_id in told for effect_id in self.untold)
        reached["told"] += bool(self.untold)
        for child in self.children:
            if delegations.get(self.read, child.delegation_id).ended_ms:
                assert self.deliveries(child) == 1
                reached["delivered"] += 1

    @precondition(lambda self: self.turns)
    @rule(back=recent)
    def send_prompt_again(self, back):
        assert self.accept(pick(self.turns, back)) is None

    @precondition(lambda self: self.turns)
    @rule(back=recent)
    def run_command(self, back):
        turn = pick(self.turns, back)
        if effect := self.write_for(turn, effects.journal, self.draft(turn), effect_rules.DISPATCHED, starts_work=True):
            self.hand_to_tool_host(turn, effect)

    @precondition(lambda self: self.turns)
    @rule(back=recent, sees_it_through=st.booleans())
    def ask(self, back, sees_it_through):
        turn = pick(self.turns, back)
        asking = (self.draft(turn), "ls", Decision(Verdict.ASK))
        if approval := self.write_for(turn, approvals.ask_about_effect, *asking, starts_work=True):
            self.questions.append((turn, approval))
            # By chance alone, few turns last long enough to be asked, answered and dispatched.
            if sees_it_through:
                self.answer_or_time_out(back=1, allow=True)
                self.dispatch_whatever_the_answer(back=1)

    @precondition(lambda self: self.questions)
    @rule(back=recent, allow=st.sampled_from([True, True, False, None]))
    def answer_or_time_out(self, back, allow):
        turn, approval = pick(self.questions, back)
        was_open = approvals.get(self.read, approval.approval_id).status == approvals.PENDING
        if allow is None:
            self.write(approvals.time_out, approval.approval_id)
            return
        with suppress(WrongStatus, Fenced):
            self.write(approvals.answer, next(self.ids), approval.approval_id, allow=allow)
            assert was_open and turn.running and not turn.stopped and self.now < approval.expires_ms
            if allow:
                self.allowed.add(approval.effect_id)

    @precondition(lambda self: self.questions)
    @rule(back=recent)
    def dispatch_whatever_the_answer(self, back):
        turn, approval = pick(self.questions, back)
        with suppress(WrongStatus):
            if effect := self.write_for(turn, effects.dispatch, approval.effect_id, starts_work=True):
                assert effect.effect_id in self.allowed
                self.hand_to_tool_host(turn, effect)
                reached["approved"] += 1

    @precondition(lambda self: self.dispatches)
    @rule(back=recent, ok=st.booleans())
    def receipt(self, back, ok):
        turn, effect_id = pick(self.dispatches, back)
        with suppress(WrongStatus):
            if self.write_for(turn, effects.record_receipt, ToolResult(effect_id=effect_id, ok=ok)):
                turn.in_flight.remove(effect_id)

    @precondition(lambda self: self.dispatches)
    @rule(back=recent)
    def replay(self, back):
        with pytest.raises((WrongStatus, Fenced)):
            self.write(effects.dispatch, pick(self.dispatches, back)[1])

    @precondition(lambda self: self.turns)
    @rule(back=recent, claimed=st.booleans())
    def delegate(self, back, claimed):
        turn = pick([each for each in self.turns if each.session == PARENT], back)
        draft = self.draft(turn, common.TOOL_KIND_DELEGATE_IN_BACKGROUND)
        if child := self.write_for(turn, delegations.create, draft, starts_work=True):
            self.children.append(child)
            if claimed:
                self.turns.append(Turn(next(self.ids), child.child_session, self.now + LEASE_MS))
                self.accept(self.turns[-1])

    @precondition(lambda self: self.children)
    @rule(back=recent)
    def cancel_child(self, back):
        child = pick(self.children, back)
        with suppress(WrongStatus):
            self.write(delegations.cancel, child.delegation_id, "No longer wanted.")
            for turn in self.turns:
                turn.stopped |= turn.session == child.child_session

    @precondition(lambda self: self.children)
    @rule(back=recent)
    def run_child_again(self, back):
        child = pick(self.children, back)
        if delegations.get(self.read, child.delegation_id).child_attempt_id:
            with pytest.raises((Busy, WrongStatus)):
                self.accept(Turn(next(self.ids), child.child_session, 0))

    @precondition(lambda self: self.turns)
    @rule(back=recent, elapsed_ms=st.sampled_from([1, 600, 999, 1000]))
    def heartbeat_after_a_while(self, back, elapsed_ms):
        turn = pick(self.turns, back)
        self.now += elapsed_ms
        self.write_for(turn, store.renew_lease, turn.id)
        if turn.running and self.now < turn.expires_ms:
            turn.expires_ms = self.now + LEASE_MS

    @precondition(lambda self: self.turns)
    @rule(back=recent)
    def interrupt(self, back):
        turn = pick(self.turns, back)
        self.write(lifecycle.stop, turn.id, "Interrupted.")
        turn.stopped = True

    @precondition(lambda self: self.turns)
    @rule(back=recent)
    def engine_reports_success(self, back):
        turn = pick(self.turns, back)
        answer = common.Message(role=common.ROLE_ASSISTANT, text=f"answer of {turn.id}")
        self.finish(turn, rules.Ending(ATTEMPT_STATUS_COMPLETED, messages=[*turn.input, answer]))

    @precondition(lambda self: self.dispatches or self.children)
    @rule()
    def crash_and_recover(self):
        self.db.execute("BEGIN; DELETE FROM effects")  # A transaction that the crash cuts short.
        self.db.close(force=True)
        self.open()
        self.write(delegations.fail_all_queued, "The kernel died.")
        running = [turn for turn in self.turns if turn.running]
        assert {each.attempt_id for each in store.running_attempts(self.read)} == {turn.id for turn in running}
        for turn in running:
            self.finish(turn, rules.lost("The kernel died."))
        assert not list(approvals.pages(self.read, pending=True))

    def texts(self):
        return [message.text for page in store.message_pages(self.read, PARENT) for message in page]

    def deliveries(self, child):
        return sum(f"task {child.delegation_id[:8]}" in text for text in self.texts())

    @invariant()
    def never_twice(self):
        sql = "SELECT subject FROM events WHERE kind = 'effect' AND to_status = 'dispatched'"
        dispatched = Counter(subject for (subject,) in self.read.rows(sql))
        assert all(dispatched[effect_id] == 1 for _, effect_id in self.dispatches)
        assert len({effect_id for _, effect_id in self.dispatches}) == len(self.dispatches)

    @invariant()
    def whole_turns(self):
        assert [text for text in self.texts() if "Delegated task" not in text] == self.conversation

    @invariant()
    def delivered_once(self):
        for child in self.children:
            assert self.deliveries(child) == bool(delegations.get(self.read, child.delegation_id).delivered_to)


def test_the_store_holds_guarantees_1_to_5():
    reached.clear()
    StoreMachine.TestCase.settings = settings(max_examples=80, stateful_step_count=50)
    StoreMachine.TestCase().runTest()
    # A run that never came near a guarantee would prove nothing about it.
    assert set(+reached) == {"fenced", "unknown", "told", "delivered", "approved"}, reached
