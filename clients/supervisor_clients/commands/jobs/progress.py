"""Following jobs until nothing more will happen to them without a person."""

import threading
from collections.abc import Callable, Sequence

from supervisor_clients.display.narration import Narrator, how_to_answer
from supervisor_clients.display.output import clock_time, colour_of, say
from supervisor_proto.runtime.client import Client, Feed
from supervisor_proto.runtime.records.job_status import SUCCEEDED, title
from supervisor_proto.runtime.terminal import exit_codes
from supervisor_proto.runtime.words import word
from supervisor_proto.v1.jobs_pb2 import NEED_RESUME, GetJobRequest, Job, JobStatus, WatchJobsRequest
from supervisor_proto.v1.records_pb2 import APPROVAL_STATUS_PENDING, LogEntry


def get_job(client: Client, name_or_id: str) -> Job:
    return client.jobs.GetJob(GetJobRequest(job=name_or_id)).job


def follow(client: Client, job: Job, narrator: Narrator, tell: Callable[[LogEntry], None] | None = None) -> Job:
    """Tell one job's log from its start, and go on as it happens."""
    entries = client.read_log(job.session, follow=True)
    for entry in entries:
        (tell or narrator.tell)(entry)
        if entry.approval.status == APPROVAL_STATUS_PENDING and not tell:
            narrator.line(how_to_answer(entry.approval))
        # An earlier settling may have been undone since.
        if entry.job.settled and entry.job.revision >= job.revision:
            entries.cancel()
            break
    return get_job(client, job.job_id)


def watch(client: Client, jobs: Sequence[Job], *, through_approvals: bool, timeout_ms: int | None = None) -> list[Job]:
    """Print a line for each change of status. The jobs as they stand once all have settled, or at the timeout."""
    latest, told = {job.job_id: job for job in jobs}, dict[str, int]()
    request = WatchJobsRequest(jobs=list(latest), through_approvals=through_approvals)
    feed = Feed[Job](client.jobs.WatchJobs(request), lambda response: [response.job], lambda _: None)
    deadline = threading.Timer((timeout_ms or 0) / 1000, feed.cancel)
    deadline.daemon = True
    if timeout_ms is not None:
        deadline.start()
    width = max(len(title(job)) for job in jobs)
    for job in feed:
        latest[job.job_id] = job
        if told.get(job.job_id) != job.status:
            told[job.job_id] = job.status
            status = word(JobStatus, job.status)
            say(f"{clock_time(job.status_ms)}  {title(job):<{width}}  ", err=True, nl=False)
            say(f"{status:<11}", err=True, nl=False, fg=colour_of(status))
            say(f"  {job.reason}" if status != "running" else "", err=True)
    deadline.cancel()
    # A candidate's rank changes as its rivals end.
    return [get_job(client, job.job_id) if job.rivals else job for job in latest.values()]


def exit_code(jobs: Sequence[Job]) -> int:
    """Of the candidates for one task, it is enough that one succeeds."""
    succeeded = {job.job_id for job in jobs if job.status in SUCCEEDED}
    if all(job.job_id in succeeded or (job.settled and succeeded.intersection(job.rivals)) for job in jobs):
        return exit_codes.SUCCESS
    if not all(job.settled for job in jobs):
        return exit_codes.TIMEOUT
    is_unknown = any(job.need == NEED_RESUME for job in jobs)
    return exit_codes.OUTCOME_UNKNOWN if is_unknown else exit_codes.FAILED
