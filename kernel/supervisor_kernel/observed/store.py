"""The ledger: one start and at most one end for each agent."""

from collections.abc import Sequence

from supervisor_kernel.db.transaction import Reader, Tx
from supervisor_kernel.events import store as events
from supervisor_kernel.lanes import store as lanes
from supervisor_kernel.observed import rules
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import LimitExceeded
from supervisor_proto.runtime.records import board
from supervisor_proto.runtime.words import word
from supervisor_proto.v1.common_pb2 import ProcessIdentity
from supervisor_proto.v1.events_pb2 import Event
from supervisor_proto.v1.lanes_pb2 import Lane
from supervisor_proto.v1.observer_pb2 import AgentNode, AgentStatus, EndedSource

_PAGE = 1000


def unended(db: Reader) -> list[AgentNode]:
    return db.load_all(AgentNode, "SELECT body FROM agents WHERE ended_ms = 0")


def ended_since(db: Reader, since_ms: int, count: int) -> list[AgentNode]:
    """The newest, oldest first."""
    sql = "SELECT body FROM agents WHERE ended_ms >= ? ORDER BY ended_ms DESC, rowid DESC LIMIT ?"
    return db.load_all(AgentNode, sql, max(since_ms, 1), count)[::-1]


def has_unread_lanes(db: Reader) -> bool:
    return bool(lanes.transitions(db, "", db.value("SELECT lanes_seq FROM agent_cursors"), 1))


def record_sweep(tx: Tx, seen: Sequence[AgentNode]) -> list[AgentNode]:
    """Returns those that are live."""
    recorded = {node.id: _record(tx, node) for node in seen}
    ended_with_lane = record_lanes(tx)
    # A lane's wrapper and worker end when the lane does, since its record says how.
    of_live_lanes = {_key(process) for lane in lanes.live(tx) for process in (lane.wrapper, lane.worker)}
    for node in unended(tx):
        if node.id not in recorded and (node.virtual or _key(node.process) not in of_live_lanes):
            _end(tx, node, rules.ending(EndedSource.ENDED_SOURCE_GONE, tx.now_ms))
    return [node for node in seen if node.id not in ended_with_lane and rules.is_live(node, recorded[node.id])]


def record_lanes(tx: Tx) -> set[str]:
    """Ends the agents of the lanes that have ended since the last call, and returns their ids."""
    ended: set[str] = set()
    while transitions := lanes.transitions(tx, "", tx.value("SELECT lanes_seq FROM agent_cursors"), _PAGE):
        tx.execute("UPDATE agent_cursors SET lanes_seq = ?", transitions[-1].seq)
        runs = (lanes.find_run(tx, each.run_id) for each in transitions if each.to_state in board.TERMINAL)
        ended.update(node_id for lane in runs if lane and lane.wrapper.pid for node_id in _end_lane(tx, lane))
    return ended


def record_report(tx: Tx, node: AgentNode, *, is_end: bool) -> tuple[AgentNode, bool]:
    """Also whether the ledger gained a record."""
    is_new = not _find(tx, node.id)
    if is_new and not is_end and sum(each.reported for each in unended(tx)) >= limits.AGENTS_REPORTED_LIVE:
        raise LimitExceeded(f"{limits.AGENTS_REPORTED_LIVE:,} agents have reported a start and no end. End some.")
    node.posthoc = is_new and is_end
    recorded = _record(tx, node)
    if is_end and not recorded.ended_ms:
        return _end(tx, recorded, rules.ending(EndedSource.ENDED_SOURCE_REPORT, tx.now_ms)), True
    return recorded, is_new


def unwritten(db: Reader) -> list[tuple[int, bool, AgentNode]]:
    """The next records for agents.jsonl: each one's place in the event log, whether it is a start, and its agent."""
    sql = f"""
        SELECT seq, from_status = '', body FROM events JOIN agents ON agent_id = subject
        WHERE kind = 'agent' AND seq > (SELECT file_seq FROM agent_cursors) ORDER BY seq LIMIT {_PAGE}
    """
    return [(seq, bool(is_start), AgentNode.FromString(body)) for seq, is_start, body in db.rows(sql)]


def mark_written(tx: Tx, seq: int) -> None:
    tx.execute("UPDATE agent_cursors SET file_seq = ?", seq)


def _record(tx: Tx, node: AgentNode) -> AgentNode:
    """Returns it as the ledger now has it. What has ended stays as it ended."""
    if not (known := _find(tx, node.id)):
        node.posthoc |= bool(node.ended_ms)
        _announce(tx, node, "", "running")
    elif known.ended_ms:
        return known
    else:
        # Being seen again is not worth a write.
        known.observed_ms = node.observed_ms
    if node.ended_ms:
        return _end(tx, node, AgentNode())
    if node != known:
        _save(tx, node)
    return node


def _end_lane(tx: Tx, lane: Lane) -> list[str]:
    sql = "SELECT body FROM agents WHERE process IN (?, ?)"
    nodes = tx.load_all(AgentNode, sql, _key(lane.wrapper), _key(lane.worker))
    if not any(node.process == lane.wrapper for node in nodes):
        nodes.append(_record(tx, rules.unseen_wrapper(lane)))
    for node in nodes:
        if not node.ended_ms:
            node.MergeFrom(rules.place_in(lane))
            _end(tx, node, rules.ending_of_lane(lane))
    return [node.id for node in nodes]


def _end(tx: Tx, node: AgentNode, ending: AgentNode) -> AgentNode:
    node.MergeFrom(ending)
    node.ClearField("doing")
    node.observed_ms = node.ended_ms
    _save(tx, node)
    _announce(tx, node, "running", word(AgentStatus, node.status))
    return node


def _find(db: Reader, node_id: str) -> AgentNode | None:
    return db.load(AgentNode, "SELECT body FROM agents WHERE agent_id = ?", node_id)


def _save(tx: Tx, node: AgentNode) -> None:
    row = (node.id, "" if node.virtual else _key(node.process), node.ended_ms, node.SerializeToString())
    tx.execute("REPLACE INTO agents VALUES (?, ?, ?, ?)", *row)


def _key(process: ProcessIdentity) -> str:
    return f"{process.boot_id} {process.pid} {process.start_ticks}"


def _announce(tx: Tx, node: AgentNode, before: str, after: str) -> None:
    # With no task, so that a task's own events are not said twice.
    events.append(tx, Event(kind="agent", subject=node.id, from_status=before, to_status=after, detail=node.kind))
