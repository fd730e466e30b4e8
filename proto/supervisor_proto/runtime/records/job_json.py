"""A job as the JSON that commands print and the web server sends."""

import shlex
import time

from supervisor_proto.runtime.records.actions import command_for
from supervisor_proto.runtime.records.board_json import Json
from supervisor_proto.runtime.records.job_status import RUNNING, passed
from supervisor_proto.runtime.records.json_form import to_json
from supervisor_proto.runtime.words import word
from supervisor_proto.v1.jobs_pb2 import CommandRun, Job, JobStatus, Need, Shift
from supervisor_proto.v1.proof_pb2 import Grade, Proof
from supervisor_proto.v1.pulls_pb2 import PullState


def job_json(job: Job) -> Json:
    changes, place = job.changes, job.place
    has_worktree = job.is_prepared and not job.is_cleaned
    return {
        "job_id": job.job_id,
        "name": job.name,
        "status": word(JobStatus, job.status),
        "reason": job.reason,
        "need": word(Need, job.need) or None,
        "next": command_for(job.next) or None,
        "action": to_json(job.next) if job.next.verb else None,
        "handle": job.handle,
        "questions": [to_json(each) for each in job.questions],
        "prompt": job.spec.prompt,
        "agent": job.agent,
        "session": job.session,
        "index": job.index,
        "host": host_of(job) or None,
        "cluster": to_json(job.spec.cluster) if job.spec.HasField("cluster") else None,
        "attempts": job.attempts,
        "nudges": job.nudges,
        "branch": place.branch or None,
        "target": place.target or None,
        "worktree": place.worktree if has_worktree or not job.settled else None,
        "claim": job.claim or None,
        "check": _run_json(job.spec.check, job.check)
        | {
            "failing_tests": [each.name for each in job.check.tests.failures],
            "passed_before": passed(job.check_before) if job.HasField("check_before") else None,
            "changed_from": next((each.before for each in job.amendments if each.setting == "check"), None),
        },
        "proof": proof_json(job.proof),
        "candidates": list(job.rivals),
        "rank": job.rank or None,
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
        "squash": job.spec.squash,
        "hooks": job.spec.hooks,
        "squash_message": job.squash_message or None,
        "forced": bool(job.landing.forced_from),
        "sandbox": to_json(job.spec.settings.sandbox) if job.spec.settings.sandbox.enabled else None,
        "refused": [to_json(each) for each in job.refusals],
        "after": list(job.spec.after),
        "issue": to_json(job.spec.issue) if job.spec.HasField("issue") else None,
        "pull_request": pull_request_json(job),
        "publish_problem": job.publication.problem or None,
        "resume_command": resume_command(job) or None,
        "timeline": [to_json(each) for each in job.timeline],
        "running_ms": running_ms(job),
        "created_ms": job.created_ms,
        "paused_until_ms": job.paused_until_ms or None,
    }


def proof_json(proof: Proof) -> Json:
    return {
        "grade": word(Grade, proof.grade),
        "findings": [to_json(each) for each in proof.findings],
        "trials": [to_json(each) for each in proof.trials],
        "tests": to_json(proof.tests) if proof.HasField("tests") else None,
        "untested": [to_json(each) for each in proof.untested],
        "review": to_json(proof.review) if proof.HasField("review") else None,
    }


def pull_request_json(job: Job) -> Json | None:
    pull, pushes = job.publication.pull, job.publication.pushes
    if not pull.number:
        return None
    return {
        "number": pull.number,
        "url": pull.url,
        "state": word(PullState, pull.state),
        "draft": pull.is_draft,
        "commit": pushes[-1].commit if pushes else None,
        "has_latest_work": bool(pushes) and pushes[-1].work_commit == job.changes.commit,
    }


def host_of(job: Job) -> str:
    """Where it runs, or last ran. Empty for a job that has yet to reach a node of its cluster."""
    return job.placement.host if job.spec.HasField("cluster") else "local"


def resume_command(job: Job) -> str:
    if not job.agent_session_id or job.is_cleaned:
        return ""
    return f"cd {shlex.quote(job.place.root)} && {job.resume_command} {shlex.quote(job.agent_session_id)}"


def running_ms(job: Job) -> int:
    since_last_change = time.time_ns() // 1_000_000 - job.updated_ms if job.status == RUNNING else 0
    return job.running_ms + since_last_change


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
