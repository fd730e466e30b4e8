"""Checking that someone else's Engine service keeps the protocol, whatever runs behind it."""

import json
import tempfile
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from supervisor_clients.contracts import engine_rules as rules
from supervisor_clients.contracts.engine_probe import NOTES, Plan, Probe
from supervisor_clients.contracts.findings import Finding, judged
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import from_rpc_error
from supervisor_proto.runtime.rpc.channels import CHANNEL_OPTIONS
from supervisor_proto.v1 import common_pb2 as common
from supervisor_proto.v1.engine_pb2 import DescribeEngineRequest, DescribeEngineResponse, Start
from supervisor_proto.v1.engine_pb2_grpc import EngineServiceStub

_PROMPT = "Read notes.txt, and say in one sentence what it holds."
_READ_FILE = common.ToolSpec(
    name="read_file",
    description="Read a file of the workspace.",
    arguments_schema=json.dumps({"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}),
    kind=common.TOOL_KIND_READ,
)


async def check_engine(
    request: DescribeEngineRequest, *, lease_ms: int, timeout_ms: int, report: Callable[[Finding], None]
) -> None:
    async with grpc.aio.insecure_channel(request.engine.address, CHANNEL_OPTIONS) as channel:
        try:
            report(judged("health", await _flaw_in_health(channel, timeout_ms)))
        except grpc.RpcError:
            flaw = f"Nothing answers at {request.engine.address}. Start that engine, or check the address."
            return report(judged("health", flaw))
        try:
            described = await EngineServiceStub(channel).DescribeEngine(request, timeout=timeout_ms / 1000)
        except grpc.RpcError as error:
            return report(judged("describe", str(from_rpc_error(error))))
        if not described.tier or described.tier not in common.Tier.values():
            return report(judged("describe", "It did not say which tier it keeps to."))
        report(judged("describe", ""))

        probes = []
        for plan in Plan:
            with tempfile.TemporaryDirectory(prefix="contract-") as root:
                probe = Probe(_start(request, described, root, lease_ms), plan)
                await probe.run(channel, timeout_ms)
            probes.append(probe)
            if plan is Plan.WHOLE_TURN:
                for rule in (rules.identify, rules.heartbeats, rules.end_last, rules.completes, rules.whole_pairs):
                    report(rule(probe))
        report(rules.keeps_tier(probes, described.tier))
        return report(rules.stops(probes[1:]))


async def _flaw_in_health(channel: grpc.aio.Channel, timeout_ms: int) -> str:
    """Raises if there is no server at all."""
    health: Any = health_pb2_grpc.HealthStub(channel)
    try:
        answer = await health.Check(health_pb2.HealthCheckRequest(), timeout=timeout_ms / 1000)
    except grpc.RpcError as error:
        if error.code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED):
            raise
        return f"grpc.health.v1.Health/Check gave {error.code().name}. Serve it, and answer SERVING."
    return "" if answer.status == health_pb2.HealthCheckResponse.SERVING else "It says that it is not SERVING."


def _start(request: DescribeEngineRequest, described: DescribeEngineResponse, root: str, lease_ms: int) -> Start:
    Path(root, "notes.txt").write_text(NOTES)
    manifest = common.Manifest(
        root=str(Path(root).resolve()),
        engine=described.engine,
        authority=common.AUTHORITY_READ_ONLY,
        system_prompt=described.system_prompt,
        tools=[] if described.tier == common.TIER_EXTERNAL else [_READ_FILE],
    )
    manifest.engine.address = request.engine.address
    options = common.TurnOptions(
        approval_timeout_ms=limits.APPROVAL_TIMEOUT_MS,
        max_model_calls=limits.MODEL_CALLS_PER_TURN,
        idle_timeout_ms=limits.IDLE_TIMEOUT_MS,
        lease_ms=lease_ms,
    )
    return Start(
        attempt_id=uuid.uuid4().hex,
        manifest=manifest,
        worker=described.worker,
        input=[common.Message(role=common.ROLE_USER, text=_PROMPT)],
        environment=request.environment,
        options=options,
        ephemeral=True,
    )
