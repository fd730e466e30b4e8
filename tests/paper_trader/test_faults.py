"""What the broker holds is read from its own file, whatever the trader believes."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from supervisor_proto.runtime.errors import WrongStatus
from tests.support.world import is_running


def test_a_death_after_the_broker_accepts_is_reconciled_by_a_fresh_process(desk):
    order = desk.json("dispatch", desk.approved(), "--inject", "crash-after-accept", exit_code=4)

    assert (order["status"], order["broker"]["orders"]) == ("dispatched", 1)
    assert not is_running(order["history"][-1]["pid"])
    assert "never sent again" in desk.refusal("dispatch", order["order_id"])
    settled = desk.json("reconcile", order["order_id"])
    assert (settled["status"], settled["broker"]["receipt"]["filled_quantity"]) == ("committed", 10)
    assert desk.submissions() == [1]


def test_a_lost_response_stays_unknown_and_is_never_sent_again(desk):
    order_id = desk.approved()
    desk.json("dispatch", order_id, "--inject", "lost-response", exit_code=4)

    for _ in range(2):
        assert desk.json("reconcile", order_id, exit_code=4)["status"] == "outcome_unknown"
    assert "never sent again" in desk.refusal("dispatch", order_id)
    assert desk.submissions() == [1]


def test_racing_answers_and_dispatches_send_each_allowed_order_once(desk):
    orders = [desk.propose(quantity=1)["order_id"] for _ in range(4)]

    def act(step):
        order_id, verb = step
        with suppress(WrongStatus):
            if verb != "dispatch":
                desk.trader.decide(order_id, allow=verb == "approve")
            if verb != "deny":
                desk.trader.dispatch(order_id)

    verbs = [["approve", "deny", "dispatch"], ["deny", "dispatch", "approve"]]
    steps = [(order_id, verb) for number, order_id in enumerate(orders) for verb in verbs[number % 2] * 4]
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(act, steps))

    ended = desk.json("list")
    assert all(order["status"] == ("committed" if order["decision"]["allowed"] else "denied") for order in ended)
    assert desk.submissions() == [1] * sum(order["decision"]["allowed"] for order in ended)


@pytest.mark.parametrize(
    ("point", "status", "held"),
    [
        ("before_propose", "committed", 1),
        ("after_propose", "committed", 1),
        ("before_decide", "committed", 1),
        ("after_decide", "committed", 1),
        ("before_dispatch", "committed", 1),
        ("after_dispatch", "outcome_unknown", 0),
        ("before_broker", "outcome_unknown", 0),
        ("after_broker", "committed", 1),
        ("before_settle", "committed", 1),
        ("after_settle", "committed", 1),
    ],
)
def test_a_kill_at_each_commit_never_gives_the_broker_two_orders(desk, point, status, held):
    # Only this first trader is armed. The client that loses it starts the next, and sends its call again.
    doomed = desk.start("serve", env={"AGENT_SUPERVISOR_CRASH_AT": f"paper_{point}_commit"}, as_json=False)
    desk.wait_until_serving()

    order_id = desk.approved()
    desk.start("dispatch", order_id).finish(None)
    settled = desk.start("reconcile", order_id).finish(None).json

    assert doomed.process.wait() == -9
    assert settled["status"] == status
    assert desk.submissions() == [1] * held
    assert len(list(desk.trader.orders())) == 1
