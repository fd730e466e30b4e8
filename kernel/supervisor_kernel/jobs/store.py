"""The record of jobs."""

from collections.abc import Iterator
from contextlib import contextmanager

from supervisor_kernel.db.transaction import Reader, Tx, Value
from supervisor_kernel.events import store as events
from supervisor_kernel.jobs import first_release, grading, transitions
from supervisor_kernel.jobs.transitions import Move
from supervisor_kernel.lanes import store as lanes
from supervisor_kernel.lanes.rules import Finding
from supervisor_kernel.sessions import log, spending
from supervisor_kernel.sessions import store as sessions
from supervisor_proto.runtime.errors import NotFound
from supervisor_proto.runtime.records import board, job_status
from supervisor_proto.runtime.text import one_line
from supervisor_proto.runtime.words import spoken, word
from supervisor_proto.v1.events_pb2 import Event
from supervisor_proto.v1.jobs_pb2 import Hold, Job, JobStatus, Need
from supervisor_proto.v1.lanes_pb2 import LANE_KIND_JOB, Lane
from supervisor_proto.v1.proof_pb2 import Grade
from supervisor_proto.v1.records_pb2 import JobProgress, LogEntry, Session

TASK = "jobs"
# Touched by a change of status or need.
QUEUE_TOPIC = "job queue"
# The cause of every job that a kernel's death has stopped.
KERNEL_GONE = "kernel"

_FOR_EVER = 2**63 - 1
_LANE_STATES = {
    **dict.fromkeys(job_status.ENDED, board.FAILED),
    **dict.fromkeys(job_status.SUCCEEDED, board.DONE),
    job_status.QUEUED: board.QUIET,
    job_status.PAUSED: board.QUIET,
    job_status.RUNNING: board.RUNNING,
    job_status.NEEDS_YOU: board.WAITING_INPUT,
}
_REASONS = {
    job_status.NEEDS_YOU: "The job needs you.",
    job_status.FAILED: "The job has failed.",
    job_status.UNVERIFIED: "The job has finished, and there is no check to prove it.",
    job_status.QUEUED: "The job is queued, and has yet to have its turn.",
    job_status.PAUSED: "The job is paused, and will go on by itself.",
}


def get(db: Reader, name_or_id: str) -> Job:
    """A name that was used more than once means the latest."""
    if named := _load(db, "WHERE name = ? ORDER BY seq DESC LIMIT 1", name_or_id):
        return named[0]
    try:
        return by_id(db, name_or_id)
    except NotFound:
        raise NotFound(f"There is no job {one_line(name_or_id)!r}. See `agent-supervisor job list`.") from None


def by_id(db: Reader, job_id: str) -> Job:
    return first_release.upgraded(db.load_by_prefix(Job, "job", job_id))


def exists(db: Reader, job_id: str) -> bool:
    return bool(db.value("SELECT 1 FROM jobs WHERE job_id = ?", job_id))


def handle_of(db: Reader, job: Job) -> str:
    """What names this job, and no other, in a command."""
    has_namesake = db.value("SELECT 1 FROM jobs WHERE name = ? AND job_id != ? LIMIT 1", job.name, job.job_id)
    return job.job_id[:8] if has_namesake else job.name


def lane_of(db: Reader, job: Job) -> Lane | None:
    return lanes.find_run(db, f"{job.job_id}-{job.scheduling.lane_run}")


def with_usage(db: Reader, job: Job) -> Job:
    usage, job.is_unpriced = spending.of_tree(db, sessions.get_session(db, job.session))
    job.usage.CopyFrom(usage)
    return job


def since(db: Reader, since_ms: int) -> list[Job]:
    return _load(db, "INDEXED BY jobs_by_end WHERE until_ms >= ? ORDER BY seq", since_ms)


def unlanded_or_since(db: Reader, since_ms: int) -> list[Job]:
    jobs = _load(db, "WHERE until_ms >= ? OR has_place ORDER BY seq", since_ms)
    return [job for job in jobs if job.status != job_status.MERGED or job.status_ms >= since_ms]


def unfinished(db: Reader) -> list[Job]:
    return since(db, _FOR_EVER)


def cancelled_after(db: Reader, job: Job) -> list[Job]:
    """The cancelled jobs that ended since `job` was queued, if it is one that any could be waiting for."""
    # Only a job that has ended before can have cancelled others, and that began a new run on the board.
    if not job.scheduling.lane_run:
        return []
    ended = _load(db, "WHERE until_ms >= ? AND until_ms < ? ORDER BY seq", job.created_ms, _FOR_EVER)
    return [each for each in ended if each.status == job_status.CANCELLED]


def before(db: Reader, job: Job, *, only_unmerged: bool = False) -> list[Job]:
    """The jobs whose work is on its branch."""
    found: dict[str, Job] = {}
    waiting = list(job.spec.after)
    while waiting:
        earlier = by_id(db, waiting.pop())
        is_held = earlier.place.branch and earlier.place.repository == job.place.repository
        if is_held and earlier.job_id not in found and not (only_unmerged and earlier.status == job_status.MERGED):
            found[earlier.job_id] = earlier
            waiting += [each for each in earlier.spec.after if exists(db, each)]
    return list(found.values())


