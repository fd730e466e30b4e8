"""One job in words and as JSON. What the agent claimed is kept apart from what the supervisor saw."""

import shlex

from supervisor_clients.cli.narration import describe_usage
from supervisor_clients.cli.next_steps import on_state_file
from supervisor_clients.cli.shapes import Json
from supervisor_proto.runtime.job_status import describe_failure, next_command, passed
from supervisor_proto.runtime.json_form import to_json
from supervisor_proto.runtime.text import one_line
from supervisor_proto.runtime.words import count, format_age, word
from supervisor_proto.v1.git_pb2 import ChangeKind
from supervisor_proto.v1.jobs_pb2 import CommandRun, Job, JobStatus, Need

_MOST_PATHS = 5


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
        | {"passed_before": passed(job.check_before) if job.HasField("check_before") else None},
        "setup": _run_json(job.spec.setup, job.setup),
        "git": {
            "changed": [each.path for each in changes.files],
            "commit": changes.commit or None,
            "insertions": changes.insertions,
            "deletions": changes.deletions,
            "tests_changed": [each.path for each in changes.tests],
            "protected_changed": list(changes.protected),
            "not_committed": list(changes.strays),
        },
        "usage": to_json(job.usage),
        "refused": [to_json(each) for each in job.refusals],
        "after": list(job.spec.after),
        "resume_command": resume_command(job) or None,
        "created_ms": job.created_ms,
        "paused_until_ms": job.paused_until_ms or None,
    }


def next_step(job: Job) -> str:
    return on_state_file(next_command(job))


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
    return (
        f"{command} {outcome}{stale} (it {'already passed' if passed(job.check_before) else 'failed'} before any work)"
    )


def diff_size(job: Job) -> str:
    changes = job.changes
    if not job.place.repository:
        return "outside Git"
    return (
        f"{count(changes.file_count, 'file')} +{changes.insertions:,} -{changes.deletions:,}"
        if changes.files
        else "no change"
    )


def spend(job: Job) -> str:
    took = format_age((job.status_ms if job.settled else job.updated_ms) - job.started_ms) if job.started_ms else ""
    parts = [count(job.attempts, "attempt"), job.nudges and count(job.nudges, "nudge"), describe_usage(job.usage), took]
    return ", ".join(map(str, filter(None, parts)))


def flags(job: Job) -> list[str]:
    """What a reviewer should look at before trusting it."""
    tests, protected = job.changes.tests, job.changes.protected
    found = [f"test {word(ChangeKind, each.kind)}: {one_line(each.path)}" for each in tests[:_MOST_PATHS]]
    found += [f"{count(len(tests) - _MOST_PATHS, 'more test file')} changed"] if len(tests) > _MOST_PATHS else []
    found += [f"protected path changed: {one_line(path)}" for path in protected[:_MOST_PATHS]]
    found += [f"made or edited, but not on the branch: {one_line(path)}" for path in job.changes.strays[:_MOST_PATHS]]
    return found + [f"refused `{each.summary}`, which {each.flag} would allow" for each in job.refusals[:_MOST_PATHS]]


def _run_json(command: str, run: CommandRun) -> Json:
    exit_code = run.exit_code if run.HasField("exit_code") else None
    return {"command": command or None, "exit_code": exit_code, "output": run.output or None}
