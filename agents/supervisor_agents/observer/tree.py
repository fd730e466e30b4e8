"""Who started whom: every agent and lane wrapper in the process table, and the subagents inside them."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

from supervisor_agents.harnesses.entries import label
from supervisor_agents.observer.live_agents import LiveAgent, LiveAgents
from supervisor_agents.observer.table import Process, ProcessTable
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.records.agent_tree import WRAPPER_KIND, process_id
from supervisor_proto.runtime.text import storable
from supervisor_proto.v1.observer_pb2 import AgentNode, AgentStatus, ObserveTreeRequest, WrappedLane

_BUSY_CPU_S = 0.05
_SHORTEST_GAP_S = 1.0


def new_node(process: Process) -> AgentNode:
    started_ms = process.started_ms()
    return AgentNode(
        id=process_id(process.pid, started_ms),
        process=process.identity,
        started_ms=started_ms,
        cwd=storable(process.cwd()),
    )


@dataclass
class _CpuSample:
    at_s: float
    cpu_s: float
    busy: bool = False


class Tree:
    def __init__(self, table: ProcessTable, agents: LiveAgents) -> None:
        self._table, self._agents = table, agents
        self._samples: dict[Process, _CpuSample] = {}

    def observe(self, request: ObserveTreeRequest, now_ms: int) -> list[AgentNode]:
        """Parents first."""
        table = self._table
        known = {process: node for node in request.known if not node.virtual and (process := table.find(node.process))}
        # Each lane, by the process of its wrapper and by that of its worker.
        given = list(request.lanes)
        wrappers = {process: lane for lane in given if (process := table.find(lane.wrapper))}
        lanes = wrappers | {process: lane for lane in given if (process := table.find(lane.worker.worker))}
        members = {p for p in table.recognised.values() if table.is_agent(p) or p.is_wrapper}
        members |= wrappers.keys() | {process for process, node in known.items() if node.reported}
        self._samples = {process: sample for process, sample in self._samples.items() if process in members}

        nodes: dict[Process, AgentNode] = {}
        virtual: dict[str, AgentNode] = {}
        lineages = {process: self._lineage(process, lanes) for process in members}
        for process in sorted(members, key=lambda each: (len(lineages[each]), each.start_ticks, each.pid)):
            # A known node is kept: its id holds its start time, which would change if the clock were set.
            nodes[process] = node = known.get(process) or new_node(process)
            node.status, node.observed_ms = AgentStatus.AGENT_STATUS_RUNNING, now_ms
            if above := [nodes[each] for each in lineages[process] if each in nodes]:
                node.parents[:] = [each.id for each in above[: limits.AGENT_PARENTS]]
                above[0].status = AgentStatus.AGENT_STATUS_ACTIVE
            if lane := next((lanes[each] for each in (process, *table.ancestors(process)) if each in lanes), None):
                node.task, node.lane, node.run_id = lane.task, lane.lane, lane.worker.key
                node.channel = lane.worker.channel
            if table.is_agent(process):
                settings = lane.worker.settings if lane else request.settings
                agent = self._agents.refresh(process, settings, thorough=request.thorough)
                self._describe(node, agent, now_ms)
                virtual |= {each.id: each for each in _subagents(agent, node)}
                if above and above[0].kind == WRAPPER_KIND and above[0].run_id == node.run_id:
                    above[0].model = node.model
            elif process in wrappers or process.is_wrapper:
                node.kind = WRAPPER_KIND
            node.label = node.lane or node.channel or node.role

        # A subagent lasts until its end is recorded or reported, or its process ends.
        lasting = {n.id: n for n in request.known if n.virtual and table.find(n.process)}
        return [*nodes.values(), *(lasting | virtual).values()]

    def _lineage(self, process: Process, lanes: dict[Process, WrappedLane]) -> list[Process]:
        """Its ancestors, nearest first. A backgrounded lane has lost its own, and gets back those that it had."""
        line: dict[Process, None] = {}
        step: Process | None = process
        while step and step not in line:
            line[step] = None
            parent = self._table.processes.get(step.parent)
            if (lane := lanes.get(step)) and not (parent and lanes.get(parent) is lane):
                parent = next(filter(None, map(self._table.find, lane.worker.ancestors)), parent)
            step = parent
        return list(line)[1:]

    def _describe(self, node: AgentNode, agent: LiveAgent, now_ms: int) -> None:
        node.kind, node.model, node.interactive = agent.harness.name, agent.model(), agent.interactive
        node.cwd = storable(agent.cwd)
        node.channel = agent.channel.name or node.channel
        if self._is_busy(agent.process):
            node.status = AgentStatus.AGENT_STATUS_ACTIVE
        node.session_id = label(agent.session.id if agent.session else agent.named_session)
        if session := agent.session:
            node.doing.CopyFrom(session.doing(now_ms))
            if usage := session.usage():
                node.usage.CopyFrom(usage)

    def _is_busy(self, process: Process) -> bool:
        now = _CpuSample(time.monotonic(), sum(part.cpu_s() for part in self._table.own_processes(process)))
        last = self._samples.setdefault(process, now)
        if now.at_s - last.at_s >= _SHORTEST_GAP_S:
            now.busy = now.cpu_s - last.cpu_s >= _BUSY_CPU_S
            self._samples[process] = now
        return self._samples[process].busy


def _subagents(agent: LiveAgent, parent: AgentNode) -> Iterator[AgentNode]:
    for node in agent.session.subagents() if agent.session else []:
        # A resumed session still lists those of its earlier runs.
        if not 0 < node.ended_ms < agent.started_ms:
            yield as_subagent_of(parent, node)


def as_subagent_of(parent: AgentNode, node: AgentNode) -> AgentNode:
    """Make `node` a virtual child of `parent`."""
    node.virtual = True
    node.parents[:] = [parent.id, *parent.parents][: limits.AGENT_PARENTS]
    node.process.CopyFrom(parent.process)
    node.observed_ms = parent.observed_ms
    node.task, node.lane, node.cwd = parent.task, parent.lane, node.cwd or parent.cwd
    node.started_ms = node.started_ms or parent.observed_ms
    return node
