"""agent-supervisor job"""

import sys
from collections.abc import Sequence
from typing import Any

import click

from supervisor_clients.commands.jobs import amending, merging, progress, pull_requests, shell, sync
from supervisor_clients.commands.jobs.progress import get_job
from supervisor_clients.commands.jobs.view import print_job, print_jobs
from supervisor_clients.display.narration import Narrator
from supervisor_clients.display.next_steps import on_state_file
from supervisor_clients.display.output import complain, diff_colours, print_json, say
from supervisor_clients.reports.facts import job_json
from supervisor_clients.settings import job_flags
from supervisor_clients.settings.options import DURATION, TEXT, connect, read_prompt, request_id_option, result_options
from supervisor_proto.runtime.client import Client
from supervisor_proto.runtime.errors import InvalidArgument, SupervisorError, is_refusal
from supervisor_proto.runtime.records.job_status import FAILED, MERGED, title
from supervisor_proto.runtime.records.json_form import to_json
from supervisor_proto.runtime.records.merge_order import choose_to_merge, in_order
from supervisor_proto.runtime.system.environment import own_environment
from supervisor_proto.runtime.terminal import exit_codes
from supervisor_proto.v1 import jobs_pb2 as api
from supervisor_proto.v1.actions_pb2 import VERB_RESUME_STOPPED_JOBS
from supervisor_proto.v1.proof_pb2 import GRADE_PASSES

_job = click.argument("job", type=TEXT)
_jobs = click.argument("job", type=TEXT, nargs=-1)


@click.group("job", epilog="Example: agent-supervisor job merge fix-login")
def command() -> None:
    """Follow, answer, resume, merge, push and clean up jobs. JOB is a name or an id."""


@command.command("list")
@result_options
def list_jobs(as_json: bool) -> None:
    """List jobs by grade, with those that need you first. With --json, oldest first."""
    print_jobs(
        _all_jobs(connect()), as_json, if_empty=on_state_file("No jobs yet. Start one with `agent-supervisor run`.")
    )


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
    client = connect()
    found = get_job(client, job)
    narrator = Narrator(live=False, root=found.place.root)
    if follow:
        progress.follow(
            client, found, narrator, (lambda entry: print_json(to_json(entry), one_line=True)) if as_json else None
        )
    elif as_json:
        print_json([to_json(entry) for entry in client.read_log(found.session)])
    else:
        for entry in client.read_log(found.session):
            narrator.tell(entry)
    narrator.end_line()


@command.command()
@_jobs
@click.option("--all", "every", is_flag=True, help="Every job that is neither merged nor cleaned.")
@click.option("--timeout", type=DURATION, metavar="D", help="Exit 3 after this long.")
@result_options
def wait(job: tuple[str, ...], every: bool, timeout: int | None, as_json: bool) -> int:
    """Wait until each job has ended or needs you. Exit 0 if all succeeded."""
    if bool(job) == every:
        raise click.UsageError("Name the jobs to wait for, or give --all.")
    client = connect()
    jobs = [get_job(client, each) for each in job]
    if every:
        jobs = [each for each in _all_jobs(client) if not (each.status == MERGED or each.is_cleaned)]
    if jobs:
        jobs = progress.watch(client, jobs, through_approvals=False, timeout_ms=timeout)
    print_jobs(jobs, as_json)
    return progress.exit_code(jobs)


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
    _report_one(_set_going(connect(), api.ResumeJobsRequest(job=job, reply=text)), as_json)


