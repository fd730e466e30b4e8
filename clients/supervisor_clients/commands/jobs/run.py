"""agent-supervisor run"""

from pathlib import Path
from typing import Any

import click

from supervisor_clients.commands.jobs import issues, plan, probes, progress
from supervisor_clients.commands.jobs.view import print_job, print_jobs, say_how_published
from supervisor_clients.display.narration import Narrator
from supervisor_clients.display.next_steps import on_state_file
from supervisor_clients.display.output import print_json, say
from supervisor_clients.reports.facts import job_json
from supervisor_clients.settings import job_flags
from supervisor_clients.settings.options import TEXT, connect, read_prompt, request_id_option, result_options
from supervisor_proto.runtime.rpc import tracing
from supervisor_proto.runtime.system.environment import own_environment
from supervisor_proto.runtime.terminal import exit_codes
from supervisor_proto.runtime.words import count, listed
from supervisor_proto.v1.common_pb2 import Authority
from supervisor_proto.v1.forges_pb2 import IssueQuery
from supervisor_proto.v1.jobs_pb2 import Job, JobSpec, SubmitJobsRequest


@click.command(
    "run", epilog="Example: agent-supervisor run --agent claude --check 'npm test' \"Fix the failing test.\""
)
@click.argument("prompt", type=TEXT, required=False)
@click.option("--file", "path", type=click.Path(path_type=Path), help="Queue every job of a jobs.toml.")
@click.option("--issue", type=TEXT, multiple=True, metavar="N|URL", help="Make a job of this issue. Repeatable.")
@issues.label_option
@click.option("--detach", is_flag=True, help="Return once it is queued.")
@click.option("--dry-run", is_flag=True, help="Queue nothing. Try each distinct engine, set-up and check once.")
@request_id_option
@result_options
def command(
    prompt: str | None,
    path: Path | None,
    issue: tuple[str, ...],
    label: tuple[str, ...],
    detach: bool,
    dry_run: bool,
    request_id: str | None,
    as_json: bool,
    **flags: Any,
) -> int:
    """Run a task unattended, until its check passes.

    The job has a Git worktree and a branch of its own, and outlives this terminal. With - as the PROMPT it is read from
    standard input. The exit code is 0 only for verified and unverified. After `init` it needs no flag. With --issue or
    --label, a PROMPT is added to each issue.
    """
    if (prompt is None and not (issue or label)) == (path is None):
        raise click.UsageError("Give either a PROMPT or --file, or take issues with --issue or --label.")
    prompt = read_prompt() if prompt == "-" else prompt
    flags = {name: value for name, value in flags.items() if value not in (None, ())}
    is_a_list = bool(path or label) or len(issue) > 1
    if path:
        specs = job_flags.specs_in_file(path, flags)
    elif issue or label:
        found = issues.find(connect(), IssueQuery(issues=issue, labels=label), flags, prompt or "")
        issues.refuse_what_was_named(found)
        issues.show(found)
        specs = found.specs
        if not specs:
            say("Nothing was queued.", err=True)
            if as_json:
                print_json([] if is_a_list else job_json(progress.get_job(connect(), found.issues[0].job)))
            return exit_codes.SUCCESS
    else:
        specs = job_flags.specs_from(flags | {"prompt": prompt})
    if dry_run:
        return _dry_run(specs, as_json)
    is_a_list |= len(specs) > 1
    client = connect()
    tracing.start("client")
    request = SubmitJobsRequest(request_id=request_id or "", specs=specs, environment=own_environment())
    with tracing.span("agent-supervisor run"):
        jobs = list(client.jobs.SubmitJobs(request).jobs)
    _announce(jobs)
    try:
        if not detach and (is_a_list or as_json):
            jobs = progress.watch(client, jobs, through_approvals=True)
        elif not detach:
            jobs = [progress.follow(client, jobs[0], Narrator(live=True, root=jobs[0].place.root))]
    except KeyboardInterrupt:
        say(
            on_state_file("\nIt goes on without this terminal. See `agent-supervisor job list`, or `job cancel`."),
            err=True,
        )
        return exit_codes.INTERRUPTED

    if detach and not as_json:
        say(f"Queued {count(len(jobs), 'job')}:", err=True)
        say("\n".join(job.name for job in jobs))
        say(
            on_state_file("See `agent-supervisor job list`, and in the morning `agent-supervisor review`."),
            err=True,
            dim=True,
        )
    elif is_a_list:
        print_jobs(jobs, as_json)
        for job in [] if detach else jobs:
            say_how_published(job)
    else:
        say(err=True)
        print_job(jobs[0], as_json)
    return exit_codes.SUCCESS if detach else progress.exit_code(jobs)


command.params += job_flags.FLAGS


def _dry_run(specs: list[JobSpec], as_json: bool) -> int:
    def show_plan(jobs: list[Job]) -> None:
        if not as_json:
            plan.print_plan(jobs)
            say(err=True)
        _announce(jobs)
        say(err=True)

    tried = probes.dry_run(connect(), specs, show_plan)
    if as_json:
        jobs = [plan.planned_json(job, tried.jobs) for job in tried.jobs]
        findings = [probes.finding_json(each, tried.jobs) for each in tried.findings]
        print_json({"ok": not tried.has_failed, "jobs": jobs, "tried": findings})
    else:
        next_step = "Mend what failed, and try again." if tried.has_failed else "Leave out --dry-run to start."
        say(f"\nNothing was queued. {next_step}", err=True)
    return exit_codes.FAILED if tried.has_failed else exit_codes.SUCCESS


def _announce(jobs: list[Job]) -> None:
    names_by_powers: dict[str, list[str]] = {}
    for job in jobs:
        names_by_powers.setdefault(_powers(job.spec), []).append(job.name)
    for powers, names in names_by_powers.items():
        say(f"{names[0] if len(names) == 1 else f'{len(names)} jobs'}: {powers}", err=True)
    for warning in dict.fromkeys(warning for job in jobs for warning in job.warnings):
        say(warning, err=True, fg="yellow")


def _powers(spec: JobSpec) -> str:
    where = "your checkout" if spec.in_place else "its own worktree"
    authority = spec.settings.authority
    if authority == Authority.AUTHORITY_READ_ONLY:
        return f"The agent can only read {where}."
    if authority == Authority.AUTHORITY_FULL and spec.settings.sandbox.enabled:
        sandbox = spec.settings.sandbox
        return (
            f"The agent can run any command, in a sandbox. It can write in {listed([where, *sandbox.write])}, and "
            f"reach {listed(['its model', 'package registries', *sandbox.hosts])}."
        )
    if authority == Authority.AUTHORITY_FULL:
        return f"The agent can edit {where}, and run any command as you."
    commands = [*(["the check"] if spec.check else []), *(f"`{rule} ...`" for rule in spec.options.allow)]
    commands += [] if spec.ask else ["commands that only read"]
    files = "edit" if authority == Authority.AUTHORITY_EDIT else "read"
    rest = "waits for your approval" if spec.ask else "is refused"
    return f"The agent can {files} {where}, and run {listed(commands) or 'no command'}. Anything else {rest}."
