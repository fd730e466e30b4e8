"""One job in words and as JSON. What the agent claimed is kept apart from what the supervisor saw."""

import shlex
import time

from supervisor_clients.display.narration import describe_usage
from supervisor_clients.display.next_steps import on_state_file
from supervisor_clients.display.output import clock_time
from supervisor_clients.display.shapes import Json
from supervisor_proto.runtime.records.actions import command_for
from supervisor_proto.runtime.records.job_status import (
    RUNNING,
    SUCCEEDED,
    changed_nothing,
    describe_failure,
    failed_before,
    passed,
)
from supervisor_proto.runtime.records.json_form import to_json
from supervisor_proto.runtime.text import one_line, visible
from supervisor_proto.runtime.words import count, format_age, some, word
from supervisor_proto.v1.git_pb2 import ChangeKind
from supervisor_proto.v1.jobs_pb2 import CommandRun, Job, JobStatus, Need, Shift

_MOST_PATHS = 5
_LAST_LINES = 15


def job_json(job: Job) -> Json:
    changes, place = job.changes, job.place
    has_worktree = job.is_prepared and not job.is_cleaned
    return {
        "job_id": job.job_id,
        "name": job.name,
        "status": word(JobStatus, job.status),
        "reason": job.reason,
        "need": word(Need, job.need) or None,
        "next": next_step(job) or None,
        "action": to_json(job.next) if job.next.verb else None,
        "handle": job.handle,
        "questions": [to_json(each) for each in job.questions],
        "prompt": job.spec.prompt,
        "agent": job.agent,
        "session": job.session,
        "index": job.index,
        "attempts": job.attempts,
        "nudges": job.nudges,
        "branch": place.branch or None,
        "target": place.target or None,
        "worktree": place.worktree if has_worktree or not job.settled else None,
        "claim": job.claim or None,
        "check": _run_json(job.spec.check, job.check)
        | {
            "passed_before": passed(job.check_before) if job.HasField("check_before") else None,
            "changed_from": next((each.before for each in job.amendments if each.setting == "check"), None),
        },
        "setup": _run_json(job.spec.setup, job.setup),
        "git": {
            "changed": [each.path for each in changes.files],
            "commit": changes.commit or None,
            "insertions": changes.insertions,
            "deletions": changes.deletions,
            "tests_changed": [each.path for each in changes.tests],
            "protected_changed": list(changes.protected),
            "not_committed": list(changes.strays),
            "changed_by_set_up": list(changes.withheld),
            "remarks": list(changes.remarks),
        },
        "usage": to_json(job.usage),
        "unpriced": job.is_unpriced,
        "worked_by": [_shift_json(shift) for shift in job.shifts],
        "amendments": [to_json(each) for each in job.amendments],
        "forced": bool(job.landing.forced_from),
        "refused": [to_json(each) for each in job.refusals],
        "after": list(job.spec.after),
        "resume_command": resume_command(job) or None,
        "timeline": [to_json(each) for each in job.timeline],
        "running_ms": running_ms(job),
        "created_ms": job.created_ms,
        "paused_until_ms": job.paused_until_ms or None,
    }


def next_step(job: Job) -> str:
    return on_state_file(command_for(job.next))


def resume_command(job: Job) -> str:
    if not job.agent_session_id or job.is_cleaned:
        return ""
    return f"cd {shlex.quote(job.place.root)} && {job.resume_command} {shlex.quote(job.agent_session_id)}"


def check(job: Job) -> str:
    if not job.spec.check:
        return "none was given"
    command = f"`{one_line(job.spec.check, 120)}`"
    if not job.HasField("check"):
        return f"{command} has not run on its work"
    outcome = "passed" if passed(job.check) else describe_failure(job.check)
    stale = " on earlier files" if job.check.tree != job.changes.tree else ""
    before = " (it was not run before the work)"
    if failed_before(job):
        before = " (it failed before any work)"
    elif passed(job.check_before):
        before = " (it already passed before any work)"
    return f"{command} {outcome}{stale}{before}"


def diff_size(job: Job) -> str:
    changes = job.changes
    if not job.place.repository:
        return "outside Git"
    if changed_nothing(job):
        return "no change"
    return f"{count(changes.file_count, 'file')} +{changes.insertions:,} -{changes.deletions:,}"


def set_up_output(job: Job) -> str:
    """The end of it, if it failed."""
    has_failed = job.HasField("setup") and not passed(job.setup)
    return "\n".join(one_line(line, 200) for line in job.setup.output.splitlines()[-_LAST_LINES:]) if has_failed else ""


def worked_by(job: Job) -> list[str]:
    """Empty unless more than one engine had a hand in it."""
    lines = []
    for shift in job.shifts if len(job.shifts) > 1 else []:
        who = f"{shift.agent} ({shift.model})" if shift.model else shift.agent
        did = f"changed {some(shift.changed)}" if shift.changed else "changed nothing"
        then = f", and handed over: {one_line(shift.handed_over_because, 150)}" if shift.handed_over_because else ""
        lines.append(f"{who} {did}{then}")
    return lines


def on_the_way(job: Job) -> list[str]:
    """Each time that it was sent back or stopped, before it came to where it is."""
    earlier = [each for each in job.timeline if each.reason != job.reason and each.status not in SUCCEEDED]
    return [f"{clock_time(each.at_ms)} {one_line(each.reason, 200)}" for each in earlier]


def running_ms(job: Job) -> int:
    since_last_change = time.time_ns() // 1_000_000 - job.updated_ms if job.status == RUNNING else 0
    return job.running_ms + since_last_change


def spend(job: Job) -> str:
    took = format_age(running_ms(job)) if job.started_ms else ""
    parts = [count(job.attempts, "attempt"), job.nudges and count(job.nudges, "nudge"), describe_usage(job.usage), took]
    return ", ".join(map(str, filter(None, parts)))


def flags(job: Job) -> list[str]:
    """What a reviewer should look at before trusting it."""
    tests, protected = job.changes.tests, job.changes.protected
    found = [f"test {word(ChangeKind, each.kind)}: {one_line(each.path)}" for each in tests[:_MOST_PATHS]]
    found += [f"{count(len(tests) - _MOST_PATHS, 'more test file')} changed"] if len(tests) > _MOST_PATHS else []
    found += [f"protected path changed: {one_line(path)}" for path in protected[:_MOST_PATHS]]
    found += [f"made or edited, but not on the branch: {one_line(path)}" for path in job.changes.strays[:_MOST_PATHS]]
    if job.changes.withheld:
        found.append(f"left out, as changed by the set-up or Git's settings: {some(job.changes.withheld)}")
    found += map(visible, job.changes.remarks)
    found += [
        f"--{each.setting} was changed from `{one_line(each.before)}` to `{one_line(each.after)}`"
        for each in job.amendments
    ]
    if job.landing.forced_from:
        found.append(f"merged by force while {word(JobStatus, job.landing.forced_from)}")
    return found + [f"refused `{each.summary}`, which {each.flag} would allow" for each in job.refusals]


def _shift_json(shift: Shift) -> Json:
    return {
        "agent": shift.agent,
        "model": shift.model or None,
        "attempt_ids": list(shift.attempt_ids),
        "changed": list(shift.changed),
        "handed_over_because": shift.handed_over_because or None,
    }


def _run_json(command: str, run: CommandRun) -> Json:
    exit_code = run.exit_code if run.HasField("exit_code") else None
    return {"command": command or None, "exit_code": exit_code, "output": run.output or None}
