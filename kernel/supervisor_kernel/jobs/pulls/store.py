"""The transactions that record what is done on a forge, and what was seen there."""

import json
import uuid
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from supervisor_kernel.attempts import lifecycle
from supervisor_kernel.db.transaction import Reader, Tx
from supervisor_kernel.effects import rules as effect_rules
from supervisor_kernel.effects import store as effects
from supervisor_kernel.jobs import requests
from supervisor_kernel.jobs import store as jobs
from supervisor_kernel.jobs.pulls import rules, wording
from supervisor_kernel.jobs.transitions import Move
from supervisor_kernel.sessions import spending
from supervisor_kernel.sessions import store as sessions
from supervisor_kernel.sessions.rules import Ending
from supervisor_proto.runtime.errors import Busy
from supervisor_proto.runtime.records.job_status import QUEUED
from supervisor_proto.v1.common_pb2 import TIER_HOSTED
from supervisor_proto.v1.forges_pb2 import Feedback, ReadPullResponse
from supervisor_proto.v1.git_pb2 import GitEvidence
from supervisor_proto.v1.jobs_pb2 import Job, Landing, ResumeJobsRequest
from supervisor_proto.v1.pulls_pb2 import PullRequest, Push
from supervisor_proto.v1.records_pb2 import ATTEMPT_STATUS_COMPLETED, Attempt, Effect
from supervisor_proto.v1.tool_host_pb2 import ToolResult

_DAY_MS = 86_400_000


class Day(NamedTuple):
    """As DailyBudget counts it."""

    cost_microusd: int
    starts: int


def last_day(db: Reader, now_ms: int) -> Day:
    since_ms, cost, starts = now_ms - _DAY_MS, 0, 0
    for job in jobs.since(db, since_ms):
        if job.spec.issue.number or job.publication.pull.number:
            cost += spending.of_tree(db, sessions.get_session(db, job.session), since_ms).usage.cost_microusd
            starts += sum(at_ms >= since_ms for at_ms in job.publication.woken_ms)
        if job.spec.issue.number and job.created_ms >= since_ms:
            starts += 1
    return Day(cost, starts)


def unsettled_effects(db: Reader, job: Job) -> list[Effect]:
    pending = [each for page in effects.pages(db, session=job.session, pending=True) for each in page]
    # An agent can ask for a tool of any name, but only ours are dispatched with no kind.
    ours = [each for each in pending if each.tool in rules.TOOLS and not each.kind]
    return [each for each in ours if each.status == effect_rules.OUTCOME_UNKNOWN]


def dispatch(tx: Tx, job_id: str, tool: str, arguments: Mapping[str, object], push: Push | None) -> Effect:
    """Like a check, each effect has an attempt of its own, with no engine."""
    with jobs.changing(tx, job_id) as job:
        if push:
            job.publication.unsettled_push.CopyFrom(push)
    attempt = Attempt(attempt_id=uuid.uuid4().hex, session=job.session, tier=TIER_HOSTED, is_own_command=True)
    attempt.agent.name, attempt.title = "supervisor", tool
    draft = Effect(effect_id=uuid.uuid4().hex, attempt_id=attempt.attempt_id, tool=tool)
    draft.arguments = json.dumps(arguments)
    lifecycle.accept_own_command(tx, attempt, draft)
    return effects.dispatch(tx, draft.effect_id)


def record_receipt(tx: Tx, job_id: str, effect: Effect, refusal: str, pull: PullRequest | None) -> None:
    """`refusal` is empty if it was done."""
    effects.record_receipt(tx, ToolResult(effect_id=effect.effect_id, ok=not refusal, text=refusal))
    _end_attempt(tx, effect)
    with jobs.changing(tx, job_id) as job:
        if effect.tool == rules.PUSH:
            _settle_push(job, has_arrived=not refusal)
        if pull:
            _note_pull(job, pull)


def record_no_receipt(tx: Tx, effect: Effect) -> None:
    """Its outcome is unknown until the next look."""
    _end_attempt(tx, effect)


