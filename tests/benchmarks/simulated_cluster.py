"""A cluster with no Ray and no agents, in the place of the driver. It is one process, which plays every node.

The kernel, its database, and each job's worktree and parcel at home are real. Each attempt goes on until it is stopped,
as a model would: it waits, streams some text, and has a command run.
"""

import asyncio
import itertools
import os
import random
import sys
import time
from pathlib import Path

from supervisor_agents.engines import service as engines
from supervisor_agents.tools import arguments
from supervisor_proto.runtime.server.service_process import ServedAttempts, run_service
from supervisor_proto.v1 import nodes_pb2 as nodes
from supervisor_proto.v1 import tool_host_pb2 as tools
from supervisor_proto.v1 import worktrees_pb2 as git
from supervisor_proto.v1.cluster_pb2 import Node
from supervisor_proto.v1.common_pb2 import AgentIdentity, ToolCall, Usage
from supervisor_proto.v1.nodes_pb2_grpc import DriverServiceServicer, NodeServiceServicer, TransferServiceServicer
from supervisor_proto.v1.tool_host_pb2_grpc import ToolHostServiceServicer
from supervisor_proto.v1.worktrees_pb2_grpc import WorktreeServiceServicer

NODES, SLOTS = 125, 8
# A model call takes 10 s on average, of which the last 2 s stream 40 pieces of text.
WAIT_S, PIECES, PIECE_S = (4, 12), 40, 0.05
OUTPUT = "A line of a test's output, more or less.\n" * 50


async def play(turn):
    await turn.identify(AgentIdentity(name="simulated"))
    for number in itertools.count():
        await asyncio.sleep(random.uniform(*WAIT_S))
        for _ in range(PIECES):
            turn.say("a few words ")
            await asyncio.sleep(PIECE_S)
        turn.add_usage(Usage(input_tokens=20_000, output_tokens=200))
        began = time.perf_counter()
        await turn.call_tool(ToolCall(call_id=str(number), tool="terminal", arguments='{"command": "make test"}'))
        with Path(os.environ["ROUND_TRIPS"]).open("a") as round_trips:  # noqa: ASYNC230
            round_trips.write(f"{(time.perf_counter() - began) * 1000}\n")


class Driver(DriverServiceServicer):
    def __init__(self):
        self._next_slot = itertools.count()

    async def Connect(self, request, context):
        return nodes.ConnectResponse(is_secured=True)

    async def ListNodes(self, request, context):
        return nodes.ListNodesResponse(nodes=[Node(node_id=str(n), name=f"node-{n}", cpus=SLOTS) for n in range(NODES)])

    async def Reserve(self, request, context):
        yield nodes.ReserveResponse(node_id=str(next(self._next_slot) // SLOTS % NODES))
        await asyncio.Event().wait()

    async def OpenNode(self, request, context):
        yield nodes.OpenNodeResponse(node=sys.argv[1], engine=sys.argv[1], tool_host=sys.argv[1], is_secured=True)
        await asyncio.Event().wait()


def answering(response):
    async def answer(self, request, context):
        return response

    return answer


class EveryNode(NodeServiceServicer):
    DescribeNode = answering(
        nodes.DescribeNodeResponse(disk_id="disk", state="/node/state", empty_folder="/node/empty")
    )
    RenewLease = answering(nodes.RenewLeaseResponse())
    ListNodeAgents = answering(nodes.ListNodeAgentsResponse(has_git=True))
    EndAttempts = answering(nodes.EndAttemptsResponse())
    CheckServices = answering(nodes.CheckServicesResponse())


class ToolHost(ToolHostServiceServicer):
    CaptureBaseline = answering(tools.CaptureBaselineResponse())

    def __init__(self):
        self._tools = arguments.specs()

    async def DescribeWorkspace(self, request, context):
        return tools.DescribeWorkspaceResponse(root=request.root, tools=self._tools)

    async def UseTools(self, requests, context):
        async for request in requests:
            replies = [_reply_to(order) for order in request.orders if not order.HasField("open")]
            yield tools.UseToolsResponse(replies=replies)


def _reply_to(order):
    if order.close:
        return tools.ToolReply(attempt_id=order.attempt_id, closed=True)
    effect_id = order.plan.effect_id or order.perform.effect_id or order.judge.question_id
    return tools.ToolReply(
        attempt_id=order.attempt_id, result=tools.ToolResult(effect_id=effect_id, ok=True, text=OUTPUT)
    )


class Worktrees(WorktreeServiceServicer):
    PreparePlace = answering(git.PreparePlaceResponse())
    BeginStep = answering(git.BeginStepResponse())

    async def CommitWork(self, request, context):
        return git.CommitWorkResponse(base=request.place.base, changes=git.Changes(commit=request.place.last_commit))


class Transfers(TransferServiceServicer):
    ListHeld = answering(nodes.ListHeldResponse())
    ListVisitors = answering(nodes.ListVisitorsResponse())
    RemoveVisitor = answering(nodes.RemoveVisitorResponse())

    async def Unpack(self, requests, context):
        async for _ in requests:
            pass
        yield nodes.UnpackResponse()


if __name__ == "__main__":
    engines._run_engine = play
    others = [EveryNode(), ToolHost(), Worktrees(), Transfers(), engines.Engine(ServedAttempts())]
    run_service("simulated cluster", lambda attempts: Driver(), *others)
