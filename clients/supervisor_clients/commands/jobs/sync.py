"""agent-supervisor job sync"""

import time
from collections.abc import Sequence
from typing import Any

import click

from supervisor_clients.commands.jobs import issues, progress
from supervisor_clients.commands.jobs.view import say_how_published
from supervisor_clients.display.next_steps import on_state_file
from supervisor_clients.display.output import clock_time, print_json, say
from supervisor_clients.reports.facts import job_json
from supervisor_clients.settings import job_flags
from supervisor_clients.settings.config_file import Flags, load_config
from supervisor_clients.settings.engine_flags import SETTINGS
from supervisor_clients.settings.options import DOLLARS, POSITIVE_DURATION, TEXT, connect, result_options
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.client import Client
from supervisor_proto.runtime.errors import ForgeUnavailable, InvalidArgument, SupervisorError
from supervisor_proto.runtime.records.job_status import is_stuck_unpublished
from supervisor_proto.runtime.system.environment import own_environment
from supervisor_proto.runtime.terminal import exit_codes
from supervisor_proto.runtime.words import count, format_duration, word
from supervisor_proto.v1 import forges_pb2 as api
from supervisor_proto.v1.forges_pb2 import Synced, SyncOutcome
from supervisor_proto.v1.jobs_pb2 import Job, SubmitJobsRequest

_COLOURS = {
    SyncOutcome.SYNC_OUTCOME_MERGED: "green",
    SyncOutcome.SYNC_OUTCOME_HELD: "yellow",
    SyncOutcome.SYNC_OUTCOME_DELAYED: "yellow",
    SyncOutcome.SYNC_OUTCOME_REFUSED: "red",
}
_STARTS = (SyncOutcome.SYNC_OUTCOME_WOKEN, SyncOutcome.SYNC_OUTCOME_QUEUED)


@click.command("sync", epilog="Example: agent-supervisor job sync --watch --label agent --daily-budget 30")
@click.argument("job", type=TEXT, nargs=-1)
@click.option("--detach", is_flag=True, help="Return once the agents have the feedback.")
@click.option("--watch", is_flag=True, help="Keep doing so, until Ctrl-C. With --json, one entry to a line.")
@issues.label_option
@click.option("--interval", type=POSITIVE_DURATION, default="2m", metavar="D", help="Between looks. Default: 2m.")
@click.option(
    "--daily-budget",
    type=DOLLARS,
    metavar="USD",
    help=f"Start nothing once this is spent in 24 hours. With --watch the default is {limits.DAILY_DOLLARS}.",
)
@click.option(
    "--daily-starts",
    type=click.IntRange(1, 100_000),
    metavar="N",
    help=f"New jobs and rounds of feedback in 24 hours. With --watch the default is {limits.DAILY_STARTS}.",
)
@result_options
def command(
    job: tuple[str, ...],
    detach: bool,
    watch: bool,
    label: tuple[str, ...],
    interval: int,
    daily_budget: float | None,
    daily_starts: int | None,
    as_json: bool,
    **flags: Any,
) -> int:
    """Read each open pull request, and give its agent the new comments and failed CI.

    The result is checked, proved and pushed. A job whose pull request was merged becomes merged. The flags of `run` are
    for the jobs that --label makes, which get --pr unless you say otherwise.
    """
    load_config(SETTINGS)  # For any mistake under [forges].
    flags = {name: value for name, value in flags.items() if value not in (None, ())}
    if flags and not label:
        raise click.UsageError("The flags of `run` are for new jobs, so they need --label.")
    if job and watch:
        raise click.UsageError("--watch follows every pull request. Leave out the names.")
    if daily_budget == 0:
        raise InvalidArgument("--daily-budget must be more than zero.")
    if label:
        issues.shared_spec(flags)
    dollars = daily_budget or (limits.DAILY_DOLLARS if watch else 0)
    budget = api.DailyBudget(max_cost_microusd=max(round(dollars * 1e6), 1) if dollars else 0)
    budget.max_starts = daily_starts or (limits.DAILY_STARTS if watch else 0)
    request = api.SyncJobsRequest(jobs=job, budget=budget, is_polling=watch, environment=own_environment())
    syncer = _Syncer(connect(), request, label, flags, as_json=as_json)
    return syncer.watch(interval) if watch else syncer.once(detach=detach)


command.params += job_flags.FLAGS