def record_look(tx: Tx, job_id: str, seen: ReadPullResponse) -> None:
    with jobs.changing(tx, job_id) as job:
        for effect in unsettled_effects(tx, job):
            effect.resolved_by = "evidence"
            was_applied = rules.was_applied(effect, seen)
            effects.move(
                tx, effect, effect_rules.RESOLVED_APPLIED if was_applied else effect_rules.RESOLVED_NOT_APPLIED
            )
        if job.publication.HasField("unsettled_push"):
            _settle_push(job, has_arrived=seen.has_unsettled_push)
        if seen.HasField("pull"):
            _note_pull(job, seen.pull)


def record_request(tx: Tx, job_id: str, *, draft: bool) -> None:
    """A person's. From here on `job sync` finishes it, if it is cut short."""
    with jobs.changing(tx, job_id) as job:
        job.wishes.publish, job.publication.chosen_draft = True, draft


def record_published(tx: Tx, job_id: str, push: Push, grade: str, *, draft: bool) -> None:
    with jobs.changing(tx, job_id) as job:
        publication = job.publication
        # The remote had those files already.
        if push not in publication.pushes[-1:]:
            publication.pushes.append(push)
        publication.was_made_draft, publication.grade = draft, grade
        job.wishes.publish, publication.problem, publication.is_delayed = False, "", False


def record_problem(tx: Tx, job_id: str, problem: str, *, is_delay: bool, is_owed: bool) -> None:
    with jobs.changing(tx, job_id) as job:
        if (job.publication.problem, job.publication.is_delayed) != (problem, is_delay):
            jobs.announce(tx, job, "not_published")
        job.wishes.publish, job.publication.problem, job.publication.is_delayed = is_owed, problem, is_delay


def record_feedback(tx: Tx, seen_job: Job, feedback: Sequence[Feedback], seen: ReadPullResponse) -> list[Job]:
    """Sets the job going, with that and any commits of other people's. Returns as `resume` does."""
    commit = seen.tip if seen.has_others_commits else ""
    if jobs.by_id(tx, seen_job.job_id).revision != seen_job.revision:
        raise Busy(f"Job {seen_job.name} has changed meanwhile. The next sync looks again.")
    request = ResumeJobsRequest(job=seen_job.job_id, reply=wording.reply_of(feedback))
    resumed = requests.resume(tx, request, Job(), set())
    with jobs.changing(tx, seen_job.job_id) as job:
        jobs.move(job, Move(QUEUED, wording.news(feedback, has_commits=bool(commit))))
        # What came from the forge may go back there.
        job.progress.past_replies[:] = seen_job.progress.past_replies
        job.wishes.take_commit, job.wishes.take_fork = commit, seen.fork_commit
        job.wishes.publish = job.wishes.prove = True
        publication = job.publication
        publication.heard.extend([*(each.key for each in feedback), *filter(None, [commit])])
        publication.woken_ms.append(tx.now_ms)
        publication.problem, publication.is_delayed = "", False
        if feedback:
            publication.ci_rounds = publication.ci_rounds + 1 if rules.is_only_ci(feedback) else 0
    return resumed


def record_merge(tx: Tx, job_id: str, seen: ReadPullResponse) -> None:
    with jobs.changing(tx, job_id) as job:
        publication = job.publication
        if seen.has_landed:
            publication.landed_commit = publication.pushes[-1].work_commit
        job.wishes.publish, publication.problem, publication.is_delayed = False, "", False
    reason = f"Its pull request was merged into {seen.pull.target}: {seen.pull.url}"
    if publication.landed_commit != job.changes.commit:
        reason += f" Its latest work may not be in that, and is on the branch {job.place.branch}."
    requests.record_merge(tx, job_id, Landing(commit=seen.pull.merge_commit), reason)


def _end_attempt(tx: Tx, effect: Effect) -> None:
    lifecycle.finish(tx, effect.attempt_id, Ending(ATTEMPT_STATUS_COMPLETED), GitEvidence(), {})


def _settle_push(job: Job, *, has_arrived: bool) -> None:
    if has_arrived:
        job.publication.pushes.append(job.publication.unsettled_push)
    job.publication.ClearField("unsettled_push")


def _note_pull(job: Job, pull: PullRequest) -> None:
    if not job.publication.pull.number:
        job.publication.was_made_draft = pull.is_draft
    job.publication.pull.CopyFrom(pull)
