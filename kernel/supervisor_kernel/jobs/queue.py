"""Which waiting jobs start now, and what the others wait for. Pure, like rules.py."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from supervisor_kernel.jobs import holds as hold_rules
from supervisor_kernel.jobs import wording
from supervisor_kernel.jobs.transitions import Move
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.records.job_status import CANCELLED, ENDED, PAUSED, QUEUED, RUNNING, SUCCEEDED
from supervisor_proto.runtime.words import word
from supervisor_proto.v1.jobs_pb2 import Hold, Job, JobStatus, Need

# While a job has one of these, others with its login are held.
ACCOUNT_NEEDS = {Need.NEED_LOGIN, Need.NEED_CREDIT}

# A provider can fail on one job's request alone, so this often the probe is a job that has not begun.
_FRESH_PROBE_EVERY = 4


@dataclass(frozen=True)
class Seats:
    """How the search for a node stands, for the jobs that are to run on a cluster. Each is by the job's id."""

    ready: Collection[str] = ()
    reasons: Mapping[str, str] = field(default_factory=dict)
    # No node could take them, however much room there were.
    blocked: Collection[str] = ()


_NO_SEATS = Seats()


@dataclass
class Plan:
    moves: dict[str, Move] = field(default_factory=dict)
    # For each job that is cancelled, the one whose failure did it.
    cancelled_by: dict[str, str] = field(default_factory=dict)
    # The holds that have a new probe.
    probed: list[Hold] = field(default_factory=list)
    # The jobs that would start if they had a node.
    seeking: list[str] = field(default_factory=list)

    @property
    def started(self) -> list[str]:
        return [job_id for job_id, move in self.moves.items() if move.status == RUNNING]


def plan(
    unfinished: Sequence[Job], ended: Mapping[str, Job], holds: dict[str, Hold], now_ms: int, seats: Seats = _NO_SEATS
) -> Plan:
    """`unfinished` is oldest first. `ended` has, by id, the ended jobs that any of them comes after."""
    made, known = Plan(), {**ended, **{job.job_id: job for job in unfinished}}
    locked_out = [job for job in unfinished if job.need in ACCOUNT_NEEDS]
    ready = []
    for job in unfinished:
        if job.status not in (QUEUED, PAUSED):
            continue
        if lost := _lost_predecessor(job, known):
            made.cancelled_by[job.job_id] = lost.job_id
        if move := _behind_another(job, known, locked_out):
            made.moves[job.job_id] = move
        elif job.scheduling.not_before_ms <= now_ms or _is_overdue(job, now_ms):
            ready.append(job)

    room = _Room(unfinished, seats)
    for hold in holds.values():
        probe = _next_probe(hold, ready, holds, known, room, now_ms)
        if not probe:
            continue
        ready.remove(probe)
        made.moves[probe.job_id] = room.admit(probe)
        if made.moves[probe.job_id].status == RUNNING:
            hold.probe_job_id = probe.job_id
            hold.retry_at_ms = now_ms + hold_rules.wait_ms(hold.failures + 1, now_ms - hold.since_ms)
            made.probed.append(hold)
    for job in ready:
        # One that is past its deadline starts only to end.
        obstacle = None if _is_overdue(job, now_ms) else _hold_in_the_way(job, holds)
        if obstacle:
            made.moves[job.job_id] = _held(job, obstacle)
        else:
            made.moves[job.job_id] = room.wait_for(job) or room.admit(job)
    made.seeking = room.seeking
    made.moves = {job_id: move for job_id, move in made.moves.items() if _is_news(known[job_id], move)}
    return made


def next_look_ms(unfinished: Sequence[Job], holds: Mapping[str, Hold], now_ms: int) -> int | None:
    """When the passing of time alone could change the plan."""
    waiting = [job for job in unfinished if job.status in (QUEUED, PAUSED)]
    times = [hold.retry_at_ms for hold in holds.values()]
    times += [time for job in waiting for time in (job.scheduling.not_before_ms, job.scheduling.due_ms)]
    return min((time for time in times if time > now_ms), default=None)


def login_holder(job: Job, others: Sequence[Job]) -> Job | None:
    """The one of `others` that waits for a person to mend an account which `job` cannot do without."""
    holders = [each for each in others if each.need in ACCOUNT_NEEDS and each.job_id != job.job_id]
    locked = {login: holder for holder in reversed(holders) for login in _failed_logins(holder)}
    holder = locked.get(job.engines[job.current_engine].login_key)
    has_way_round = any(job.engines[each].login_key not in locked for each in hold_rules.engines_in_order(job))
    return None if holder and holder.need == Need.NEED_CREDIT and has_way_round else holder


def _failed_logins(job: Job) -> set[str]:
    ruled_out = {engine.login_key for engine in job.engines if engine.ruled_out_because}
    return {job.engines[job.current_engine].login_key, *ruled_out}


