"""Following a dry run, for `run --dry-run` and `init`, and saying what each of its probes shows."""

import re
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Literal, NamedTuple

from supervisor_clients.display.output import say
from supervisor_clients.display.shapes import Json
from supervisor_proto.runtime.client import Client
from supervisor_proto.runtime.errors import ServiceLost, SupervisorError, Unavailable
from supervisor_proto.runtime.records.blocks import describe_blocks
from supervisor_proto.runtime.records.job_status import describe_failure, passed
from supervisor_proto.runtime.system.environment import own_environment
from supervisor_proto.runtime.text import one_line
from supervisor_proto.runtime.words import count, format_age, listed, some, word
from supervisor_proto.v1 import jobs_pb2 as api
from supervisor_proto.v1.common_pb2 import FAILURE_KIND_RATE_LIMITED
from supervisor_proto.v1.jobs_pb2 import Job, JobEngine, JobSpec, Probe

_COLOURS = {"ok": "green", "warn": "yellow", "fail": "red"}
_OUTPUT_LINES = 12
# The shell's, for a program that is missing or cannot be run.
_CANNOT_RUN_CODES = (126, 127)
# What npm, pnpm, Yarn, make, Cargo, Go, Python and pytest say of a mistyped command. Failing tests look different.
_CANNOT_RUN = re.compile(
    r"Missing script:|^Unknown command: \"|Command \"[^\"]*\" not found|Couldn't find a script named"
    r"|No rule to make target '[^']*'\.|error: no such (sub)?command|^go \S+: unknown command|error: Failed to spawn"
    r"|^\S*python[\d.]*: (No module named|can't open file)|ERROR: file or directory not found"
    r"|pytest\S*: error: unrecognized arguments",
    re.MULTILINE,
)


class Finding(NamedTuple):
    probe: Probe
    # "fail" is for what would spoil a job whatever its agent did.
    status: Literal["ok", "warn", "fail"]
    detail: str


class DryRun(NamedTuple):
    jobs: list[Job]
    findings: list[Finding]

    @property
    def has_failed(self) -> bool:
        return any(each.status == "fail" for each in self.findings)

    def finding(self, kind: api.ProbeKind.ValueType) -> Finding | None:
        return next((each for each in self.findings if each.probe.kind == kind), None)


def dry_run(
    client: Client, specs: Sequence[JobSpec], show_plan: Callable[[list[Job]], None], *, skip_engines: bool = False
) -> DryRun:
    """Progress goes to stderr. However this ends, the kernel has cleared up by then."""
    request = api.DryRunJobsRequest(dry_run_id=uuid.uuid4().hex, specs=specs, skip_engines=skip_engines)
    request.environment.CopyFrom(own_environment())
    result = DryRun([], [])
    with ExitStack() as on_leaving, ExitStack() as waiting:
        try:
            for response in client.jobs.DryRunJobs(request):
                waiting.close()
                result.jobs.extend(response.jobs)
                if response.jobs and len(result.jobs) == len(specs):
                    on_leaving.callback(_end, client, request.dry_run_id)
                    show_plan(result.jobs)
                elif response.probe.has_ended:
                    result.findings.append(judge(response.probe, result.jobs))
                    _print_finding(result.findings[-1], result.jobs)
                elif response.HasField("probe"):
                    waiting.enter_context(_under_way(response.probe))
        except Unavailable:
            if not result.jobs:
                raise
            raise ServiceLost("The kernel died during the dry run. Nothing was queued, so run it again.") from None
    return result


def _end(client: Client, dry_run_id: str) -> None:
    """A second Ctrl-C leaves at once, and the kernel goes on clearing up."""
    with suppress(SupervisorError):
        client.jobs.EndDryRun(api.EndDryRunRequest(dry_run_id=dry_run_id))


