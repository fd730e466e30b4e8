"""The routes that act on jobs. They need the act token, and the environment that `review` hands over."""

import asyncio
import hashlib
import shlex
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from aiohttp import web

from supervisor_gateway.web.grant import Grant
from supervisor_gateway.web.guards import Tokens
from supervisor_gateway.web.replies import get_json
from supervisor_gateway.web.review import bodies
from supervisor_gateway.web.review.command_line import run_command
from supervisor_gateway.web.review.merges import Merges
from supervisor_gateway.web.review.once import Once
from supervisor_gateway.web.review.reading import JobReader
from supervisor_gateway.web.review.shapes import possible_acts
from supervisor_proto.runtime.client import Client
from supervisor_proto.runtime.errors import InvalidArgument, NotFound
from supervisor_proto.runtime.records.blocks import flags_given
from supervisor_proto.runtime.records.board_json import Json
from supervisor_proto.runtime.records.job_status import MERGED, NEEDS_YOU, check_has_not_moved
from supervisor_proto.runtime.records.merge_order import choose_to_merge
from supervisor_proto.runtime.text import one_line
from supervisor_proto.v1 import jobs_pb2 as api
from supervisor_proto.v1.common_pb2 import Environment
from supervisor_proto.v1.effects_pb2 import AnswerApprovalRequest
from supervisor_proto.v1.forges_pb2 import PublishJobRequest

B = TypeVar("B", bound=bodies.Act)

_BRIEF_WAIT_S = 0.25


