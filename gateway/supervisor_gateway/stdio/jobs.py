"""The `job.*` methods. They only read."""

import time

from google.protobuf.json_format import MessageToDict

from supervisor_gateway.stdio.errors import Code, RpcError
from supervisor_gateway.stdio.params import Params
from supervisor_gateway.stdio.wire import Json
from supervisor_proto.runtime.client import Client
from supervisor_proto.runtime.errors import NotFound
from supervisor_proto.runtime.records.job_groups import group_of, in_groups
from supervisor_proto.runtime.records.job_json import job_json
from supervisor_proto.v1.jobs_pb2 import GetJobRequest, ListJobsRequest

_LANDED_LATELY_MS = 24 * 3_600_000


class Jobs:
    def __init__(self, client: Client) -> None:
        self._client = client

    def list(self, _: Params) -> Json:
        request = ListJobsRequest(since_ms=time.time_ns() // 1_000_000 - _LANDED_LATELY_MS, with_unlanded=True)
        jobs = [job for page in self._client.jobs.ListJobs(request) for job in page.jobs]
        return {"jobs": [job_json(job) | {"group": group_of(job).key} for job in in_groups(jobs)]}

    def show(self, params: Params) -> Json:
        try:
            job = self._client.jobs.GetJob(GetJobRequest(job=params.id("job_id"))).job
        except NotFound as error:
            raise RpcError(Code.NO_SUCH_JOB, str(error)) from None
        return job_json(job) | {"record": MessageToDict(job)}
