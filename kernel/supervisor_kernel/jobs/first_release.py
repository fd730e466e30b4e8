"""Version 0.1.0 kept a job's working state in flat fields. Its records have those, and its clients may read them."""

from functools import reduce
from typing import Any

from supervisor_proto.runtime.records.job_status import CANCELLED
from supervisor_proto.v1.jobs_pb2 import Job, JobEngine

# Where each flat field now is.
_NOW_AT = {
    "round": "progress.round",
    "to_say": "progress.to_say",
    "turn_id": "progress.turn_id",
    "unchanged_in_a_row": "progress.unchanged_in_a_row",
    "attempts_before": "progress.attempts_before",
    "fault": "progress.fault",
    "replies": "wishes.replies",
    "wants_cancel": "wishes.cancel",
    "wants_rebase": "wishes.rebase",
    "pauses_in_a_row": "scheduling.setbacks",
    "armed_ms": "scheduling.environment_ms",
    "due_ms": "scheduling.due_ms",
    "lane_run": "scheduling.lane_run",
}


def upgraded(job: Job) -> Job:
    if job.engines:
        return job
    for flat, nested in _NOW_AT.items():
        _copy(job, flat, nested)
        job.ClearField(flat)  # type: ignore[arg-type]
    settings = job.spec.settings
    engine = JobEngine(engine=settings.engine, worker=settings.worker, agent=job.agent, login_key=job.engine_key)
    engine.key, engine.resume_command = f"{job.engine_key} {settings.engine.model}", job.resume_command
    if job.spec.budgets.allowance.HasField("prices"):
        engine.prices.CopyFrom(job.spec.budgets.allowance.prices)
    job.engines.append(engine)
    job.ClearField("engine_key")
    job.place.last_commit = job.changes.commit
    if job.started_ms:
        job.running_ms = job.status_ms - job.started_ms
    # The check is now added for each attempt, because it can be changed.
    del job.spec.options.allow_exactly[:]
    # That version recorded who cancelled a job in these words alone.
    if job.status == CANCELLED and job.reason.startswith("It never started"):
        job.scheduling.cancelled_by = job.spec.after[0]
    return job


def with_flat_fields(job: Job) -> Job:
    for flat, nested in _NOW_AT.items():
        _copy(job, nested, flat)
    job.engine_key = job.engines[job.current_engine].login_key
    return job


def _copy(job: Job, source: str, destination: str) -> None:
    (giver, given), (taker, taken) = _locate(job, source), _locate(job, destination)
    for field, value in giver.ListFields():
        if field.name == given:
            taker.MergeFrom(type(taker)(**{taken: value}))


def _locate(job: Job, path: str) -> tuple[Any, str]:
    *parents, name = path.split(".")
    return reduce(getattr, parents, job), name