class ActRoutes:
    def __init__(
        self, client: Client, tokens: Tokens, grant: Grant, jobs: JobReader, merges: Merges, once: Once
    ) -> None:
        self._client, self._tokens, self._grant = client, tokens, grant
        self._jobs, self._merges, self._once = jobs, merges, once

    def routes(self) -> list[web.RouteDef]:
        return [
            self._job_route("reply", bodies.Reply, self._reply),
            self._job_route("allow", bodies.Answer, partial(self._answer, allow=True)),
            self._job_route("deny", bodies.Answer, partial(self._answer, allow=False)),
            self._job_route("merge", bodies.Merge, self._merge),
            self._job_route("pr", bodies.PullRequest, self._publish),
            self._job_route("rebase", bodies.JobAct, self._rebase),
            self._job_route("prove", bodies.JobAct, self._prove),
            self._job_route("resume", bodies.Resume, self._resume),
            self._job_route("cancel", bodies.JobAct, self._cancel),
            self._job_route("discard", bodies.JobAct, self._discard),
            self._route("/v1/merge-proven", bodies.MergeProven, self._merge_proven),
            self._route("/v1/resume-stopped", bodies.Act, self._resume_stopped),
            self._route("/v1/jobs", bodies.NewJob, self._queue),
            get_json("/v1/projects", self._list_projects),
        ]

    def _job_route(self, name: str, shape: type[B], act: Callable[[api.Job, B], None]) -> web.RouteDef:
        """It answers with the job as that stands afterwards."""

        async def handle(request: web.Request) -> web.Response:
            body = await self._admit(request, shape)
            job = await asyncio.to_thread(self._jobs.find, request)
            if not await self._do_once(request, f"{name} {job.job_id}", body, lambda: act(job, body)):
                return _still_running()
            return await asyncio.to_thread(lambda: web.json_response(self._jobs.whole(self._jobs.by_id(job.job_id))))

        return web.post(f"/v1/jobs/{{id}}/{name}", handle)

    def _route(self, path: str, shape: type[B], act: Callable[[B], object]) -> web.RouteDef:
        async def handle(request: web.Request) -> web.Response:
            body = await self._admit(request, shape)
            done = await self._do_once(request, path, body, lambda: act(body))
            return web.json_response(done.result()) if done else _still_running()

        return web.post(path, handle)

    async def _admit(self, request: web.Request, shape: type[B]) -> B:
        self._tokens.require_act(request)
        self._grant.environment()
        return await bodies.read_body(request, shape)

    async def _do_once(
        self, request: web.Request, what: str, body: bodies.Act, act: Callable[[], object]
    ) -> asyncio.Task[object] | None:
        """Raises if the act failed. None if it is still running, and its sender would rather ask again than wait.

        A browser has six connections to a server, so a page that waited on six merges could show nothing.
        """
        task = self._once.start(_digest(what, body), act, remember=bool(body.request_id))
        will_ask_again = body.request_id and "respond-async" in request.headers.get("Prefer", "")
        await asyncio.wait([task], timeout=_BRIEF_WAIT_S if will_ask_again else None)
        if not task.done():
            return None
        task.result()
        return task

    @property
    def _environment(self) -> Environment:
        return self._grant.environment()

    # Acts on one job.

    def _reply(self, job: api.Job, body: bodies.Reply) -> None:
        if not body.text.strip():
            raise InvalidArgument("The reply is empty.", field="text")
        self._set_going(job, body, api.ResumeJobsRequest(reply=body.text))

    def _rebase(self, job: api.Job, body: bodies.JobAct) -> None:
        self._set_going(job, body, api.ResumeJobsRequest(rebase=True))

    def _prove(self, job: api.Job, body: bodies.JobAct) -> None:
        self._set_going(job, body, api.ResumeJobsRequest(prove=True))

    def _set_going(self, job: api.Job, body: bodies.JobAct, request: api.ResumeJobsRequest) -> None:
        request.MergeFrom(
            api.ResumeJobsRequest(job=job.job_id, request_id=body.request_id or "", commit=body.commit or "")
        )
        request.environment.CopyFrom(self._environment)
        self._client.jobs.ResumeJobs(request)

    def _resume(self, job: api.Job, body: bodies.Resume) -> None:
        flags = _flags_for(body.settings) + _flags_that_lift(job, body.lift)
        if not flags:
            self._set_going(job, body, api.ResumeJobsRequest())
            return
        flags += [f"--if-at={body.commit}"] if body.commit else []
        flags += _flags_that_identify(job.job_id, body)
        try:
            run_command(self._client.paths, self._environment, "job", "resume", job.job_id, *flags)
        except InvalidArgument:
            # This gives the refusal its usual form. It cannot come first, since a retry may find the job moved.
            check_has_not_moved(self._jobs.by_id(job.job_id), body.commit or "")
            raise

    def _answer(self, job: api.Job, body: bodies.Answer, *, allow: bool) -> None:
        approvals = self._client.list_approvals(session=job.session, all=True)
        named = [each for each in approvals if body.approval_id and each.approval_id.startswith(body.approval_id)]
        # An answer lets the job move on, and a retry of that answer must not be refused for it.
        if not any(each.answered_by for each in named):
            check_has_not_moved(job, body.commit or "")
        if not named:
            raise NotFound(f"Job {job.name} has no approval {one_line(body.approval_id)!r}.", field="approval_id")
        request = AnswerApprovalRequest(request_id=body.request_id or "", approval_id=body.approval_id, allow=allow)
        self._client.approvals.AnswerApproval(request)

    def _merge(self, job: api.Job, body: bodies.Merge) -> None:
        if body.message is not None and not body.message.strip():
            raise InvalidArgument("The message is empty. Leave it out to have the proposed one.", field="message")
        request = self._merge_request(job, body.commit or "", body.squash)
        request.request_id, request.force, request.message = body.request_id or "", body.force, body.message or ""
        self._merges.merge(job, request)

    def _merge_request(self, job: api.Job, commit: str, squash: bool | None) -> api.MergeJobRequest:
        return api.MergeJobRequest(job=job.job_id, commit=commit, squash=squash, environment=self._environment)

    def _publish(self, job: api.Job, body: bodies.PullRequest) -> None:
        request = PublishJobRequest(job=job.job_id, draft=body.draft, commit=body.commit or "")
        request.environment.CopyFrom(self._environment)
        self._client.pulls.PublishJob(request)

    def _cancel(self, job: api.Job, body: bodies.JobAct) -> None:
        request = api.CancelJobRequest(job=job.job_id, commit=body.commit or "", request_id=body.request_id or "")
        self._client.jobs.CancelJob(request)

    def _discard(self, job: api.Job, body: bodies.JobAct) -> None:
        if job.is_cleaned:
            return
        if job.status == NEEDS_YOU and "discard" in possible_acts(job):
            self._cancel(job, body)
        request = api.CleanJobsRequest(discard=[job.job_id], commit=body.commit or "", environment=self._environment)
        self._client.jobs.CleanJobs(request)

    # Acts on several, and new jobs.

    def _merge_proven(self, body: bodies.MergeProven) -> list[Json]:
        proven, left_out = choose_to_merge(self._jobs.under_review(), only_proven=True)
        commits = {job.job_id: job.changes.commit for job in proven} if body.commits is None else body.commits
        chosen = [job for job in proven if job.job_id in commits]
        left_out += [job for job in proven if job.job_id not in commits]
        requests = {job.job_id: self._merge_request(job, commits[job.job_id], body.squash) for job in chosen}
        passed_over = [
            _passed_over(self._jobs.by_id(job_id), commit)
            for job_id, commit in commits.items()
            if job_id not in requests
        ]
        return self._merges.merge_each(chosen, left_out, requests) + passed_over

    def _resume_stopped(self, body: bodies.Act) -> list[Json]:
        request = api.ResumeJobsRequest(request_id=body.request_id or "", environment=self._environment)
        return [self._jobs.row(job) for job in self._client.jobs.ResumeJobs(request).jobs]

    def _queue(self, body: bodies.NewJob) -> list[Json]:
        """A project that has candidates gets a job for each."""
        if not body.prompt.strip():
            raise InvalidArgument("The task is empty.", field="prompt")
        if body.project not in self._projects():
            raise NotFound(
                f"{one_line(body.project)} is not set up. Run `agent-supervisor init` there.", field="project"
            )
        flags = [f"--root={body.project}", "--detach", *([f"--name={body.name}"] if body.name else [])]
        flags += _flags_that_identify("queue", body)
        queued = run_command(self._client.paths, self._environment, "run", *flags, "-", stdin=body.prompt)
        jobs = queued if isinstance(queued, list) else [queued]
        return [self._jobs.row(self._jobs.by_id(each["job_id"])) for each in jobs]

    def _list_projects(self, request: web.Request) -> list[Json]:
        self._tokens.require_act(request)
        return [
            {"path": path, "check": settings.get("check"), "agent": settings.get("agent")}
            for path, settings in self._projects().items()
        ]

    def _projects(self) -> dict[str, Json]:
        projects: dict[str, Json] = run_command(self._client.paths, self._environment, "config").get("projects", {})
        return projects


