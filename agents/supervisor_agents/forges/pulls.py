"""One job's pull request: reading how it stands, and working out what it should be."""

from collections.abc import Iterator

from supervisor_agents.forges import description
from supervisor_agents.forges.api import Refusal
from supervisor_agents.forges.branches import RemoteBranch, others_commits
from supervisor_agents.forges.forge import STATUS_NAME, Check, Forge, Pull
from supervisor_agents.forges.public_text import PublicText
from supervisor_agents.git.history import has_landed
from supervisor_agents.git.runner import Git
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import ForgeUnavailable, WrongStatus
from supervisor_proto.runtime.records.job_status import MERGED
from supervisor_proto.runtime.system.secrets import Secrets
from supervisor_proto.runtime.text import clip, without_colour
from supervisor_proto.v1 import forges_pb2 as api
from supervisor_proto.v1.jobs_pb2 import Job
from supervisor_proto.v1.pulls_pb2 import PULL_STATE_MERGED, PULL_STATE_OPEN, PullRequest, Push


class JobPull:
    def __init__(self, git: Git, forge: Forge, job: Job) -> None:
        self._git, self._forge, self._job = git, forge, job
        self._branch = RemoteBranch(git, forge, job)
        self._last_push = job.publication.pushes[-1] if job.publication.pushes else Push()

    def check(self, request: api.CheckForgeRequest) -> api.CheckForgeResponse:
        try:
            self._forge.check_login()
            self._branch.check_is_public(self._job.place.base, self._branch.fetch(""))
        except ForgeUnavailable as error:
            return api.CheckForgeResponse(warning=f"Its pull request may be delayed. {error}")
        except WrongStatus as error:
            return api.CheckForgeResponse(warning=f"No pull request can be opened yet. {error}")
        return api.CheckForgeResponse()

    def read(self, request: api.ReadPullRequest) -> api.ReadPullResponse:
        forge, job, branch = self._forge, self._job, self._branch
        number = job.publication.pull.number
        pull = forge.pull(number) if number else forge.find_pull(job.place.branch, job.created_ms)
        seen = branch.fetch(pull.record.target if pull else "")
        if pull:
            seen.pull.CopyFrom(_record_of(pull))

        head, unsettled = seen.tip or seen.pull.head_commit, job.publication.unsettled_push.commit
        seen.has_unsettled_push = branch.holds(head, unsettled, seen.pull.number if unsettled else 0)
        push = job.publication.unsettled_push if seen.has_unsettled_push else self._last_push
        pushed = push.commit
        seen.has_others_commits = seen.tip not in ("", pushed) and not branch.holds(job.changes.commit, seen.tip)
        if seen.pull.state == PULL_STATE_MERGED and pushed:
            seen.has_landed = self._has_landed(push, seen)

        checks = list(forge.checks(pushed)) if pushed and seen.tip else []
        seen.status = next((check.text for check in checks if check.name == STATUS_NAME), "")
        if request.with_feedback and seen.pull.state == PULL_STATE_OPEN:
            seen.feedback.extend(self._comments(seen.pull.number))
            seen.feedback.extend(self._failures(seen.tip, checks if seen.tip == pushed else None))
        return seen

    def draft(self, request: api.DraftPullRequest) -> api.DraftPullResponse:
        job, seen, environment = self._job, request.seen, request.workspace.environment
        secrets = Secrets(environment, *(engine.worker.api_key_env for engine in [*job.engines, job.reviewer]))
        public = PublicText(job.place, environment, secrets)
        push = self._last_push
        # With nothing new to push, other people's commits are in nobody's way.
        if not (push.work_commit == job.changes.commit and self._branch.holds(seen.tip, push.commit)):
            if seen.has_others_commits:
                raise others_commits(job)
            message = public.plain("\n".join([request.summary, "", *request.trailers, ""]))
            commit = self._branch.commit_for(seen, request.earlier, message, secrets)
            push = Push(commit=commit, work_commit=job.changes.commit)
            push.summary = request.summary if commit != seen.tip else ""

        unmerged = [each for each in request.earlier if each.status != MERGED]
        pushes = [*job.publication.pushes, *([] if push == self._last_push else [push])]
        text = description.describe(job, pushes, unmerged, public)
        if not seen.pull.number:
            text.template = self._branch.template(seen.target_commit)
        answer = api.DraftPullResponse(push=push, text=text, status=description.status_of(job, push.commit))
        answer.needs_push = not self._branch.holds(seen.tip, push.commit)
        return answer

    def push(self, request: api.PushCommitRequest) -> api.PushCommitResponse:
        self._branch.push(request.commit)
        return api.PushCommitResponse()

    def write(self, request: api.WritePullRequest) -> api.WritePullResponse:
        pull = self._forge.pull(request.number) if request.number else self._open(request)
        draft = request.draft if request.HasField("draft") else pull.record.is_draft
        if (description.digest_in(pull.body), pull.record.is_draft) != (request.text.digest, draft):
            pull = self._forge.update_pull(pull, description.with_part(pull.body, request.text.part), draft=draft)
        return api.WritePullResponse(pull=_record_of(pull))

    def set_status(self, request: api.WriteStatusRequest) -> api.WriteStatusResponse:
        self._forge.set_status(request.status)
        return api.WriteStatusResponse()

    def _has_landed(self, push: Push, seen: api.ReadPullResponse) -> bool:
        if self._branch.holds(seen.pull.head_commit, push.commit, seen.pull.number):
            return True
        # Someone may have rebased the branch, so its files are looked for in the target.
        base, target = self._job.place.base, seen.target_commit
        return (
            bool(target)
            and self._branch.holds(push.work_commit, base)
            and has_landed(self._git, push.work_commit, base, target)
        )

    def _open(self, request: api.WritePullRequest) -> Pull:
        branch, text = self._job.place.branch, request.text
        body = description.with_part(text.template, text.part)
        try:
            return self._forge.open_pull(branch, request.target, text.title, body, draft=request.draft)
        except Refusal:
            # Each forge refuses a second one for a branch. An earlier request may have arrived since we looked.
            if existing := self._forge.find_pull(branch, self._job.created_ms):
                return existing
            raise

    def _comments(self, number: int) -> Iterator[api.Feedback]:
        new = (each for each in self._forge.pull_comments(number) if each.key not in self._job.publication.heard)
        return filter(None, map(self._forge.from_writer, new))

    def _failures(self, tip: str, known: list[Check] | None) -> Iterator[api.Feedback]:
        for check in self._forge.checks(tip) if tip and known is None else known or []:
            key = f"ci {tip} {check.name}"
            if check.has_failed and check.name != STATUS_NAME and key not in self._job.publication.heard:
                log = without_colour(check.read_log())[-limits.CI_LOG_CHARS :].encode(errors="replace").decode()
                text = "\n".join(filter(None, [clip(check.text, limits.COMMENT_BYTES), log]))
                yield api.Feedback(key=key, author=check.name, text=text, is_ci=True)


def _record_of(pull: Pull) -> PullRequest:
    record = PullRequest(digest=description.digest_in(pull.body))
    record.MergeFrom(pull.record)
    return record
