"""Children: awaited by `chat`, and in the background for long-lived clients."""

import signal

import psutil
import pytest

from supervisor_agents.scripted.script import Call, Reply
from supervisor_proto.runtime import limits
from supervisor_proto.v1.common_pb2 import EngineSpec
from supervisor_proto.v1.sessions_pb2 import SessionSettings
from tests.support.world import calling, eventually, tool_results

# Only a child's prompt holds these words.
CHILD = "has delegated this task"


def open_as_a_long_lived_client(world):
    world.run("kernel", "start")
    settings = SessionSettings(root=str(world.root), engine=EngineSpec(base_url=world.model.base_url, model="scripted"))
    world.client.open_session(world.session, settings, background_delegation=True)


def start_background_child(world, *flags):
    open_as_a_long_lived_client(world)
    held = Reply(when=CHILD, text="Found the quince.", hold=True)
    world.model.play(held, calling("delegate_task", goal="Find the fruit."), "Queued.")
    world.chat(*flags)
    world.model.wait_for_requests(3)
    (delegation,) = world.json("delegation", "list", "--session", world.session)
    assert delegation["status"] == "running"
    return delegation["delegation_id"]


def ended(world):
    return eventually(lambda: [each for each in world.client.list_delegations(session=world.session) if each.ended_ms])[
        0
    ]


def test_chat_waits_for_a_child_that_can_only_read(warm):
    tries = [Call(tool="write_file", arguments={"path": "x", "content": "x"}), Call(tool="delegate_task")]
    warm.model.play(Reply(when=CHILD, calls=tries), Reply(when=CHILD, text="Summary. " * 5000))
    warm.model.play(calling("delegate_task", goal="Look around.", context="Mind the quince."), "The child looked.")

    result = warm.chat("--authority", "full", prompt="Parent's own words.")

    child_request = warm.model.requests[1]
    assert {tool["function"]["name"] for tool in child_request.body["tools"]} == {
        "read_file",
        "list_files",
        "search_files",
    }
    assert "Mind the quince." in child_request.text
    assert "own words" not in child_request.text
    (summary,) = tool_results(warm.model.requests[3])
    assert summary.startswith("Summary. ") and "[cut:" in summary and len(summary) <= limits.CHILD_SUMMARY_BYTES
    (delegation,) = warm.json("delegation", "list", "--session", warm.session)
    assert (delegation["status"], delegation["delivered_to"]) == ("completed", result["attempt_id"])
    child = delegation["child_session"]
    assert [each["status"] for each in warm.json("effect", "list", "--session", child)] == ["denied", "denied"]
    assert "takes no turns" in warm.refusal("chat", "--session", child, "go")
    warm.run("session", "delete", warm.session)
    assert "no session" in warm.refusal("session", "show", child)


def test_children_are_bounded_in_number(warm):
    calls = [Call(tool="delegate_task", arguments={"goal": f"Task {n}"}) for n in range(limits.CHILDREN + 1)]
    warm.model.play(
        Reply(when=CHILD, text="Done.", repeat=True), Reply(calls=[Call(tool="delegate_task"), *calls]), "Ok."
    )

    statuses = [effect["status"] for effect in warm.chat()["effects"]]

    assert statuses == ["failed", *["succeeded"] * limits.CHILDREN, "failed"]


def test_interrupting_a_parent_cancels_the_child_that_it_waits_for(warm):
    warm.model.play(calling("delegate_task", goal="Take for ever."), Reply(hold=True))
    chat = warm.start_chat()
    warm.model.wait_for_requests(2)

    chat.signal(signal.SIGINT)

    chat.finish(exit_code=130)
    assert warm.json("delegation", "status", ended(warm).delegation_id)["status"] == "cancelled"
    warm.model.wait_until(lambda: not warm.model.requests[1].is_open)


def test_delivered_once(warm):
    """Even when the turn that the result entered with is lost, along with the kernel."""
    start_background_child(warm)
    warm.model.release()
    ended(warm)
    assert "quince" not in str(warm.messages())

    warm.model.play(Reply(hold=True), "Third.", "Fourth.")
    lost = warm.start_chat()
    warm.model.wait_for_requests(4)
    warm.kill("kernel")
    lost.finish(exit_code=4)
    warm.chat()
    warm.chat()

    assert [request.text.count("Found the quince.") for request in warm.model.requests[3:]] == [1, 1, 1]
    assert ended(warm).delivered_to == lost.json["attempt_id"]


def test_a_cancellation_beats_a_late_success(warm):
    delegation_id = start_background_child(warm)
    engine = psutil.Process(warm.pid_of("engine"))
    engine.suspend()

    assert warm.json("delegation", "cancel", delegation_id[:8])["status"] == "cancelled"
    warm.model.release()
    engine.resume()
    warm.model.play("Noted.")
    warm.chat()

    child = ended(warm).child_session
    eventually(lambda: warm.client.list_attempts(child)[0].ended_ms)
    assert warm.client.list_messages(child) == []
    assert "cancelled" in warm.model.requests[-1].text
    assert "quince" not in warm.model.requests[-1].text


@pytest.mark.parametrize("fault", ["frozen engine", "dead kernel"])
def test_a_child_that_is_lost_is_unknown_and_never_run_again(warm, fault):
    if fault == "frozen engine":
        # A short lease leaves no time for the engine to start and load its libraries.
        warm.model.play("Warm.")
        warm.run("chat", *warm.hosted, "go")
        warm.model.requests.clear()
        delegation_id = start_background_child(warm, "--lease", "5")
        psutil.Process(warm.pid_of("engine")).suspend()
        assert "lease expired" in ended(warm).summary
    else:
        delegation_id = start_background_child(warm)
        warm.kill("kernel")
    assert warm.json("delegation", "status", delegation_id)["status"] == "outcome_unknown"
    warm.model.play("Noted.")
    warm.chat()

    assert "outcome_unknown" in warm.model.requests[-1].text
    assert sum(CHILD in request.text for request in warm.model.requests) == 1
    assert "already outcome_unknown" in warm.refusal("delegation", "cancel", delegation_id)
