"""Which waiting jobs start now, and what the others wait for. Pure, like rules.py."""

from collections.abc import Iterator, Mapping, Sequence

from supervisor_kernel.jobs.rules import Decision
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.job_status import CANCELLED, ENDED, NEEDS_YOU, PAUSED, QUEUED, RUNNING, SUCCEEDED
from supervisor_proto.runtime.words import word
from supervisor_proto.v1.jobs_pb2 import Job, JobStatus, Need


def moves(unfinished: Sequence[Job], ended: Mapping[str, Job], now_ms: int) -> Iterator[tuple[Job, Decision]]:
    """`unfinished` is oldest first. `ended` has, by id, the ended jobs that any of them comes after."""
    known = {**ended, **{job.job_id: job for job in unfinished}}
    running = [job for job in unfinished if job.status == RUNNING]
    # One that waits for an approval frees its slot, but not its folder.
    asking = [job for job in unfinished if job.need == Need.NEED_APPROVAL]
    locked_out = [job for job in unfinished if job.need == Need.NEED_LOGIN]
    for job in unfinished:
        if job.status == QUEUED or (job.status == PAUSED and job.paused_until_ms <= now_ms):
            decision = _behind_another(job, known, locked_out) or _for_want_of_room(job, running, asking)
            if not decision:
                running.append(job)
                yield job, Decision(RUNNING, "It is starting.")
            elif (decision.status, decision.reason, decision.need) != (job.status, job.reason, job.need):
                yield job, decision


def _behind_another(job: Job, known: Mapping[str, Job], locked_out: Sequence[Job]) -> Decision | None:
    earlier = [] if job.is_prepared else [known[each] for each in job.spec.after]
    waited_for = [each for each in earlier if each.status not in SUCCEEDED]
    if lost := next((each for each in waited_for if each.status in ENDED), None):
        status = word(JobStatus, lost.status)
        return Decision(CANCELLED, f"It never started, because it comes after {lost.name}, which is {status}.")
    if stuck := next((each for each in waited_for if each.settled and each.need != Need.NEED_APPROVAL), None):
        return Decision(QUEUED, f"It comes after {stuck.name}, which cannot go on without you.", Need.NEED_OTHER_JOB)
    if waited_for:
        return Decision(QUEUED, f"It comes after {waited_for[0].name}.")
    # One that was given its environment since then may have a good key, and gets its own try.
    if holder := login_holder(job, [each for each in locked_out if each.status_ms >= job.armed_ms]):
        return held_by(holder)
    return None


def login_holder(job: Job, others: Sequence[Job]) -> Job | None:
    holders = (each for each in others if (each.status, each.need) == (NEEDS_YOU, Need.NEED_LOGIN))
    return next((each for each in holders if each.engine_key == job.engine_key and each.job_id != job.job_id), None)


def held_by(holder: Job) -> Decision:
    return Decision(QUEUED, f"It is held, because the login failed for {holder.name}.", Need.NEED_OTHER_JOB)


def _for_want_of_room(job: Job, running: Sequence[Job], asking: Sequence[Job]) -> Decision | None:
    if other := next((each for each in [*running, *asking] if each.place.worktree == job.place.worktree), None):
        return Decision(QUEUED, f"It waits for {other.name}, which works in the same folder.")
    if len(running) >= (job.spec.parallel or limits.PARALLEL_JOBS):
        return Decision(QUEUED, "It waits for a free slot.")
    return None
