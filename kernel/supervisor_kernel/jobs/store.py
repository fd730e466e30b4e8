"""The record of jobs."""

from collections.abc import Iterator
from contextlib import contextmanager

from supervisor_kernel.db.transaction import Reader, Tx
from supervisor_kernel.events import store as events
from supervisor_kernel.lanes import store as lanes
from supervisor_kernel.lanes.rules import Finding
from supervisor_kernel.sessions import log, spending
from supervisor_kernel.sessions import store as sessions
from supervisor_proto.runtime import board, job_status
from supervisor_proto.runtime.errors import NotFound
from supervisor_proto.runtime.text import one_line
from supervisor_proto.runtime.words import word
from supervisor_proto.v1.events_pb2 import Event
from supervisor_proto.v1.jobs_pb2 import Job, JobStatus, Need
from supervisor_proto.v1.lanes_pb2 import LANE_KIND_JOB, Lane
from supervisor_proto.v1.records_pb2 import JobProgress, LogEntry

TASK = "jobs"
# Touched by a change of status or need.
QUEUE_TOPIC = "job queue"

_FOR_EVER = 2**63 - 1
_LANE_STATES = {
    **dict.fromkeys(job_status.ENDED, board.FAILED),
    **dict.fromkeys(job_status.SUCCEEDED, board.DONE),
    job_status.QUEUED: board.QUIET,
    job_status.PAUSED: board.QUIET,
    job_status.RUNNING: board.RUNNING,
    job_status.NEEDS_YOU: board.WAITING_INPUT,
}


def get(db: Reader, name_or_id: str) -> Job:
    """A name that was used more than once means the latest."""
    if named := db.load(Job, "SELECT body FROM jobs WHERE name = ? ORDER BY seq DESC LIMIT 1", name_or_id):
        return named
    try:
        return by_id(db, name_or_id)
    except NotFound:
        raise NotFound(f"There is no job {one_line(name_or_id)!r}. See `agent-supervisor job list`.") from None


def by_id(db: Reader, job_id: str) -> Job:
    return db.load_by_prefix(Job, "job", job_id)


def with_usage(db: Reader, job: Job) -> Job:
    job.usage.CopyFrom(spending.of_tree(db, sessions.get_session(db, job.session)))
    return job


def since(db: Reader, since_ms: int) -> list[Job]:
    return db.load_all(Job, "SELECT body FROM jobs INDEXED BY jobs_by_end WHERE until_ms >= ? ORDER BY seq", since_ms)


def unfinished(db: Reader) -> list[Job]:
    return since(db, _FOR_EVER)


def of_request(db: Reader, request_id: str) -> list[Job]:
    return db.load_all(Job, "SELECT body FROM jobs WHERE request_id = ? ORDER BY seq", request_id)


def in_inbox(db: Reader) -> list[Job]:
    return db.load_all(Job, "SELECT body FROM jobs WHERE in_inbox")


def ended_with_a_place(db: Reader) -> list[Job]:
    return db.load_all(Job, "SELECT body FROM jobs WHERE has_place AND until_ms < ? ORDER BY seq", _FOR_EVER)


def attempt_state(db: Reader, attempt_id: str) -> tuple[bool, bool]:
    """Whether it is running, and whether it waits for an approval. Cheap, since it is asked at each of its entries."""
    sql = "SELECT running, EXISTS (SELECT 1 FROM approvals WHERE attempt_id = ?1 AND pending) FROM attempts "
    running, waits = db.rows(sql + "WHERE attempt_id = ?1", attempt_id)[0]
    return bool(running), bool(waits)


def insert(tx: Tx, job: Job, request_id: str) -> Job:
    tx.execute("INSERT INTO jobs VALUES (NULL, ?, ?, ?, 0, FALSE, TRUE, x'')", job.job_id, job.name, request_id)
    job.created_ms = job.armed_ms = tx.now_ms
    _save(tx, Job(), job)
    return job


@contextmanager
def changing(tx: Tx, job_id: str) -> Iterator[Job]:
    """The one way to change a job. Its event, its lane and its line in the session's log follow by themselves."""
    before, job = by_id(tx, job_id), by_id(tx, job_id)
    yield job
    _save(tx, before, job)


def announce(tx: Tx, job: Job, status: str, before: str = "") -> None:
    events.append(
        tx, Event(kind="job", subject=job.job_id, task=TASK, lane=job.name, from_status=before, to_status=status)
    )


def _save(tx: Tx, before: Job, job: Job) -> None:
    job.updated_ms = tx.now_ms
    job.settled = bool(job.need) or job.status in job_status.ENDED
    status = word(JobStatus, job.status)
    if (job.status, job.need) != (before.status, before.need):
        job.status_ms = tx.now_ms
        tx.topics.add(QUEUE_TOPIC)
    if job.status != before.status:
        announce(tx, job, status, word(JobStatus, before.status))
        _show_on_board(tx, job)
    if (job.status, job.reason, job.need) != (before.status, before.reason, before.need):
        job.revision += 1
        settled = job.settled and job.need != Need.NEED_APPROVAL
        progress = JobProgress(status=status, reason=job.reason, settled=settled, revision=job.revision)
        log.append(tx, job.session, "", LogEntry(job=progress))
    # An approval is an item of its own.
    needs_person = job.status in (job_status.NEEDS_YOU, job_status.FAILED, job_status.OVER_BUDGET)
    tx.execute(
        "UPDATE jobs SET until_ms = ?, in_inbox = ?, has_place = ?, body = ? WHERE job_id = ?",
        job.status_ms if job.status in job_status.ENDED else _FOR_EVER,
        needs_person and job.need != Need.NEED_APPROVAL and not job.is_cleaned,
        not job.is_cleaned,
        job.SerializeToString(),
        job.job_id,
    )


def _show_on_board(tx: Tx, job: Job) -> None:
    state, lane = _LANE_STATES[job.status], lanes.find_run(tx, f"{job.job_id}-{job.lane_run}")
    if lane and lane.state in board.TERMINAL:
        if state == lane.state:
            return
        job.lane_run, lane = job.lane_run + 1, None
    lane = lane or Lane(task=TASK, lane=job.name, kind=LANE_KIND_JOB, run_id=f"{job.job_id}-{job.lane_run}")
    lane.session, lane.program, lane.tier = job.session, job.agent, sessions.get_session(tx, job.session).tier
    # The job's own reason can quote the agent, and the board holds only metadata.
    exit_code = {board.DONE: 0, board.FAILED: 1}.get(state)
    lanes.move(tx, lane, Finding(state, f"The job's status is {word(JobStatus, job.status)}.", exit_code))