@command.command()
@_jobs
@click.option("--all", "everything", is_flag=True, help="Every job that a crash, a login or no credit has stopped.")
@click.option("--failed", is_flag=True, help="Every job that has failed.")
@request_id_option
@result_options
def resume(
    job: tuple[str, ...], everything: bool, failed: bool, request_id: str | None, as_json: bool, **flags: Any
) -> int:
    """Set jobs going again, with this shell's keys and a fresh allowance of attempts and time.

    Any setting that is given replaces the job's own, and the record says so. --allow adds to its own.
    """
    if bool(job) == (everything or failed):
        raise click.UsageError("Name one or more jobs, or give --all or --failed.")
    client = connect()
    has_settings = any(value not in (None, ()) for value in flags.values())
    if everything and not (failed or has_settings):
        _report_queued(_set_going(client, api.ResumeJobsRequest()), as_json)
        return exit_codes.SUCCESS
    if len(job) == 1:
        request = amending.request_for(get_job(client, job[0]), flags)
        request.request_id = request_id or ""
        _report_one(_set_going(client, request), as_json)
        return exit_codes.SUCCESS

    def is_wanted(each: api.Job) -> bool:
        is_stopped = each.next.verb == VERB_RESUME_STOPPED_JOBS
        return (everything and is_stopped) or (failed and each.status == FAILED and not each.is_cleaned)

    chosen = _named(client, job) or list(filter(is_wanted, _all_jobs(client)))
    requests = [amending.request_for(each, flags) for each in chosen]
    resumed: dict[str, api.Job] = {}
    exit_code = exit_codes.SUCCESS
    for each, request in zip(chosen, requests, strict=True):
        try:
            resumed |= {one.job_id: one for one in _set_going(client, request)}
        except SupervisorError as error:
            if not is_refusal(error):
                raise
            complain(on_state_file(f"{each.handle}: {error}"))
            exit_code = exit_codes.FAILED
    _report_queued(list(resumed.values()), as_json)
    return exit_code


resume.params += amending.FLAGS


@command.command()
@_job
@result_options
def prove(job: str, as_json: bool, **flags: Any) -> int:
    """Run the trials on finished work, and grade it. No agent is sent back. Exit 0 for proven and passes."""
    client = connect()
    found = get_job(client, job)
    request = api.ResumeJobsRequest(job=found.job_id, prove=True, change=api.SpecChange(check=flags["check"]))
    amending.amend_proof(request.change, found, flags)
    (graded,) = progress.watch(client, _set_going(client, request)[:1], through_approvals=False)
    print_job(graded, as_json)
    return exit_codes.SUCCESS if graded.proof.grade >= GRADE_PASSES else exit_codes.FAILED


prove.params += [job_flags.CHECK, *job_flags.OF_THE_TRIALS]


@command.command()
@_job
@result_options
def rebase(job: str, as_json: bool) -> None:
    """Bring its target into its branch and check again. The agent gets any conflict."""
    _report_one(_set_going(connect(), api.ResumeJobsRequest(job=job, rebase=True)), as_json)


@command.command()
@_jobs
@click.option("--all", "everything", is_flag=True, help="Every unfinished job. None starts meanwhile.")
@result_options
def cancel(job: tuple[str, ...], everything: bool, as_json: bool) -> None:
    """Stop jobs. Their work so far stays on their branches."""
    if bool(job) == everything:
        raise click.UsageError("Name one or more jobs, or give --all.")
    client = connect()
    if len(job) == 1:
        return print_job(client.jobs.CancelJob(api.CancelJobRequest(job=job[0])).job, as_json)
    job_ids = set(client.jobs.CancelJob(api.CancelJobRequest(jobs=job, all=everything)).job_ids)
    cancelled = [each for each in _all_jobs(client) if each.job_id in job_ids]
    return print_jobs(cancelled, as_json, if_empty="There is no unfinished job.")


