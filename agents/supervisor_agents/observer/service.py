"""The ObserverService. It only reads: it starts no process, signals none, and writes no file.

Each call first sweeps the process table, and then answers from that one sweep.
"""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from supervisor_agents.observer.lanes import LaneWatcher
from supervisor_agents.observer.live_agents import LiveAgents
from supervisor_agents.observer.reports import check_report
from supervisor_agents.observer.table import ProcessTable
from supervisor_agents.observer.tree import Tree
from supervisor_proto.runtime.server.serving import Context
from supervisor_proto.v1 import observer_pb2 as api
from supervisor_proto.v1.observer_pb2_grpc import ObserverServiceServicer

T = TypeVar("T")


class Observer(ObserverServiceServicer):
    def __init__(self) -> None:
        self._table = ProcessTable()
        self._agents = LiveAgents(self._table)
        self._lanes = LaneWatcher(self._table, self._agents)
        self._tree = Tree(self._table, self._agents)
        # One thread owns all of the above, and a slow disk does not keep health checks waiting.
        self._thread = ThreadPoolExecutor(1)

    async def ObserveLanes(self, request: api.ObserveLanesRequest, context: Context) -> api.ObserveLanesResponse:
        return await self._after_sweep(lambda _: api.ObserveLanesResponse(lanes=self._lanes.observe(request.lanes)))

    async def ObserveTree(self, request: api.ObserveTreeRequest, context: Context) -> api.ObserveTreeResponse:
        return await self._after_sweep(
            lambda now_ms: api.ObserveTreeResponse(nodes=self._tree.observe(request, now_ms), observed_ms=now_ms),
            thorough=request.thorough,
        )

    async def CheckReport(self, request: api.CheckReportRequest, context: Context) -> api.CheckReportResponse:
        node = await self._after_sweep(lambda now: check_report(request, self._table, self._tree, now), thorough=True)
        return api.CheckReportResponse(node=node)

    async def _after_sweep(self, look: Callable[[int], T], *, thorough: bool = False) -> T:
        def sweep_and_look() -> T:
            self._table.sweep(thorough=thorough)
            self._agents.forget_the_ended()
            return look(time.time_ns() // 1_000_000)

        return await asyncio.get_running_loop().run_in_executor(self._thread, sweep_and_look)
