"""Starting, finding, replacing and stopping the kernel, and the files that it will not open."""

import shutil
import signal
import sqlite3
import subprocess
import sys
from pathlib import Path

import grpc
import psutil
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase
from grpc_status import rpc_status

import supervisor_proto
from supervisor_agents.scripted.script import Reply
from supervisor_proto.v1.errors_pb2 import ERROR_REASON_NOT_FOUND, ErrorDetail
from supervisor_proto.v1.sessions_pb2 import GetSessionRequest
from supervisor_proto.v1.sessions_pb2_grpc import SessionServiceStub
from tests.support.world import calling, eventually, is_running


def test_status_never_starts_it_and_stop_interrupts_its_turns(world):
    assert world.json("kernel", "status")["running"] is False
    assert world.json("kernel", "stop")["stopped"] is False
    assert not world.state.parent.exists()

    world.model.play(Reply(hold=True))
    chat = world.start_chat()
    world.model.wait_for_requests(1)
    status = world.json("kernel", "status")
    assert {service["name"] for service in status["services"]} >= {"engine", "tool-host"}
    assert world.json("kernel", "start")["boot_id"] == status["boot_id"]

    assert world.json("kernel", "stop")["interrupted_attempts"] == 1
    assert chat.finish(exit_code=130).json["error"] == "The kernel was stopped."
    assert not any(is_running(each["pid"]) for each in [status, *status["services"]])
    assert "stopped" in Path(status["log"]).read_text()
    assert [path.stat().st_mode & 0o077 for path in (world.state, Path(status["log"]).parent)] == [0, 0]


def test_services_start_beside_a_kernel_that_is_started_for_a_turn_and_outlast_its_recovery(world):
    def children():
        return psutil.Process(world.pid_of("kernel")).children()

    world.run("status")
    assert children() == []
    world.model.play(Reply(hold=True), "Hello.")
    chat = world.start_chat()
    world.model.wait_for_requests(1)
    chat.signal(signal.SIGSTOP)
    world.kill("kernel")

    # It is refused before any service is asked.
    assert "name" in world.refusal("chat", *world.hosted, "--session", "not a name", "Hi.")

    assert "recovering 1 attempts" in world.client.paths.log.read_text()
    started = {child.pid for child in children()}
    assert world.chat()["text"] == "Hello."
    assert {world.pid_of("engine"), world.pid_of("tool-host")} == started


def test_twenty_clients_at_once_start_one_kernel(world):
    clients = [world.start("events", "--json") for _ in range(20)]

    starts = {event["id"] for client in clients for event in client.finish().json if event["event"] == "kernel"}

    assert starts == {world.client.kernel_status().boot_id}
    second = subprocess.run(
        [sys.executable, "-m", "supervisor_kernel", world.state, "--foreground"], capture_output=True, text=True
    )
    assert (second.returncode, "Another kernel holds" in second.stderr) == (2, True)


def test_it_inherits_nothing_from_the_client_that_starts_it(world):
    world.write({"grpc.py": "raise SystemExit('imported from the repository')"})
    # The pipe would never close if the kernel kept descriptor 1, 2 or 7.
    starter = "trap '' TERM; exec agent-supervisor kernel start 7>&1"
    variables = world.env | {"AGENT_SUPERVISOR_ATTEMPT": "outer"}
    subprocess.run(["sh", "-c", starter], env=variables, cwd=world.root, capture_output=True, timeout=90, check=True)

    kernel = psutil.Process(world.pid_of("kernel"))
    assert not {"MODEL_KEY", "AGENT_SUPERVISOR_ATTEMPT"} & kernel.environ().keys()
    assert kernel.cwd() == "/"
    kernel.terminate()
    eventually(lambda: not is_running(kernel.pid))