@command.command()
@_jobs
@click.option("--all", "everything", is_flag=True, help="Every verified job, in order. It goes on past a conflict.")
@click.option("--proven", is_flag=True, help="The same, but only those that are proven.")
@click.option("--force", is_flag=True, help="Land work that is not verified, with no check. The record says so.")
@click.option("--message", "-m", type=TEXT, metavar="TEXT|-", help="The commit's message, in place of the summary.")
@click.option("--edit", is_flag=True, help="Open the commit's message in your editor first.")
@result_options
def merge(job: tuple[str, ...], everything: bool, proven: bool, edit: bool, as_json: bool, **flags: Any) -> int:
    """Merge jobs into their targets, each if its check passes on the merged tree."""
    if bool(job) == (everything or proven):
        raise click.UsageError("Name one or more jobs, or give --all or --proven.")
    if flags["force"] and not job:
        raise click.UsageError("--force is for jobs that you name.")
    if (edit or flags["message"] is not None) and len(job) != 1:
        raise click.UsageError("--message and --edit are for one job. Name it.")
    if flags["message"] == "-":
        flags["message"] = read_prompt()
    if flags["message"] == "":
        raise InvalidArgument("The commit message is blank.")
    client, how = connect(), api.MergeJobRequest(**flags)
    if len(job) == 1:
        merge_one = merging.merge_with_edited_message if edit else merging.merge_one
        return merge_one(client, get_job(client, job[0]), how, as_json=as_json)
    chosen, left_out = (_named(client, job), []) if job else choose_to_merge(_all_jobs(client), only_proven=proven)
    return merging.merge_each(client, in_order(chosen), left_out, how, as_json=as_json)


merge.params += job_flags.OF_THE_MERGE


@command.command()
@click.option("--discard", type=TEXT, multiple=True, metavar="JOB", help="Remove this one, though its work is lost.")
@result_options
def clean(discard: tuple[str, ...], as_json: bool) -> None:
    """Remove the worktrees and branches of jobs whose work is merged."""
    client = connect()
    answer = client.jobs.CleanJobs(api.CleanJobsRequest(discard=discard, environment=own_environment()))
    for warning in answer.warnings:
        say(on_state_file(warning), err=True, fg="yellow")
    if as_json:
        return print_json({"removed": list(answer.removed), "kept": dict(answer.kept)})
    titles = {job.name: title(job) for job in _all_jobs(client)}
    lines = [f"Removed {titles.get(name, name)}." for name in answer.removed]
    lines += [f"Kept {titles.get(name, name)}. {on_state_file(why)}" for name, why in sorted(answer.kept.items())]
    lines += (
        [on_state_file("`agent-supervisor job clean --discard JOB` removes one all the same.")] if answer.kept else []
    )
    return say("\n".join(lines) or "There was nothing to clean.")


def _all_jobs(client: Client) -> list[api.Job]:
    return [job for page in client.jobs.ListJobs(api.ListJobsRequest()) for job in page.jobs]


def _named(client: Client, names: Sequence[str]) -> list[api.Job]:
    """All are looked up first, so a mistyped name changes nothing."""
    jobs = [get_job(client, name) for name in names]
    return list({job.job_id: job for job in jobs}.values())


def _set_going(client: Client, request: api.ResumeJobsRequest) -> Sequence[api.Job]:
    request.environment.CopyFrom(own_environment())
    answer = client.jobs.ResumeJobs(request)
    for warning in answer.warnings:
        say(warning, err=True, fg="yellow")
    return answer.jobs


def _report_one(jobs: Sequence[api.Job], as_json: bool) -> None:
    """The first is the job that was named. Any others had been held for it."""
    if as_json:
        print_json(job_json(jobs[0]))
    elif jobs[0].status != api.JOB_STATUS_QUEUED:
        say(f"{jobs[0].handle} is at work, and will have that after its current attempt.")
    else:
        _report_queued(jobs, as_json)


def _report_queued(jobs: Sequence[api.Job], as_json: bool) -> None:
    if as_json:
        print_json([job_json(job) for job in jobs])
    elif jobs:
        say(on_state_file(f"Queued again: {', '.join(job.handle for job in jobs)}. See `agent-supervisor job list`."))
    else:
        say("No job is waiting to be resumed.")


command.add_command(shell.command)
command.add_command(pull_requests.command)
command.add_command(sync.command)