def _still_running() -> web.Response:
    return web.json_response({"running": True}, status=202)


def _passed_over(job: api.Job, seen_commit: str) -> Json:
    # As when this is a retry, and the first try's answer was lost.
    is_merged = job.status == MERGED and job.changes.commit.startswith(seen_commit.lower())
    why_not = None if is_merged else "It is not proven and waiting."
    return {"job_id": job.job_id, "name": job.name, "not_merged": why_not}


def _digest(what: str, body: bodies.Act) -> str:
    return hashlib.sha256(f"{what} {body.model_dump_json()}".encode()).hexdigest()


def _flags_that_identify(what: str, body: bodies.Act) -> list[str]:
    """For the command to pass on to the kernel, which then knows the act again after this server has restarted."""
    return [f"--request-id={_digest(what, body)[:32]}"] if body.request_id else []


def _flags_for(settings: bodies.Settings) -> list[str]:
    """Joined by "=", so that no value can be taken for a flag."""
    return [
        f"--{name.replace('_', '-')}={each}"
        for name, value in settings.model_dump(exclude_none=True).items()
        for each in (value if isinstance(value, list) else [value])
    ]


def _flags_that_lift(job: api.Job, chosen: list[str]) -> list[str]:
    # A retry finds the refusal gone, and the sandbox opened already.
    known = {refusal.flag for refusal in job.refusals} | flags_given(job.spec.settings.sandbox)
    if unknown := [flag for flag in chosen if flag not in known]:
        raise InvalidArgument(f"Job {job.name} has no refusal that {one_line(unknown[0])} would lift.", field="lift")
    return [word for flag in dict.fromkeys(chosen) for word in shlex.split(flag)]
