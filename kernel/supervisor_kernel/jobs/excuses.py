"""Telling when a set-up or a check failed because of the machine, and not the code. Pure, like rules.py.

All there is to go by is the command's output, and a test may print anything. So an excuse is good only so many times
in a row, after which the failure counts. What a sandbox refused would be refused again, so that is no excuse.
"""

import re

from supervisor_kernel.jobs import holds
from supervisor_kernel.jobs.holds import Setback
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.records.job_status import passed
from supervisor_proto.runtime.text import one_line
from supervisor_proto.v1.jobs_pb2 import CommandRun, Job, Obstacle

_NO_ROOM = "No space left on device|ENOSPC|Disk quota exceeded"
_NO_NETWORK = (
    "ENOTFOUND|EAI_AGAIN|ENETUNREACH|name resolution|Could not resolve host|Network is unreachable|dns error"
    # All that curl says when a sandbox's proxy has met one of those.
    "|tunnel failed, response 502"
)
_NO_SERVER = "ECONNREFUSED|ECONNRESET|ETIMEDOUT|Connection (refused|reset|timed out)|Service Unavailable|Bad Gateway"
# An installer removes what it had written when the disk fills, so by then there is some room again.
_LITTLE_ROOM_BYTES = 2048 * limits.MIB

# With the back-off between tries, these come to about a minute, a quarter of an hour, and a night.
_FEW_TIMES = 4
_MANY_TIMES = 25
_ALL_NIGHT = 250


def for_set_up(job: Job, run: CommandRun, free_bytes: int, *, has_passed_before: bool) -> Setback | None:
    """One that has never passed is more likely to name a wrong address."""
    excused = job.progress.excused_failures
    said = ""
    if excused < (_ALL_NIGHT if has_passed_before else _FEW_TIMES):
        said = _line_with(_NO_NETWORK, run)
    if has_passed_before and excused < _MANY_TIMES:
        said = said or _line_with(_NO_SERVER, run)
    said = "" if run.was_blocked else said
    no_network = Setback(holds.set_up_key(job), Obstacle.OBSTACLE_NO_NETWORK, f"The set-up said: {said}")
    return _full_disk(job, run, free_bytes, _MANY_TIMES) or (no_network if said else None)


def for_check(job: Job, run: CommandRun, free_bytes: int) -> Setback | None:
    """What the check said before any work is part of how it fails, and no excuse."""
    said = "" if run.was_blocked or _line_with(_NO_NETWORK, job.check_before) else _line_with(_NO_NETWORK, run)
    if said and job.HasField("check_before") and job.progress.excused_failures < _MANY_TIMES:
        return Setback(holds.NO_KEY, Obstacle.OBSTACLE_NO_NETWORK, f"The check said: {said}")
    return None if _line_with(_NO_ROOM, job.check_before) else _full_disk(job, run, free_bytes, _FEW_TIMES)


def _full_disk(job: Job, run: CommandRun, free_bytes: int, most_times: int) -> Setback | None:
    said = _line_with(_NO_ROOM, run)
    if not (said and 0 < free_bytes < _LITTLE_ROOM_BYTES and job.progress.excused_failures < most_times):
        return None
    return Setback(
        holds.DISK_KEY, Obstacle.OBSTACLE_FULL_DISK, f"The disk that holds {job.place.worktree} is full: {said}"
    )


def _line_with(signs: str, run: CommandRun) -> str:
    lines = [] if passed(run) else run.output.splitlines()
    return next((one_line(line, 200) for line in lines if re.search(rf"\b({signs})\b", line, re.IGNORECASE)), "")