def of_request(db: Reader, request_id: str) -> list[Job]:
    return _load(db, "WHERE request_id = ? ORDER BY seq", request_id)


def in_inbox(db: Reader) -> list[Job]:
    return _load(db, "WHERE in_inbox")


def ended_with_a_place(db: Reader) -> list[Job]:
    return _load(db, "WHERE has_place AND until_ms < ? ORDER BY seq", _FOR_EVER)


def holds(db: Reader) -> dict[str, Hold]:
    return {hold.key: hold for hold in db.load_all(Hold, "SELECT body FROM holds")}


def save_hold(tx: Tx, hold: Hold) -> None:
    tx.execute("REPLACE INTO holds VALUES (?, ?)", hold.key, hold.SerializeToString())
    tx.topics.add(QUEUE_TOPIC)


def lift_hold(tx: Tx, key: str) -> None:
    if tx.rows("DELETE FROM holds WHERE key = ? RETURNING 1", key):
        tx.topics.add(QUEUE_TOPIC)


def save_session_of(tx: Tx, job: Job, session: Session) -> None:
    """The job's session enforces its budget, at the prices of its engine, hides its keys and has its sandbox."""
    session.sandbox.CopyFrom(job.spec.settings.sandbox)
    session.allowance.CopyFrom(job.spec.budgets.allowance)
    session.allowance.ClearField("prices")
    engine = job.engines[job.current_engine]
    if engine.HasField("prices"):
        session.allowance.prices.CopyFrom(engine.prices)
    names = {engine.worker.api_key_env for engine in [*job.engines, job.reviewer]}
    session.key_variables[:] = sorted({*session.key_variables, *names} - {""})
    sessions.save_session(tx, session)


def attempt_state(db: Reader, attempt_id: str) -> tuple[bool, bool]:
    """Whether it is running, and whether it waits for an approval. Cheap, since it is asked at each of its entries."""
    sql = "SELECT running, EXISTS (SELECT 1 FROM approvals WHERE attempt_id = ?1 AND pending) FROM attempts "
    running, waits = db.rows(sql + "WHERE attempt_id = ?1", attempt_id)[0]
    return bool(running), bool(waits)


def insert(tx: Tx, job: Job, request_id: str) -> Job:
    tx.execute("INSERT INTO jobs VALUES (NULL, ?, ?, ?, 0, FALSE, TRUE, x'')", job.job_id, job.name, request_id)
    job.created_ms = job.scheduling.environment_ms = tx.now_ms
    _save(tx, Job(), job)
    return job


@contextmanager
def changing(tx: Tx, job_id: str) -> Iterator[Job]:
    """The one way to change a job. Its event, its lane and its line in the session's log follow by themselves."""
    before, job = by_id(tx, job_id), by_id(tx, job_id)
    yield job
    _save(tx, before, job)


def move(job: Job, to: Move) -> None:
    """The one place where a job's status changes. Call it inside `changing`."""
    transitions.check(job, to.status)
    job.status, job.reason, job.need = to.status, to.reason, to.need
    job.cause, job.paused_until_ms = to.cause, to.paused_until_ms


def announce(tx: Tx, job: Job, status: str, before: str = "") -> None:
    events.append(
        tx, Event(kind="job", subject=job.job_id, task=TASK, lane=job.name, from_status=before, to_status=status)
    )


def _load(db: Reader, where: str, *args: Value) -> list[Job]:
    return [first_release.upgraded(job) for job in db.load_all(Job, f"SELECT body FROM jobs {where}", *args)]


def _save(tx: Tx, before: Job, job: Job) -> None:
    # Nobody knows how long a dead kernel had been gone.
    if before.status == job_status.RUNNING and job.cause != KERNEL_GONE:
        job.running_ms += tx.now_ms - before.updated_ms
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
        (needs_person or job_status.is_stuck_unpublished(job))
        and job.need != Need.NEED_APPROVAL
        and not job.is_cleaned,
        not job.is_cleaned,
        job.SerializeToString(),
        job.job_id,
    )


def _show_on_board(tx: Tx, job: Job) -> None:
    state, lane = _LANE_STATES[job.status], lane_of(tx, job)
    if lane and lane.state in board.TERMINAL and state != lane.state:
        job.scheduling.lane_run, lane = job.scheduling.lane_run + 1, None
    lane = lane or Lane(task=TASK, lane=job.name, kind=LANE_KIND_JOB, run_id=f"{job.job_id}-{job.scheduling.lane_run}")
    lane.session, lane.program = job.session, job.engines[job.current_engine].agent
    lane.tier = sessions.get_session(tx, job.session).tier
    lane.job_status, lane.job_grade = word(JobStatus, job.status), word(Grade, grading.grade_of(job))
    # The job's own reason can quote the agent, and the board holds only metadata.
    exit_code = {board.DONE: 0, board.FAILED: 1}.get(state)
    reason = _REASONS.get(job.status, f"The job is {spoken(lane.job_status)}.")
    lanes.move(tx, lane, Finding(state, reason, exit_code, lane.ended_ms))
