"""The routes that read jobs. Either token opens them."""

import asyncio
import time

from aiohttp import web

from supervisor_gateway.web.guards import Tokens
from supervisor_gateway.web.replies import get_json
from supervisor_gateway.web.review import shapes
from supervisor_gateway.web.review.colours import Colours
from supervisor_gateway.web.review.merges import Merges
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.client import Client
from supervisor_proto.runtime.errors import InvalidArgument
from supervisor_proto.runtime.records.board_json import Json
from supervisor_proto.runtime.text import storable
from supervisor_proto.v1.diffs_pb2 import DiffQuery
from supervisor_proto.v1.jobs_pb2 import (
    NEED_APPROVAL,
    GetJobRequest,
    Job,
    ListJobsRequest,
    ReadJobDiffRequest,
    ReadJobDiffResponse,
)
from supervisor_proto.v1.records_pb2 import ATTEMPT_STATUS_COMPLETED


class JobReader:
    def __init__(self, client: Client, merges: Merges) -> None:
        self._client, self._merges = client, merges

    def find(self, request: web.Request) -> Job:
        """The job that the request's path names."""
        return self.by_id(storable(request.match_info["id"]))

    def by_id(self, job_id: str) -> Job:
        return self._client.jobs.GetJob(GetJobRequest(job=job_id)).job

    def under_review(self) -> list[Job]:
        since_ms = time.time_ns() // 1_000_000 - limits.LANDED_SHOWN_MS
        pages = self._client.jobs.ListJobs(ListJobsRequest(since_ms=since_ms, with_unlanded=True))
        return [job for page in pages for job in page.jobs if not shapes.is_discarded(job)]

    def row(self, job: Job) -> Json:
        return shapes.row_json(job) | {"merge": self._merges.state_of(job)}

    def whole(self, job: Job) -> Json:
        approvals = self._client.list_approvals(session=job.session) if job.need == NEED_APPROVAL else []
        return shapes.whole_json(job, self._whole_claim(job), approvals) | {"merge": self._merges.state_of(job)}

    def _whole_claim(self, job: Job) -> str:
        """A job's record keeps only the end of a long one. Its attempts have the rest."""
        if len(job.claim) < limits.JOB_CLAIM_CHARS:
            return job.claim
        said = ""
        for attempt in reversed(self._client.list_attempts(job.session)):
            if attempt.status == ATTEMPT_STATUS_COMPLETED and not attempt.is_own_command:
                said = f"{attempt.text}\n\n{said}" if said else attempt.text
                if said.endswith(job.claim):
                    return said
        return job.claim


class JobRoutes:
    def __init__(self, client: Client, tokens: Tokens, jobs: JobReader) -> None:
        self._client, self._tokens, self._jobs = client, tokens, jobs
        self._colours = Colours()

    def routes(self) -> list[web.RouteDef]:
        return [
            get_json("/v1/jobs", self._list),
            get_json("/v1/jobs/{id}", self._job),
            get_json("/v1/jobs/{id}/diff", lambda request: shapes.diff_json(self._read_diff(request))),
            web.get("/v1/jobs/{id}/sources", self._sources, allow_head=False),
        ]

    def _list(self, request: web.Request) -> list[Json]:
        self._tokens.require(request)
        return [self._jobs.row(job) for job in self._jobs.under_review()]

    def _job(self, request: web.Request) -> Json:
        self._tokens.require(request)
        return self._jobs.whole(self._jobs.find(request))

    async def _sources(self, request: web.Request) -> web.Response:
        answer = await asyncio.to_thread(self._read_diff, request, sources=True)
        return web.json_response(await self._colours.of_files(answer.diff.files))

    def _read_diff(self, request: web.Request, *, sources: bool = False) -> ReadJobDiffResponse:
        self._tokens.require(request)
        since, commit = (storable(request.query.get(key, "")) for key in ("since", "commit"))
        paths = [storable(path) for path in request.query.getall("path", [])]
        if sources and not paths:
            raise InvalidArgument("`path` is missing. Add ?path=FILE, once for each file.", field="path")
        query = DiffQuery(since=since, paths=paths, sources=sources)
        job = storable(request.match_info["id"])
        return self._client.jobs.ReadJobDiff(ReadJobDiffRequest(job=job, query=query, commit=commit))