def test_a_kernel_that_an_agent_starts_outlives_the_attempt(warm):
    inner = warm.folder / "inner.db"
    warm.model.play(calling("terminal", command=f"agent-supervisor --state {inner} kernel start"), "Started.")

    warm.chat("--authority", "full")

    assert warm.json("kernel", "stop", "--state", inner)["stopped"] is True


def test_it_stays_while_a_turn_runs_and_leaves_when_idle(world):
    world.env["AGENT_SUPERVISOR_IDLE"] = "1s"
    world.model.play(calling("terminal", command="sleep 2"), "Done.")

    world.chat("--authority", "full")

    eventually(lambda: not world.client.kernel_status())
    assert [event["to"] for event in world.json("events") if event["event"] == "kernel"][-2:] == ["stopped", "started"]
    assert len(world.messages()) == 4


def test_a_state_folder_with_a_long_or_odd_path_works(world):
    world.state = world.folder / ("deep " * 30) / "#?%41 é" / "state.db"
    world.env["AGENT_SUPERVISOR_STATE"] = str(world.state)
    world.model.play(calling("list_files"), "Fine.")

    assert world.chat()["text"] == "Fine."


def test_a_kernel_of_another_version_is_replaced_only_when_idle(world):
    newer = world.folder / "newer" / "supervisor_proto"
    shutil.copytree(Path(supervisor_proto.__file__).parent, newer)
    (newer / "runtime" / "version.py").write_text('__version__ = "9.9.9"\n')
    command = [sys.executable, "-m", "supervisor_kernel", world.state]
    subprocess.run(command, env=world.env | {"PYTHONPATH": str(newer.parent)}, stdout=subprocess.DEVNULL, check=True)
    other = eventually(world.client.kernel_status)
    assert other.version == "9.9.9"

    follower = world.start("events", "--follow", env={"PYTHONPATH": str(newer.parent)})
    eventually(lambda: follower.stdout)
    refusal = world.refusal("session", "list")
    assert "9.9.9" in refusal and "work running (call)" in refusal
    follower.process.kill()
    eventually(lambda: not world.client.kernel_status().busy)

    assert world.json("session", "list") == []
    assert world.client.kernel_status().version != "9.9.9"


@pytest.mark.parametrize("kind", ["not a database", "another program's", "newer Agent Supervisor", "is a folder"])
def test_a_state_file_that_is_not_ours_is_refused_and_left_alone(world, kind):
    if kind == "is a folder":
        assert kind in world.refusal("session", "list", "--state", world.root)
        return
    world.state.parent.mkdir()
    if kind == "not a database":
        world.state.write_text("My shopping list\n" * 100)
    else:
        if kind.startswith("newer"):
            world.run("kernel", "start")
            world.run("kernel", "stop")
        database = sqlite3.connect(world.state)
        database.executescript("CREATE TABLE theirs (x); PRAGMA user_version = 999")
        database.close()
    before = world.state.read_bytes()

    assert kind in world.refusal("session", "list")
    assert world.state.read_bytes() == before


def test_every_server_has_health_reflection_and_typed_errors(warm):
    warm.model.play("Hi.")
    warm.chat()

    for name, service in {"kernel": "Session", "engine": "Engine", "tool-host": "ToolHost"}.items():
        full_name = f"supervisor_proto.v1.{service}Service"
        with grpc.insecure_channel(warm.client.paths.address(name)) as channel:
            assert full_name in ProtoReflectionDescriptorDatabase(channel).get_services()
            health = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=full_name))
            assert health.status == health_pb2.HealthCheckResponse.SERVING

    with (
        grpc.insecure_channel(warm.json("kernel", "status")["address"]) as channel,
        pytest.raises(grpc.RpcError) as caught,
    ):
        SessionServiceStub(channel).GetSession(GetSessionRequest(name="x" * 100_000))
    detail = ErrorDetail()
    rpc_status.from_call(caught.value).details[0].Unpack(detail)
    assert (caught.value.code(), detail.reason) == (grpc.StatusCode.NOT_FOUND, ERROR_REASON_NOT_FOUND)
