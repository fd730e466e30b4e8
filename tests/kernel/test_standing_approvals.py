"""What a person's "always" covers, for an external agent that asks several things at once."""

import pytest

from supervisor_kernel.attempts import lifecycle
from supervisor_kernel.db import schema
from supervisor_kernel.db.transaction import Tx
from supervisor_kernel.effects import approvals
from supervisor_kernel.effects.rules import COMMAND, Decision, Verdict
from supervisor_kernel.sessions import store
from supervisor_proto.runtime.errors import InvalidArgument
from supervisor_proto.v1.common_pb2 import TurnOptions
from supervisor_proto.v1.engine_pb2 import PermissionRequest
from supervisor_proto.v1.git_pb2 import GitBaseline
from supervisor_proto.v1.records_pb2 import Attempt, Session


@pytest.fixture
def tx(tmp_path):
    connection = schema.open_writer(tmp_path / "state.db")
    tx = Tx(connection, 1, 1, 1)
    store.create_session(tx, Session(name="s"))
    options = TurnOptions(lease_ms=1000, approval_timeout_ms=1000)
    lifecycle.accept_turn(tx, Attempt(attempt_id="attempt-1", session="s", options=options), "go", GitBaseline())
    yield tx
    connection.close()


def ask(tx, **request):
    return approvals.ask_for_agent(tx, "attempt-1", PermissionRequest(**request), Decision(Verdict.ASK)).approval_id


def test_always_answers_the_same_command_that_is_waiting_but_not_in_another_folder(tx):
    make = {"tool": "Bash", "kind": COMMAND, "summary": "make clean"}
    first, same, elsewhere = ask(tx, **make), ask(tx, **make), ask(tx, **make, directory="/other")

    approvals.answer(tx, "request-1", first, allow=True, always=True)

    assert (approvals.get(tx, same).status, approvals.get(tx, same).covered_by) == (approvals.ALLOWED, first)
    assert approvals.get(tx, elsewhere).status == approvals.PENDING


def test_a_request_of_no_known_kind_can_only_be_allowed_once(tx):
    outside = ask(tx, tool="Write", summary="/etc/hosts")

    with pytest.raises(InvalidArgument, match="Allow this one once"):
        approvals.answer(tx, "request-1", outside, allow=True, always=True)

    assert approvals.get(tx, outside).status == approvals.PENDING
