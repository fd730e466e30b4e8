"""An Engine service that is not ours, written from engine.proto alone, with one fault at a time."""

import json
import queue
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from grpc_health.v1 import health, health_pb2_grpc

from supervisor_proto.runtime import limits
from supervisor_proto.v1 import common_pb2 as common
from supervisor_proto.v1 import engine_pb2 as api
from supervisor_proto.v1 import engine_pb2_grpc
from tests.support.world import eventually


class ReadingEngine(engine_pb2_grpc.EngineServiceServicer):
    """Reads notes.txt through the kernel, and says what it holds."""

    def __init__(self, fault):
        self.fault = fault

    def DescribeEngine(self, request, context):
        return api.DescribeEngineResponse(engine=request.engine, tier=common.TIER_MANAGED, agent_name="reader")

    def Run(self, requests, context):
        outbox = queue.Queue()
        threading.Thread(target=self._work, args=[requests, outbox], daemon=True).start()
        while True:
            try:
                response = outbox.get(timeout=0.1)
            except queue.Empty:
                if self.fault != "heartbeats":
                    yield api.RunResponse(heartbeat=api.Heartbeat())
                continue
            if response is None:
                return
            yield response

    def _work(self, requests, outbox):
        def send(**fields):
            outbox.put(api.RunResponse(**fields))

        def ask(**fields):
            send(**fields)
            return next(requests).answer

        try:
            next(request for request in requests if request.HasField("start"))
            if self.fault == "identify":
                send(text="Too soon.")
            ask(ask_id=1, identify=common.AgentIdentity(name="reader", version="1"))
            if self.fault == "vanishes":
                outbox.put(None)
                return
            if self.fault == "tier":
                send(claim=common.Claim(call_id="own", title="rm -rf build"))
            call = common.ToolCall(call_id="c", tool="read_file", arguments='{"path": "notes.txt"}')
            send(message=common.Message(role=common.ROLE_ASSISTANT, tool_calls=[call]))
            held = ask(ask_id=2, tool_call=call).text
            if self.fault != "whole-pairs":
                send(message=common.Message(role=common.ROLE_TOOL, call_id="c", text=held))
            send(message=common.Message(role=common.ROLE_ASSISTANT, text=f"It holds {held.strip()}."))
            send(end=api.End(completed=api.Completed()))
        except (StopIteration, grpc.RpcError):
            pass
        outbox.put(None)


class CallingEngine(ReadingEngine):
    """Makes one call, and keeps every answer to it. A child, which is not offered that tool, never ends."""

    def __init__(self, call):
        super().__init__(fault=None)
        self.call, self.answers, self.child_began = call, [], threading.Event()

    def _work(self, requests, outbox):
        start = next(request.start for request in requests if request.HasField("start"))
        outbox.put(api.RunResponse(ask_id=1, identify=common.AgentIdentity(name="caller")))
        next(requests)
        if self.call.tool in [tool.name for tool in start.manifest.tools]:
            outbox.put(api.RunResponse(ask_id=2, tool_call=self.call))
        else:
            self.child_began.set()
        for request in requests:
            self.answers.append(request.answer)
        outbox.put(None)


@pytest.fixture
def serve(warm):
    def start(fault=None, engine=None):
        server = grpc.server(ThreadPoolExecutor(8))
        engine_pb2_grpc.add_EngineServiceServicer_to_server(engine or ReadingEngine(fault), server)
        health_pb2_grpc.add_HealthServicer_to_server(health.HealthServicer(), server)
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        warm.cleanup.callback(server.stop, 0)
        return ["--engine-address", f"127.0.0.1:{port}"]

    return start


def test_an_engine_that_keeps_the_protocol_passes_and_runs_a_turn(warm, serve):
    engine = serve()

    checks = warm.json("contract", "check", *engine)["checks"]
    turn = warm.chat(engine=engine)

    assert {check["status"] for check in checks} == {"passed"}
    assert (turn["text"], turn["tier"]) == ("It holds hello.", "managed")
    assert [effect["status"] for effect in turn["effects"]] == ["succeeded"]


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        ("identify", "before it had identified"),
        ("whole-pairs", "broke its protocol"),
        ("tier", "recorded as external"),
    ],
)
def test_a_fault_is_named_by_the_check_and_refused_by_the_kernel(warm, serve, fault, error):
    engine = serve(fault)

    checks = warm.json("contract", "check", *engine, exit_code=1)["checks"]

    assert [check["name"] for check in checks if check["status"] == "failed"] == [fault]
    assert error in warm.chat(engine=engine, exit_code=1)["error"]
    assert warm.messages() == []


def test_an_engine_is_not_told_of_a_child_that_its_own_stop_cancelled(warm, serve):
    """With an answer in hand, it would call its model once more."""
    engine = CallingEngine(common.ToolCall(call_id="c", tool="delegate_task", arguments='{"goal": "Wait."}'))
    chat = warm.start_chat(engine=serve(engine=engine))
    eventually(engine.child_began.is_set)

    warm.run("session", "interrupt", warm.session)

    assert chat.finish(None).json["status"] == "interrupted"
    assert engine.answers == []


def test_an_engine_that_cannot_be_fenced_says_so(warm, serve):
    engine = serve("vanishes")

    turn = warm.chat(engine=engine, exit_code=4)
    queued = warm.run("run", *engine, "--name", warm.session, "go", exit_code=4)
    warm.run("job", "cancel", warm.session)

    assert turn["status"] == "outcome_unknown"
    assert all("cannot end it" in text for text in (turn["error"], queued.stderr.splitlines()[1]))


def test_a_call_too_long_to_pass_on_fails_alone(warm, serve):
    """Attempts share one stream to the tool host, which a message over gRPC's limit would end."""
    arguments = json.dumps({"path": "x", "content": "x" * limits.TURN_OUTPUT_BYTES})
    engine = CallingEngine(common.ToolCall(call_id="c", tool="write_file", arguments=arguments))
    warm.start_chat("--authority", "edit", engine=serve(engine=engine))

    (answer,) = eventually(lambda: engine.answers)

    assert not answer.ok and "48 MiB" in answer.text
    assert warm.json("session", "interrupt", warm.session)["status"] == "interrupted"


def test_an_engine_without_heartbeats_fails_the_check(warm, serve):
    checks = warm.json("contract", "check", *serve("heartbeats"), "--lease", "1s", exit_code=1)["checks"]

    assert [check["name"] for check in checks if check["status"] == "failed"] == ["heartbeats"]


def test_an_address_with_no_engine_is_named(warm):
    address = f"unix://{warm.folder}/nobody.sock"

    assert "Nothing answers at" in warm.run("contract", "check", "--engine-address", address, exit_code=1).stdout
    assert "Nothing answers at" in warm.refusal("chat", "--engine-address", address, "go")
