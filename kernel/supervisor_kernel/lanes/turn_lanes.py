"""Turns and children as lanes, so that one `status` and one `wait` cover them too."""

from supervisor_kernel.db.transaction import Reader, Tx
from supervisor_kernel.lanes import store
from supervisor_kernel.lanes.rules import Finding
from supervisor_kernel.sessions import store as sessions
from supervisor_proto.runtime.records import board
from supervisor_proto.runtime.text import one_line
from supervisor_proto.v1.lanes_pb2 import LANE_KIND_CHILD, LANE_KIND_TURN, Lane
from supervisor_proto.v1.records_pb2 import Attempt, AttemptStatus, Effect, LogEntry

# The attempt's own error is left out: it can quote a model, and the board holds only metadata.
_FINDINGS = {
    AttemptStatus.ATTEMPT_STATUS_RUNNING: Finding(board.RUNNING, "The turn is running."),
    AttemptStatus.ATTEMPT_STATUS_COMPLETED: Finding(board.DONE, "The turn completed.", 0),
    AttemptStatus.ATTEMPT_STATUS_FAILED: Finding(board.FAILED, "The turn failed. `session show` says why.", 1),
    AttemptStatus.ATTEMPT_STATUS_INTERRUPTED: Finding(board.FAILED, "The turn was interrupted.", 130),
    AttemptStatus.ATTEMPT_STATUS_OUTCOME_UNKNOWN: Finding(board.DIED, "The turn was lost, and its outcome is unknown."),
}


def show(tx: Tx, attempt: Attempt) -> None:
    session = sessions.get_session(tx, attempt.session)
    # A job has a lane of its own.
    if session.job_id or attempt.is_own_command:
        return
    finding, parent = _FINDINGS[attempt.status], session.parent
    if tx.value("SELECT 1 FROM approvals WHERE attempt_id = ? AND pending LIMIT 1", attempt.attempt_id):
        finding = Finding(board.WAITING_INPUT, "An approval is waiting. See `agent-supervisor approval list`.")
    lane = store.find_run(tx, attempt.attempt_id) or Lane(
        task=parent or attempt.session,
        lane=attempt.session,
        kind=LANE_KIND_CHILD if parent else LANE_KIND_TURN,
        run_id=attempt.attempt_id,
        session=attempt.session,
    )
    if lane.state != finding.state:
        lane.tier, lane.program = attempt.tier, one_line(attempt.agent.name)
        store.move(tx, lane, finding)


def forget(tx: Tx, session: str) -> None:
    tx.execute("DELETE FROM lanes WHERE task = ? AND kind IN (?, ?)", session, LANE_KIND_TURN, LANE_KIND_CHILD)


def add_detail(db: Reader, lane: Lane, now_ms: int) -> None:
    """What a running attempt is doing now. Recording this as it changes would double the cost of an effect."""
    attempt_id = db.value("SELECT attempt_id FROM attempts WHERE session = ? AND running", lane.session)
    sql = "SELECT body FROM log_entries WHERE attempt_id = ? ORDER BY cursor DESC LIMIT 1"
    if not (entry := db.load(LogEntry, sql, attempt_id)):
        return
    lane.silence_ms = max(now_ms - entry.at_ms, 0)
    doing = lane.seen.doing
    doing.last_event, doing.phase = str(entry.WhichOneof("entry")), "model"
    effect = db.load(Effect, "SELECT body FROM effects WHERE attempt_id = ? ORDER BY seq DESC LIMIT 1", attempt_id)
    doing.last_tool = effect.tool if effect and effect.kind else ""
    if lane.state == board.WAITING_INPUT:
        doing.phase = "waiting_input"
    elif (effect and not effect.ended_ms) or entry.claim.status in ("pending", "in_progress"):
        doing.phase = "tool"
        lane.state, lane.reason = board.WORKING_TOOL, f"A call of {doing.last_tool or 'its own tool'} is open."
