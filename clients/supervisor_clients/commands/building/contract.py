"""agent-supervisor contract"""

from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from supervisor_clients.contracts import pins
from supervisor_clients.contracts.findings import Finding
from supervisor_clients.display.output import print_json, print_summary, say
from supervisor_clients.settings.engine_flags import FLAGS, choice_from
from supervisor_clients.settings.options import POSITIVE_DURATION, result_options
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import InvalidArgument
from supervisor_proto.runtime.system.environment import own_environment
from supervisor_proto.runtime.system.secrets import Secrets
from supervisor_proto.runtime.terminal import exit_codes

_COLOURS = {"passed": "green", "failed": "red", "skipped": "yellow"}
# Those that an engine is told. The rest are about tools and approvals, and no tool is run here.
_ENGINE_FLAGS = {
    *("engine_address", "agent", "engine", "provider", "base_url", "api_key_env", "model", "reasoning"),
    *("codex_command", "claude_command", "acp_command", "acp_arg"),
}
_Report = Callable[[Finding], None]


@click.group("contract", epilog="Example: agent-supervisor contract check")
def command() -> None:
    """Check this installation, or someone else's engine, against the contract."""


@command.command(epilog="Example: agent-supervisor contract check --engine-address 127.0.0.1:50051")
@click.argument(
    "folder", metavar="[DIR]", required=False, type=click.Path(exists=True, file_okay=False, path_type=Path)
)
@click.option("--pin", is_flag=True, help="Accept DIR's files and results as they now are, and pin them.")
@click.option("--timeout", type=POSITIVE_DURATION, metavar="D", help="The longest that a turn may take. Default: 2m.")
@click.option("--lease", type=POSITIVE_DURATION, metavar="D", help="The lease that an engine is given. Default: 2s.")
@result_options
def check(folder: Path | None, pin: bool, timeout: int | None, as_json: bool, **flags: Any) -> int:
    """Replay the pinned corpus of turns, and show any difference.

    It needs no key, agent or network, and uses a temporary state file. DIR names another copy of the corpus.

    With --engine-address it checks that engine instead, by starting three short turns on it. The engine is given your
    environment and the flags that choose a model, as by `chat`, and may call that model.
    """
    if flags["engine_address"] and (folder or pin):
        raise click.UsageError("--engine-address checks an engine, and takes no corpus and no --pin.")
    if not flags["engine_address"] and (given := [name for name, value in flags.items() if value]):
        raise click.UsageError(f"--{given[0].replace('_', '-')} is for the engine that --engine-address names.")
    if pin and not folder:
        raise click.UsageError("--pin rewrites a corpus, so name its folder.")
    findings: list[Finding] = []

    def report(finding: Finding) -> None:
        findings.append(finding)
        if not as_json:
            _show(finding)

    timeout_ms = timeout or limits.CONTRACT_TURN_TIMEOUT_MS
    if flags["engine_address"]:
        _check_engine(flags, timeout_ms, report)
    else:
        try:
            _check_corpus(folder or pins.SHIPPED, timeout_ms, report, pin=pin)
        except OSError as error:
            raise InvalidArgument(f"Cannot use {error.filename}: {error.strerror}.") from None

    counts = Counter[str](finding.status for finding in findings)
    if as_json:
        print_json({"ok": not counts["failed"], "checks": [asdict(finding) for finding in findings]})
    else:
        say("\n" + ", ".join(f"{counts[status]} {status}" for status in _COLOURS if counts[status]) + ".", bold=True)
    if counts["failed"] and not flags["engine_address"] and not as_json:
        say("If the change is meant, accept it with `agent-supervisor contract check --pin DIR`.", err=True)
    return exit_codes.FAILED if counts["failed"] else exit_codes.SUCCESS


check.params += [flag for flag in FLAGS if flag.name in _ENGINE_FLAGS]


def _check_corpus(folder: Path, timeout_ms: int, report: _Report, *, pin: bool) -> None:
    from supervisor_clients.contracts.cases import parse_cases
    from supervisor_clients.contracts.replaying import compare, expected_path, replay

    files = pins.read_corpus(folder)
    if not pin:
        about_pins = pins.check_pins(files)
        for finding in about_pins:
            report(finding)
        if any(finding.status == "failed" for finding in about_pins):
            return
    results: pins.Files = {}
    with closing(replay(parse_cases(files), files, timeout_ms)) as replayed:
        for name, result in replayed:
            results[expected_path(name)] = result.encode()
            found = compare(name, result, files)
            report(Finding(name, "passed", "Its new result is accepted.", found.diff) if pin and found.diff else found)
    if pin:
        pins.write_pins(folder, results)
        report(Finding(pins.PINS, "passed", "Written."))


def _check_engine(flags: dict[str, Any], timeout_ms: int, report: _Report) -> None:
    import asyncio

    from supervisor_clients.contracts.engine_check import check_engine
    from supervisor_proto.v1.engine_pb2 import DescribeEngineRequest

    settings = choice_from({str(flag.name): None for flag in FLAGS} | flags, "read-only").settings
    request = DescribeEngineRequest(engine=settings.engine, worker=settings.worker, environment=own_environment())
    secrets = Secrets(request.environment, settings.worker.api_key_env)
    lease_ms = max(flags["lease"] or limits.CONTRACT_LEASE_MS, limits.LEASE_MS_MIN)

    def report_without_secrets(finding: Finding) -> None:
        report(Finding(finding.name, finding.status, secrets.redact(finding.detail)))

    asyncio.run(check_engine(request, lease_ms=lease_ms, timeout_ms=timeout_ms, report=report_without_secrets))


def _show(finding: Finding) -> None:
    say(f"{finding.status:<9}", nl=False, fg=_COLOURS[finding.status])
    say(f"{finding.name}: {finding.detail}" if finding.detail else finding.name)
    if finding.diff:
        print_summary(finding.diff)
