"""agent-supervisor job"""

import sys
from typing import Any

import click

from supervisor_clients.cli import job_flags, job_progress
from supervisor_clients.cli.job_progress import get_job
from supervisor_clients.cli.job_view import print_job, print_jobs
from supervisor_clients.cli.narration import Narrator
from supervisor_clients.cli.next_steps import on_state_file
from supervisor_clients.cli.options import DURATION, TEXT, connect, read_prompt, result_options
from supervisor_clients.cli.output import complain, diff_colours, print_json, print_summary, say, short
from supervisor_clients.reports.facts import job_json
from supervisor_proto.runtime import exit_codes
from supervisor_proto.runtime.environment import own_environment
from supervisor_proto.runtime.errors import InvalidArgument
from supervisor_proto.runtime.job_status import describe_failure
from supervisor_proto.runtime.json_form import to_json
from supervisor_proto.v1 import jobs_pb2 as api

_job = click.argument("job", type=TEXT)


@click.group("job", epilog="Example: agent-supervisor job merge fix-login")
def command() -> None:
    """Follow, answer, resume, merge and clean up jobs. JOB is a name or an id."""


@command.command("list")
@result_options
def list_jobs(as_json: bool) -> None:
    """List jobs, oldest first."""
    jobs = [job for page in connect().jobs.ListJobs(api.ListJobsRequest()) for job in page.jobs]
    print_jobs(jobs, as_json, if_empty=on_state_file("No jobs yet. Start one with `agent-supervisor run`."))


@command.command()
@_job
@result_options
def show(job: str, as_json: bool) -> None:
    """Show what the agent says beside what the supervisor saw."""
    print_job(get_job(connect(), job), as_json)


@command.command()
@_job
@click.option("--follow", "-f", is_flag=True, help="Keep printing until it stops. With --json, one entry to a line.")
@result_options
def log(job: str, follow: bool, as_json: bool) -> None:
    """Print all that was said and done."""
    client, narrator = connect(), Narrator(live=False)
    found = get_job(client, job)
    if follow:
        job_progress.follow(
            client, found, narrator, (lambda entry: print_json(to_json(entry), one_line=True)) if as_json else None
        )
    elif as_json:
        print_json([to_json(entry) for entry in client.read_log(found.session)])
    else:
        for entry in client.read_log(found.session):
            narrator.tell(entry)
    narrator.end_line()


@command.command()
@click.argument("job", nargs=-1, required=True, type=TEXT)
@click.option("--timeout", type=DURATION, metavar="D", help="Exit 3 after this long.")
@result_options
def wait(job: tuple[str, ...], timeout: int | None, as_json: bool) -> int:
    """Wait until each job has ended or needs you. Exit 0 if all succeeded."""
    client = connect()
    jobs = job_progress.watch(
        client, [get_job(client, each) for each in job], through_approvals=False, timeout_ms=timeout
    )
    print_jobs(jobs, as_json)
    return job_progress.exit_code(jobs)


@command.command()
@_job
@result_options
def diff(job: str, as_json: bool) -> None:
    """Print its work as a patch."""
    patch = connect().jobs.DiffJob(api.DiffJobRequest(job=job, environment=own_environment())).patch
    if as_json:
        print_json({"diff": patch.decode(errors="backslashreplace")})
    elif not sys.stdout.isatty():
        click.echo(patch, nl=False)  # Byte for byte, for `git apply`.
    else:
        for line, colour in diff_colours(patch.decode(errors="backslashreplace"))[:-1]:
            say(line, fg=colour, bold=line.startswith("diff "))


@command.command()
@_job
@click.argument("text", type=TEXT)
@result_options
def reply(job: str, text: str, as_json: bool) -> None:
    """Answer its question, add a word while it runs, or reopen it."""
    if not (text := read_prompt() if text == "-" else text).strip():
        raise InvalidArgument("The reply is empty.")
    _set_going(api.ResumeJobsRequest(job=job, reply=text), as_json)


@command.command()
@click.argument("job", type=TEXT, default="", metavar="[JOB]")
@click.option("--all", "everything", is_flag=True, help="Every job that a crash or a failed login has stopped.")
@click.option("--allow", type=TEXT, multiple=True, metavar="WORDS", help="Let it run these commands too.")
@result_options
def resume(job: str, everything: bool, allow: tuple[str, ...], as_json: bool, **budgets: Any) -> None:
    """Set a job going again, with this shell's keys and a fresh allowance of attempts and time."""
    if bool(job) == everything:
        raise click.UsageError("Name a job, or give --all.")
    if everything and any(value is not None for value in budgets.values()):
        raise click.UsageError("A budget is for one job. Name it.")
    spec = get_job(connect(), job).spec if job else api.JobSpec()
    request = api.ResumeJobsRequest(job=job, allow=allow, budgets=job_flags.budgets_from(budgets, spec.settings))
    _set_going(request, as_json)


resume.params += job_flags.BUDGETS


@command.command()
@_job
@result_options
def rebase(job: str, as_json: bool) -> None:
    """Bring its target into its branch and check again. The agent gets any conflict."""
    _set_going(api.ResumeJobsRequest(job=job, rebase=True), as_json)


@command.command()
@_job
@result_options
def cancel(job: str, as_json: bool) -> None:
    """Stop it. Its work so far stays on its branch."""
    print_job(connect().jobs.CancelJob(api.CancelJobRequest(job=job)).job, as_json)


@command.command()
@_job
@result_options
def merge(job: str, as_json: bool) -> int:
    """Merge it into its target, if the check passes on the merged tree."""
    answer = connect().jobs.MergeJob(api.MergeJobRequest(job=job, environment=own_environment()))
    if as_json:
        print_json(job_json(answer.job))
    if answer.HasField("failed"):
        print_summary("\n".join(answer.failed.output.splitlines()[-4:]), err=True)
        complain(
            f"On the merged tree the check or set-up {describe_failure(answer.failed)}, and nothing was merged.\n"
            f"`effect show {short(answer.failed.effect_id)}` has its output, and `job rebase` hands it to the agent."
        )
        return exit_codes.FAILED
    if not as_json:
        say(f"{answer.job.name}: {answer.job.reason}")
    return exit_codes.SUCCESS


@command.command()
@click.option("--discard", type=TEXT, multiple=True, metavar="JOB", help="Remove this one, though its work is lost.")
@result_options
def clean(discard: tuple[str, ...], as_json: bool) -> None:
    """Remove the worktrees and branches of jobs whose work is merged."""
    answer = connect().jobs.CleanJobs(api.CleanJobsRequest(discard=discard, environment=own_environment()))
    if as_json:
        return print_json(to_json(answer))
    lines = [f"Removed {name}." for name in answer.removed]
    lines += [f"Kept {name}. {why}" for name, why in sorted(answer.kept.items())]
    lines += (
        [on_state_file("`agent-supervisor job clean --discard JOB` removes one all the same.")] if answer.kept else []
    )
    return say("\n".join(lines) or "There was nothing to clean.")


def _set_going(request: api.ResumeJobsRequest, as_json: bool) -> None:
    request.environment.CopyFrom(own_environment())
    jobs = connect().jobs.ResumeJobs(request).jobs
    if as_json:
        print_json(job_json(jobs[0]) if request.job else [job_json(job) for job in jobs])
    elif not jobs:
        say("No job is waiting to be resumed.")
    elif request.job and jobs[0].status != api.JOB_STATUS_QUEUED:
        say(f"{jobs[0].name} is at work, and will have that after its current attempt.")
    else:
        say(on_state_file(f"Queued again: {', '.join(job.name for job in jobs)}. See `agent-supervisor job list`."))
