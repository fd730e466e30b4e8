"""How an agent's end is known, and what it is called."""

from supervisor_proto.runtime.records import board
from supervisor_proto.runtime.records.agent_tree import WRAPPER_KIND, process_id
from supervisor_proto.v1.lanes_pb2 import Lane
from supervisor_proto.v1.observer_pb2 import AgentNode, AgentStatus, EndedSource

_STATUS_OF_LANE = {
    board.DONE: AgentStatus.AGENT_STATUS_COMPLETED,
    board.FAILED: AgentStatus.AGENT_STATUS_FAILED,
    board.DIED: AgentStatus.AGENT_STATUS_ERROR,
    board.CORRUPT: AgentStatus.AGENT_STATUS_ERROR,
}


def ending(source: EndedSource.ValueType, now_ms: int) -> AgentNode:
    """An end of which nothing more is known. Like the others here, it is merged into the node."""
    return AgentNode(status=AgentStatus.AGENT_STATUS_COMPLETED, ended_source=source, ended_ms=now_ms)


def ending_of_lane(lane: Lane) -> AgentNode:
    return AgentNode(
        status=AgentStatus.AGENT_STATUS_CANCELLED if lane.reaped else _STATUS_OF_LANE[lane.state],
        ended_source=EndedSource.ENDED_SOURCE_REAP if lane.reaped else EndedSource.ENDED_SOURCE_SLOT,
        ended_ms=lane.ended_ms,
    )


def place_in(lane: Lane) -> AgentNode:
    return AgentNode(task=lane.task, lane=lane.lane, label=lane.lane, run_id=lane.run_id, channel=lane.channel)


def unseen_wrapper(lane: Lane) -> AgentNode:
    """For a lane that came and went between two sweeps."""
    node_id = process_id(lane.wrapper.pid, lane.started_ms)
    return AgentNode(id=node_id, kind=WRAPPER_KIND, process=lane.wrapper, started_ms=lane.started_ms, posthoc=True)


def is_live(seen: AgentNode, recorded: AgentNode) -> bool:
    """A process that the sweep knows as an agent is not hidden by its word that it has ended, nor by having been missed
    once, as between two `exec`s."""
    is_unproven = recorded.ended_source in (EndedSource.ENDED_SOURCE_REPORT, EndedSource.ENDED_SOURCE_GONE)
    return not recorded.ended_ms or (is_unproven and not seen.virtual)
