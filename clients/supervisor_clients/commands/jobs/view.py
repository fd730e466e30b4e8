"""Printing jobs."""

from collections.abc import Sequence

from supervisor_clients.display.output import clock_time, print_fields, print_json, print_table, short
from supervisor_clients.reports import facts
from supervisor_proto.runtime.records.job_groups import IN_ORDER, group_of
from supervisor_proto.runtime.records.job_json import resume_command
from supervisor_proto.runtime.text import one_line
from supervisor_proto.runtime.words import word
from supervisor_proto.v1.jobs_pb2 import Job, JobStatus


def print_job(job: Job, as_json: bool) -> None:
    if as_json:
        return print_json(facts.job_json(job))
    place = job.place
    return print_fields(
        [
            ("job", f"{job.name} ({short(job.job_id)})" if job.spec.name else job.name),
            ("status", word(JobStatus, job.status)),
            ("grade", ", ".join([facts.grade(job), *facts.standing(job)])),
            ("why", job.reason),
            ("until", clock_time(job.paused_until_ms)),
            ("asked", one_line(job.spec.prompt, 300)),
            ("agent says", one_line(job.claim, 600)),
            ("set-up", facts.set_up_output(job)),
            ("check", facts.check(job)),
            ("tests", facts.test_changes(job)),
            ("trials", "\n".join(facts.trials(job))),
            ("findings", "\n".join(facts.findings(job))),
            ("reviewer", facts.opinion(job)),
            ("diff", facts.diff_size(job)),
            ("look at", "\n".join(facts.flags(job))),
            ("worked by", "\n".join(facts.worked_by(job))),
            ("on the way", "\n".join(facts.on_the_way(job))),
            ("spent", facts.spend(job)),
            ("branch", "" if job.is_cleaned else place.branch),
            ("worktree" if place.branch else "in place", "" if job.is_cleaned else place.root),
            ("by hand", resume_command(job)),
            ("next", facts.next_step(job)),
        ]
    )


def print_jobs(jobs: Sequence[Job], as_json: bool, *, if_empty: str = "") -> None:
    if as_json:
        return print_json([facts.job_json(job) for job in jobs])
    rows = [
        (
            short(job.job_id),
            job.spec.name or one_line(job.spec.prompt, 40),
            word(JobStatus, job.status),
            facts.grade(job) + (f" #{job.rank}" if job.rank else ""),
            str(job.attempts),
            facts.diff_size(job),
            job.reason,
        )
        for job in sorted(jobs, key=lambda each: (IN_ORDER.index(group_of(each)), each.rank))
    ]
    return print_table(["id", "name", "status", "grade", "tries", "diff", "why"], rows, if_empty=if_empty)
