"""Jobs and diffs as the review page gets them. The keys of `job show --json` mean the same here."""

from collections.abc import Sequence

from supervisor_gateway.web.review.markdown import markdown_tree
from supervisor_proto.runtime.records import job_status as status
from supervisor_proto.runtime.records.board_json import Json
from supervisor_proto.runtime.records.job_groups import group_of
from supervisor_proto.runtime.records.job_json import job_json
from supervisor_proto.runtime.records.json_form import to_json
from supervisor_proto.runtime.words import word
from supervisor_proto.v1.common_pb2 import Authority
from supervisor_proto.v1.jobs_pb2 import NEED_APPROVAL, Job, JobStatus, Need, ReadJobDiffResponse
from supervisor_proto.v1.proof_pb2 import GRADE_PASSES, TRIAL_KIND_BASE, Grade, Trial
from supervisor_proto.v1.records_pb2 import Approval

_ROW_TEXT_CHARS = 1000
_ROW_PATHS = 20


def is_discarded(job: Job) -> bool:
    return job.is_cleaned and job.status != status.MERGED


def possible_acts(job: Job) -> list[str]:
    """Those that are worth a button. The kernel has the last word."""
    if job.status == status.MERGED or job.is_cleaned:
        return []
    is_at_work = job.status == status.RUNNING or job.need == NEED_APPROVAL
    has_stopped = not is_at_work and job.status in (*status.ENDED, status.NEEDS_YOU)
    has_branch = has_stopped and job.is_prepared and bool(job.place.branch)
    has_work = has_branch and job.changes.file_count > 0
    has_succeeded = job.status in status.SUCCEEDED
    possible = {
        "reply": True,
        "merge": has_work and has_succeeded,
        "force_merge": has_work and not has_succeeded,
        "pr": has_work and has_succeeded,
        "rebase": has_branch,
        "prove": has_work and has_succeeded and job.proof.grade == GRADE_PASSES and not job.proof.trials,
        "resume": has_stopped or job.status == status.PAUSED,
        "cancel": job.status not in status.ENDED,
        "discard": has_stopped,
    }
    return [act for act, is_possible in possible.items() if is_possible]


def row_json(job: Job) -> Json:
    """Small, since there may be hundreds."""
    changes = job.changes
    return _common_json(job) | {
        "job_id": job.job_id,
        "name": job.name,
        "handle": job.handle,
        "status": word(JobStatus, job.status),
        "need": word(Need, job.need) or None,
        "reason": job.reason[:_ROW_TEXT_CHARS],
        "prompt": job.spec.prompt[:_ROW_TEXT_CHARS],
        "action": to_json(job.next) if job.next.verb else None,
        "agent": job.agent,
        "attempts": job.attempts,
        "target": job.place.target or None,
        "proof": {"grade": word(Grade, job.proof.grade)},
        "candidates": list(job.rivals),
        "rank": job.rank or None,
        "git": {
            "changed": [each.path for each in changes.files[:_ROW_PATHS]],
            "commit": changes.commit or None,
            "insertions": changes.insertions,
            "deletions": changes.deletions,
        },
        "usage": to_json(job.usage),
        "unpriced": job.is_unpriced,
    }


def whole_json(job: Job, claim: str, approvals: Sequence[Approval]) -> Json:
    shown = job_json(job) | _common_json(job)
    trials = list(job.proof.trials)
    if trials and job.base_trial.commit == job.place.base and all(each.kind != TRIAL_KIND_BASE for each in trials):
        trials.insert(0, job.base_trial)
    shown["proof"] |= {
        "trials": [_trial_json(each) for each in trials],
        "test_edits": [to_json(each) for each in job.proof.outline.test_edits],
        "untried_hunks": job.proof.untried_hunks,
    }
    shown["check"] |= {
        "effect_id": job.check.effect_id or None,
        "passed": status.passed(job.check) if job.HasField("check") else None,
        "is_stale": job.HasField("check") and job.check.tree != job.changes.tree,
    }
    shown["setup"] |= {
        "effect_id": job.setup.effect_id or None,
        "passed": status.passed(job.setup) if job.HasField("setup") else None,
    }
    return shown | {
        "claim": claim or None,
        "claim_markdown": markdown_tree(claim),
        "approvals": [to_json(each) for each in approvals],
        "tree": job.changes.tree or None,
        "settled": job.settled,
        "revision": job.revision,
        "discarded": is_discarded(job),
        "model": job.spec.settings.engine.model or None,
        "authority": word(Authority, job.spec.settings.authority),
    }


def diff_json(answer: ReadJobDiffResponse) -> Json:
    return to_json(answer.diff) | {"commit": answer.commit or None}


def _common_json(job: Job) -> Json:
    return {
        "project": job.place.repository or job.place.root,
        "group": group_of(job).key,
        "acts": possible_acts(job),
        "is_named": bool(job.spec.name),
        "file_count": job.changes.file_count,
        "status_ms": job.status_ms,
    }


def _trial_json(trial: Trial) -> Json:
    return to_json(trial) | {"title": status.describe_trial(trial.kind)}
