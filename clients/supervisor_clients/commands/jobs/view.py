"""Printing jobs."""

from collections.abc import Sequence

from supervisor_clients.display.output import print_fields, print_json, print_table, say, short
from supervisor_clients.reports import facts
from supervisor_proto.runtime.records.job_groups import in_groups
from supervisor_proto.runtime.records.job_json import host_of
from supervisor_proto.runtime.text import one_line
from supervisor_proto.runtime.words import word
from supervisor_proto.v1.jobs_pb2 import Job, JobStatus


def print_job(job: Job, as_json: bool) -> None:
    if as_json:
        return print_json(facts.job_json(job))
    return print_fields(facts.fields(job))


def print_jobs(jobs: Sequence[Job], as_json: bool, *, if_empty: str = "") -> None:
    if as_json:
        return print_json([facts.job_json(job) for job in jobs])
    has_hosts = any(job.spec.HasField("cluster") for job in jobs)
    rows = [
        (
            short(job.job_id),
            job.spec.name or one_line(job.spec.prompt, 40),
            word(JobStatus, job.status),
            facts.grade(job) + (f" #{job.rank}" if job.rank else ""),
            str(job.attempts),
            facts.diff_size(job),
            *([host_of(job)] if has_hosts else []),
            job.reason,
        )
        for job in in_groups(jobs)
    ]
    headers = ["id", "name", "status", "grade", "tries", "diff", *(["host"] if has_hosts else []), "why"]
    return print_table(headers, rows, if_empty=if_empty)


def say_how_published(job: Job) -> None:
    if told := facts.pull_request(job):
        say(f"{job.handle}: {told}", err=True, fg="yellow" if job.publication.problem else None)