class _Syncer:
    def __init__(
        self, client: Client, request: api.SyncJobsRequest, labels: Sequence[str], flags: Flags, *, as_json: bool
    ) -> None:
        self._client, self._request, self._labels, self._flags = client, request, labels, flags
        self._as_json = as_json
        # What was last said on each subject, so that a watch says only what is new.
        self._said: dict[str, str] = {}

    def once(self, *, detach: bool) -> int:
        answer = self._client.pulls.SyncJobs(self._request)
        self._tell(answer.synced)
        queued = self._take_issues(answer)
        self._tell(queued)
        synced = [*answer.synced, *queued]
        if not synced:
            say("No job has an open pull request.", err=True, dim=True)
        started = [each.job for each in synced if each.outcome in _STARTS]
        ended = progress.watch(self._client, started, through_approvals=True) if started and not detach else []
        for job in ended:
            say_how_published(job)
        if self._as_json:
            latest = {job.job_id: job for job in ended}
            print_json([_json(each, latest.get(each.job.job_id, each.job)) for each in synced])
        was_refused = any(each.outcome == SyncOutcome.SYNC_OUTCOME_REFUSED for each in synced)
        return exit_codes.FAILED if was_refused or any(map(is_stuck_unpublished, ended)) else progress.exit_code(ended)

    def watch(self, interval_ms: int) -> int:
        budget = self._request.budget
        taking = f", and for issues labelled {' or '.join(self._labels)}," if self._labels else ""
        say(
            f"Looking at pull requests{taking} every {format_duration(interval_ms)}. The daily budget is "
            f"${budget.max_cost_microusd / 1e6:g} and {count(budget.max_starts, 'start')}. Ctrl-C stops looking.",
            err=True,
        )
        # A mistake in the command ends it. Later on, nobody is there to start it again.
        self._look()
        while True:
            time.sleep(interval_ms / 1000)
            try:
                self._look()
                self._said.pop("fault", None)
            except SupervisorError as error:
                self._note("fault", f"{error} It will be tried again.")

    def _look(self) -> None:
        answer = self._client.pulls.SyncJobs(self._request)
        self._tell(answer.synced)
        self._tell(self._take_issues(answer))

    def _take_issues(self, answer: api.SyncJobsResponse) -> list[Synced]:
        if not self._labels:
            return []
        query = api.IssueQuery(labels=self._labels, limit=self._room(answer), is_polling=self._request.is_polling)
        # Pull requests are merged while a watch runs, and nobody pulls.
        query.with_fetch = True
        try:
            found = issues.find(self._client, query, self._flags)
        except ForgeUnavailable as error:
            self._note("issues", f"New issues are delayed. {error}")
            return []
        self._said.pop("issues", None)
        for issue in found.outsiders:
            self._note(issue.ref.url, issues.describe(found, issue))
        if not found.specs:
            return []
        for spec in found.specs:
            spec.pull_request = spec.pull_request if spec.HasField("pull_request") else not spec.in_place
        submitting = SubmitJobsRequest(specs=found.specs, environment=self._request.environment)
        jobs = self._client.jobs.SubmitJobs(submitting).jobs
        for warning in (warning for job in jobs for warning in job.warnings):
            self._note(warning, warning)
        outcome = SyncOutcome.SYNC_OUTCOME_QUEUED
        return [Synced(job=job, outcome=outcome, detail=f"It is for {job.spec.issue.url}") for job in jobs]

    def _room(self, answer: api.SyncJobsResponse) -> int | None:
        """How many issues may be taken now. None for all."""
        budget, rooms = self._request.budget, []
        if answer.is_budget_spent:
            self._note("budget", "The daily budget is spent, so new issues wait.")
            return 0
        self._said.pop("budget", None)
        if budget.max_starts:
            rooms.append(budget.max_starts - answer.starts)
        # Only what can start at once. A long queue would go on spending after the budget had gone.
        if budget.max_cost_microusd:
            parallel = issues.shared_spec(self._flags).parallel or limits.PARALLEL_JOBS
            rooms.append(max(parallel - answer.jobs_under_way, 0))
        return min(rooms, default=None)

    def _tell(self, synced: Sequence[Synced]) -> None:
        is_watching = self._request.is_polling
        for each in synced:
            is_repeat = self._said.get(each.job.job_id) == each.detail and each.outcome not in _STARTS
            self._said[each.job.job_id] = each.detail
            if is_watching and (each.outcome == SyncOutcome.SYNC_OUTCOME_UNCHANGED or is_repeat):
                continue
            if self._as_json and is_watching:
                print_json(_json(each, each.job), one_line=True)
                continue
            when = f"{clock_time(time.time_ns() // 1_000_000)}  " if is_watching else ""
            say(f"{when}{each.job.handle}: ", nl=False, bold=True, err=self._as_json)
            say(on_state_file(each.detail), fg=_COLOURS.get(each.outcome), err=self._as_json)

    def _note(self, subject: str, text: str) -> None:
        if self._said.get(subject) != text:
            say(on_state_file(text), err=True, fg="yellow")
        self._said[subject] = text


def _json(synced: Synced, job: Job) -> dict[str, Any]:
    return job_json(job) | {"sync": {"outcome": word(SyncOutcome, synced.outcome), "detail": synced.detail}}