def held_by(holder: Job) -> Move:
    what = "the login failed" if holder.need == Need.NEED_LOGIN else "the account ran out of credit"
    return Move(QUEUED, f"It is held, because {what} for {holder.name}.", Need.NEED_OTHER_JOB)


class _Room:
    def __init__(self, unfinished: Sequence[Job], seats: Seats) -> None:
        self._seats = seats
        self.seeking: list[str] = []
        # The slots that those hold. They keep no job from running at home.
        self._promised = 0
        self._running = sum(job.status == RUNNING for job in unfinished)
        # One that waits for an approval frees its slot, but not its folder. So does one that is paused.
        at_work = (job for job in unfinished if job.status in (RUNNING, PAUSED) or job.need == Need.NEED_APPROVAL)
        self._folders = {job.place.worktree: job for job in at_work}

    def wait_for(self, job: Job) -> Move | None:
        other = self._folders.get(job.place.worktree)
        if other and other is not job:
            return Move(QUEUED, f"It waits for {other.name}, which works in the same folder.")
        taken = self._running + (self._promised if job.spec.HasField("cluster") else 0)
        if taken >= (job.spec.parallel or limits.PARALLEL_JOBS):
            return Move(QUEUED, "It waits for a free slot.")
        return None

    def admit(self, job: Job) -> Move:
        if job.spec.HasField("cluster") and job.job_id not in self._seats.ready:
            self.seeking.append(job.job_id)
            if job.job_id not in self._seats.blocked:
                self._promised += 1
            reason = self._seats.reasons.get(job.job_id) or "It is looking for a node."
            return Move(job.status, reason, paused_until_ms=job.paused_until_ms)
        self._running += 1
        self._folders[job.place.worktree] = job
        return Move(RUNNING, "It is starting.")


def _lost_predecessor(job: Job, known: Mapping[str, Job]) -> Job | None:
    return next((each for each in _waited_for(job, known) if each.status in ENDED), None)


def _waited_for(job: Job, known: Mapping[str, Job]) -> list[Job]:
    earlier = [] if job.is_prepared else [known[each] for each in job.spec.after]
    return [each for each in earlier if each.status not in SUCCEEDED]


def _behind_another(job: Job, known: Mapping[str, Job], locked_out: Sequence[Job]) -> Move | None:
    if lost := _lost_predecessor(job, known):
        status = word(JobStatus, lost.status)
        return Move(CANCELLED, f"It never started, because it comes after {lost.name}, which is {status}.")
    waited_for = _waited_for(job, known)
    stuck = next((each for each in waited_for if each.settled and each.need != Need.NEED_APPROVAL), None)
    if stuck:
        return Move(QUEUED, f"It comes after {stuck.name}, which cannot go on without you.", Need.NEED_OTHER_JOB)
    if waited_for:
        return Move(QUEUED, f"It comes after {waited_for[0].name}.")
    # One that was given its environment since then may have a good key, and gets its own try.
    holder = login_holder(job, [each for each in locked_out if each.status_ms >= job.scheduling.environment_ms])
    return held_by(holder) if holder else None


def _next_probe(
    hold: Hold, ready: list[Job], holds: Mapping[str, Hold], known: Mapping[str, Job], room: _Room, now_ms: int
) -> Job | None:
    last = known.get(hold.probe_job_id)
    is_being_probed = bool(last and last.status == RUNNING and last.progress.HasField("round"))
    if hold.retry_at_ms > now_ms or is_being_probed:
        return None
    able = [job for job in ready if _would_probe(job, hold, holds) and not room.wait_for(job)]
    prepared = [job for job in able if job.is_prepared]
    # While the last one is still on its way to the engine, only a job that is nearer takes its place.
    if last and last.status == RUNNING:
        able = prepared
    elif hold.failures % _FRESH_PROBE_EVERY:
        able = prepared or able
    return min(able, key=lambda job: job.status_ms, default=None)


def _would_probe(job: Job, hold: Hold, holds: Mapping[str, Hold]) -> bool:
    if hold.probe_job_id == job.job_id:
        return False
    other = hold_rules.on_other_needs(job, holds)
    return other is hold if other else any(each is hold for each in hold_rules.on_engines(job, holds))


def _hold_in_the_way(job: Job, holds: Mapping[str, Hold]) -> Hold | None:
    if other := hold_rules.on_other_needs(job, holds):
        return other
    if hold_rules.usable_engine(job, holds) is not None:
        return None
    return min(hold_rules.on_engines(job, holds), key=lambda hold: hold.retry_at_ms, default=None)


def _held(job: Job, hold: Hold) -> Move:
    if job.status == PAUSED:
        return Move(PAUSED, job.reason, paused_until_ms=job.paused_until_ms)
    return Move(QUEUED, wording.waiting(hold))


def _is_overdue(job: Job, now_ms: int) -> bool:
    return 0 < job.scheduling.due_ms <= now_ms


def _is_news(job: Job, move: Move) -> bool:
    return (move.status, move.reason, move.need) != (job.status, job.reason, job.need)
