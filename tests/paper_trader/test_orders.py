import re
from pathlib import Path

import psutil
import pytest

import supervisor_kernel
import supervisor_proto
from tests.support.terminal import Terminal
from tests.support.world import eventually, is_running


def broken_rules(order):
    return [rule["rule"] for rule in order["risk"]["rules"] if not rule["passed"]]


def test_an_order_reaches_the_broker_only_through_risk_and_approval(desk):
    order = desk.propose()
    order_id = order["order_id"]

    assert (order["status"], order["broker"]["orders"]) == ("awaiting_approval", 0)
    assert order["risk"]["notional_cents"] == 500_000
    assert order["effect_id"] not in (order_id, order["claim"]["source_attempt_id"])
    assert "Approve or deny it" in desk.refusal("dispatch", order_id)
    assert desk.json("approve", order_id[:6])["status"] == "approved"
    filled = desk.json("dispatch", order_id)
    assert (filled["status"], filled["broker"]["orders"]) == ("committed", 1)
    assert "it is committed" in desk.refusal("dispatch", order_id)
    assert desk.submissions() == [1]


def test_a_denial_is_final(desk):
    order_id = desk.propose()["order_id"]

    assert desk.json("deny", order_id)["status"] == "denied"

    for verb in ("approve", "dispatch", "reconcile"):
        assert "it is denied" in desk.refusal(verb, order_id)
    assert desk.submissions() == []


def test_a_key_returns_its_order_and_no_other(desk):
    first = desk.propose(idempotency_key="k")

    assert desk.propose(idempotency_key="k", symbol="spy", side="BUY")["order_id"] == first["order_id"]
    assert "different quantity" in desk.refusal("propose", *desk.flags(idempotency_key="k", quantity=11))
    assert len(desk.json("list")) == 1


def test_each_rule_rejects_by_name(desk):
    for changes, rule in [
        ({"symbol": "GME"}, "symbol"),
        ({"quantity": 101, "limit_price_cents": 1}, "quantity"),
        ({"quantity": 51}, "notional"),
        ({"side": "sell"}, "no_shorting"),
    ]:
        order = desk.propose(exit_code=2, **changes)
        assert (order["status"], broken_rules(order)) == ("risk_rejected", [rule])
    assert "risk_rejected" in desk.refusal("approve", order["order_id"])


def test_unsettled_orders_count_toward_the_limits(desk):
    hundred = {"quantity": 100, "limit_price_cents": 100}
    late = desk.propose(**hundred)["order_id"]
    desk.approved(**hundred)
    desk.json("dispatch", desk.approved(**hundred), "--inject", "lost-response", exit_code=4)

    assert broken_rules(desk.propose(exit_code=2, quantity=1)) == ["position"]
    assert broken_rules(desk.propose(exit_code=2, side="sell", quantity=1)) == ["no_shorting"]
    assert "position" in desk.refusal("approve", late)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"quantity": 0}, "quantity"),
        ({"quantity": -5}, "quantity"),
        ({"quantity": 10**30}, "quantity"),
        ({"limit_price_cents": "499.99"}, "limit-price-cents"),
        ({"limit_price_cents": None}, "needs a price"),
        ({"symbol": "S P Y"}, "ticker"),
    ],
)
def test_bad_input_gets_a_plain_error(desk, changes, cause):
    assert cause in desk.refusal("propose", *desk.flags(**changes))


def test_an_unknown_id_is_named(desk):
    assert "no order with the id 'ffff'" in desk.refusal("show", "ffff")


def test_a_kernel_says_whether_the_claim_matches_its_record(desk, warm):
    warm.model.play("Buy.")
    turn = warm.chat()

    def source(**changes):
        return desk.propose(**{"source_attempt_id": turn["attempt_id"], **changes})["source"]

    honest = source(kernel_state=warm.state, agent_name=turn["agent"]["name"], agent_trust="hosted")
    false = source(kernel_state=warm.state, agent_trust="managed")

    assert (honest["name_matches"], honest["tier_matches"]) == (True, True)
    assert (false["name_matches"], false["tier_matches"], false["tier"]) == (False, False, "hosted")
    assert source(kernel_state=warm.state, source_attempt_id="invented")["verdict"] == "not_found"
    assert source()["verdict"] == "claimed"


def test_it_opens_no_internet_socket_and_takes_no_credential(desk, warm):
    # gRPC makes and closes one unbound socket at start, to learn the system's options. So look at what has an address.
    trace = warm.folder / "sockets"
    state = ["--state", str(desk.state)]
    strace = [
        "strace",
        "--follow-forks",
        "--seccomp-bpf",
        "--trace=connect,bind,listen,sendto,sendmsg",
        f"--output={trace}",
    ]
    script = 'id=$(paper-trader "$1" "$2" propose "${@:3}" | awk "NR == 1 {print \\$2}")\n' + "".join(
        f'paper-trader "$1" "$2" {words}\n' for words in ("approve $id", "dispatch $id", "stop")
    )

    done = warm.run(*strace, "bash", "-ec", script, "bash", *state, *desk.flags(), program="/usr/bin/env")

    assert "committed" in done.stdout
    calls = trace.read_text().splitlines()
    assert any("bind(" in call and "AF_UNIX" in call for call in calls)
    assert [call for call in calls if "AF_INET" in call] == []
    assert sum("listen(" in call for call in calls) == 1
    server = psutil.Process(desk.propose()["history"][0]["pid"])
    assert "MODEL_KEY" not in server.environ()


def test_it_leaves_when_idle(desk):
    order = desk.json("propose", *desk.flags(), env={"AGENT_SUPERVISOR_IDLE": "0.5"})

    eventually(lambda: not is_running(order["history"][0]["pid"]), "the trader to leave")

    assert desk.json("show", order["order_id"])["status"] == "awaiting_approval"


def test_no_trading_word_is_in_the_kernel_or_its_contracts():
    folders = [Path(package.__file__).parent for package in (supervisor_kernel, supervisor_proto)]
    texts = [path.read_text() for folder in folders for path in folder.rglob("*") if path.suffix in (".py", ".proto")]

    assert len(texts) > 50
    assert not re.findall(r"(?i)\b(?:trad(?:e|er|ing)|broker|notional|ticker|cents)\b", "".join(texts))


def test_the_tui_takes_an_order_through_a_crash(desk, warm):
    order_id = desk.propose(rationale="trend \x1b]0;owned\x07 宽")["order_id"]
    terminal = Terminal(warm, "--state", desk.state, "tui", order_id, program="paper-trader")

    screen = terminal.wait_for("[q] quit")
    assert all(pane in screen for pane in ("Agent claim", "Risk result", "Broker evidence", "goose (claimed)"))
    terminal.resize(20, 60)
    terminal.wait_for(lambda text: "\n awaiting_approval\n" in text and "\n [l] send, lose response" in text)
    terminal.resize(40, 100)
    for key, shown in [("s", "Cannot dispatch"), ("a", "Dispatch it."), ("c", "Reconcile it."), ("r", "It is filled")]:
        terminal.type(key)
        terminal.wait_for(shown)
    terminal.wait_for("holds 1, was sent 1")
    terminal.type("q")

    assert terminal.exit_code() == 0
    assert b"\x1b]0;owned" not in terminal.raw
