"""Waiting out a usage limit, an outage or a full disk. Pure, like rules.py.

If every job retried by itself, twenty would hammer a provider that is down, and each would wait out its own back-off
after it came back. So the first failure puts a hold on what failed. Jobs that need it wait, the queue lets one at a
time probe it, and the first sign of life lifts the hold for all.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from supervisor_proto.runtime import limits
from supervisor_proto.runtime.records.job_status import passed
from supervisor_proto.v1.jobs_pb2 import Hold, Job, Obstacle

DISK_KEY = "disk"
# For a setback that pauses only the job that met it.
NO_KEY = ""

# By key.
Holds = Mapping[str, Hold]

_SHORTEST_WAIT_MS = 1000


class Setback(NamedTuple):
    key: str
    obstacle: Obstacle.ValueType
    detail: str
    # Where the provider says when to come back.
    retry_at_ms: int = 0


def after(setback: Setback, hold: Hold | None, job_id: str, now_ms: int) -> Hold:
    """The hold as it stands once this job has met `setback`."""
    new = Hold(key=setback.key, since_ms=now_ms)
    if hold:
        new.CopyFrom(hold)
        # It was already at work when the hold began, and has learned nothing new.
        if hold.probe_job_id != job_id and setback.retry_at_ms <= hold.retry_at_ms:
            return new
    new.obstacle, new.detail, new.probe_job_id = setback.obstacle, setback.detail, ""
    new.failures += 1
    new.is_stated = bool(setback.retry_at_ms)
    stated_ms = max(setback.retry_at_ms, now_ms + _SHORTEST_WAIT_MS)
    new.retry_at_ms = stated_ms if new.is_stated else now_ms + wait_ms(new.failures, now_ms - new.since_ms)
    return new


def wait_ms(failures: int, lasted_ms: int = 0) -> int:
    if lasted_ms >= limits.LONG_OUTAGE_MS:
        return limits.PROBE_LATER_MS
    doublings = min(max(failures - 1, 0), 10)
    return min(limits.PROBE_FIRST_MS << doublings, limits.PROBE_EVERY_MS)


def set_up_key(job: Job) -> str:
    return f"set-up {job.place.repository} {job.spec.setup}"


def cluster_key(address: str) -> str:
    """Its hold is never probed. It lasts for as long as some job's search for a node is blocked."""
    return f"cluster {address}"


def keys_of(job: Job) -> set[str]:
    return {DISK_KEY, set_up_key(job), cluster_key(job.spec.cluster.address), *(engine.key for engine in job.engines)}


def stops(hold: Hold | None, job: Job) -> bool:
    return bool(hold and hold.probe_job_id != job.job_id)


def engines_in_order(job: Job) -> Iterator[int]:
    """The one that it is on, then those after it, then those before."""
    count = len(job.engines)
    positions = ((job.current_engine + step) % count for step in range(count))
    return (position for position in positions if not job.engines[position].ruled_out_because)


def has_engine_left(job: Job) -> bool:
    return not all(engine.ruled_out_because for engine in job.engines)


def allow_every_engine(job: Job) -> None:
    for engine in job.engines:
        engine.ruled_out_because = ""


def usable_engine(job: Job, holds: Holds) -> int | None:
    return next((each for each in engines_in_order(job) if not stops(holds.get(job.engines[each].key), job)), None)


def on_engines(job: Job, holds: Holds) -> list[Hold]:
    """Those on the engines that the job would try before it came to a usable one."""
    found = []
    for position in engines_in_order(job):
        hold = holds.get(job.engines[position].key)
        if not hold or not stops(hold, job):
            break
        found.append(hold)
    return found


def on_other_needs(job: Job, holds: Holds) -> Hold | None:
    needs_set_up = job.spec.setup and (not passed(job.setup) or job.progress.set_up_is_stale)
    keys = [DISK_KEY, set_up_key(job)] if needs_set_up else [DISK_KEY]
    return next((holds[key] for key in keys if stops(holds.get(key), job)), None)


def is_worth_telling(hold: Hold, now_ms: int) -> bool:
    """Whether it belongs in the inbox. A disk or a cluster seldom mends itself, and most outages are short."""
    if hold.obstacle in (Obstacle.OBSTACLE_FULL_DISK, Obstacle.OBSTACLE_NO_CLUSTER):
        return True
    return not hold.is_stated and now_ms - hold.since_ms >= limits.LONG_OUTAGE_MS