def judge(probe: Probe, jobs: Sequence[Job]) -> Finding:
    took, run = _format_time(probe.duration_ms), probe.run
    if probe.error:
        # A job waits for a usage limit to reset.
        return Finding(probe, "warn" if probe.failure == FAILURE_KIND_RATE_LIMITED else "fail", probe.error)
    if probe.kind in (api.PROBE_KIND_WORKTREE, api.PROBE_KIND_ENGINE):
        verb = "answered" if probe.kind == api.PROBE_KIND_ENGINE else "was ready"
        return Finding(probe, "warn" if probe.refusals else "ok", f"It {verb} in {took}.")
    if passed(run) and not probe.report_problem:
        detail = f"It passed in {took}{_test_counts(probe)}."
        if run.exit_code:
            detail = f"It took {took}{_test_counts(probe)}. Those failures are known, and will not block a job."
        return Finding(probe, "warn" if probe.refusals else "ok", detail)

    outcome = f"It {describe_failure(run) if run.exit_code or not passed(run) else 'passed'} after {took}"
    if not run.HasField("exit_code"):
        return Finding(probe, "fail", f"{outcome}. Raise --check-timeout, or see that it does not wait for input.")
    cannot_run = run.exit_code in _CANNOT_RUN_CODES or (_CANNOT_RUN.search(run.output) and not run.HasField("tests"))
    if probe.kind == api.PROBE_KIND_CHECK and not cannot_run and not probe.report_problem:
        return Finding(probe, "warn", f"{outcome}{_test_counts(probe)}. A job is verified only once it passes.")
    fault = "It could not be run as it is written." if cannot_run else probe.report_problem
    detail = f"{outcome}. {fault}".rstrip()
    if all(job.spec.after for job in jobs if job.job_id in probe.jobs):
        return Finding(probe, "warn", f"{detail} It was tried without the work that its job comes after.")
    return Finding(probe, "fail", detail)


def engine_name(engine: JobEngine) -> str:
    model = engine.engine.model
    if engine.engine.base_url:
        return f"{model} at {engine.engine.base_url}"
    return f"{engine.agent} ({model})" if model else engine.agent


def finding_json(finding: Finding, jobs: Sequence[Job]) -> Json:
    probe, run = finding.probe, finding.probe.run
    tests = {"passed": run.tests.passed, "failed": run.tests.failed, "skipped": run.tests.skipped}
    return {
        "kind": word(api.ProbeKind, probe.kind),
        "status": finding.status,
        "detail": finding.detail,
        "jobs": [job.name for job in jobs if job.job_id in probe.jobs],
        "command": probe.command or None,
        "engine": engine_name(probe.engine) or None,
        "duration_s": probe.duration_ms / 1000,
        "exit_code": run.exit_code if run.HasField("exit_code") else None,
        "output": run.output,
        "tests": tests if run.HasField("tests") else None,
        "refusals": [{"summary": each.summary, "flag": each.flag} for each in probe.refusals],
    }


def _print_finding(finding: Finding, jobs: Sequence[Job]) -> None:
    probe, margin = finding.probe, " " * 6
    if probe.kind == api.PROBE_KIND_WORKTREE and finding.status == "ok":
        return
    say(f"{finding.status:<6}", err=True, nl=False, fg=_COLOURS[finding.status])
    say(_subject(probe), err=True)
    say(margin + finding.detail, err=True)
    if finding.status != "ok" and len(jobs) > 1:
        say(f"{margin}For {some([job.name for job in jobs if job.job_id in probe.jobs])}.", err=True)
    for failure in probe.run.tests.failures[:_OUTPUT_LINES]:
        say(f"{margin}| {one_line(f'{failure.name}: {failure.message}', 200)}", err=True, dim=True)
    if not probe.run.tests.failures and (probe.report_problem or not passed(probe.run)):
        # The output has the refusals too, for an agent to read. Here they get lines of their own.
        output = probe.run.output
        for refusal in probe.refusals:
            output = output.replace(describe_blocks([refusal.block]), "")
        for line in [each for each in output.splitlines() if each.strip()][-_OUTPUT_LINES:]:
            say(f"{margin}| {line[:300]}", err=True, dim=True)
    for refusal in probe.refusals:
        say(margin + describe_blocks([refusal.block]), err=True, fg="yellow")


@contextmanager
def _under_way(probe: Probe) -> Iterator[None]:
    """A spinner and a clock on a terminal, and one line elsewhere."""
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    doing = "Making a scratch worktree" if probe.kind == api.PROBE_KIND_WORKTREE else f"Trying the {_noun(probe)}"
    if not console.is_terminal:
        say(f"{doing}...", err=True)
        yield
        return
    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True) as progress:
        progress.add_task(doing, total=None)
        yield


def _noun(probe: Probe) -> str:
    return "set-up" if probe.kind == api.PROBE_KIND_SETUP else word(api.ProbeKind, probe.kind)


def _subject(probe: Probe) -> str:
    name = one_line(probe.command, 70) or engine_name(probe.engine)
    return f"{_noun(probe)}: {name}" if name else _noun(probe)


def _test_counts(probe: Probe) -> str:
    tests = probe.run.tests
    if not probe.run.HasField("tests"):
        return ""
    others = [
        f"{number:,} {how}" for how, number in {"failed": tests.failed, "skipped": tests.skipped}.items() if number
    ]
    return ": " + listed([f"{count(tests.passed, 'test')} passed", *others])


def _format_time(duration_ms: int) -> str:
    return f"{duration_ms / 1000:.1f}s" if duration_ms < 10_000 else format_age(duration_ms)
