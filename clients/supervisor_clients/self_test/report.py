"""Runs the checks, and words the result for a bug tracker. It names no user, host or folder."""

import os
import platform
import subprocess
import sys
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import click

from supervisor_clients.demo.stage import Stage
from supervisor_clients.display.output import print_json, say
from supervisor_clients.self_test import checks
from supervisor_proto.runtime.terminal import exit_codes
from supervisor_proto.runtime.version import __version__

_LIBRARIES = ("grpcio", "protobuf", "apsw", "psutil")
_LAST_LINES = 25


class Result(NamedTuple):
    name: str
    claim: str
    status: str
    seconds: float
    # Of a failure: what went wrong, then the end of the commands' output and of the kernel's log.
    detail: str


def run_self_test(*, as_json: bool) -> int:
    results = []
    for check in checks.ALL:
        say(f"Checking: {check.__doc__}", err=True, dim=True)
        results.append(_run(check))
    if as_json:
        print_json({"machine": _machine(), "checks": [result._asdict() for result in results]})
    else:
        _print(results)
    return exit_codes.FAILED if any(result.status == "fail" for result in results) else exit_codes.SUCCESS


def _run(check: Callable[[Stage], None]) -> Result:
    """Each has a stage of its own, so that one failure causes no other."""
    began, detail = time.monotonic(), ""
    with Stage(is_shown=False) as stage:
        try:
            check(stage)
        except Exception as error:
            cause = error.message if isinstance(error, click.ClickException) else f"{type(error).__name__}: {error}"
            detail = "\n\n".join(filter(None, [cause, _end_of(stage.transcript), _end_of(stage.client.paths.log)]))
            for folder, name in [(stage.folder, "$SCRATCH"), (Path(sys.prefix), "$PREFIX"), (Path.home(), "~")]:
                detail = detail.replace(os.path.realpath(folder), name).replace(str(folder), name)
    seconds = round(time.monotonic() - began, 1)
    return Result(check.__name__, check.__doc__ or "", "fail" if detail else "ok", seconds, detail)


def _end_of(path: Path) -> str:
    return "\n".join(path.read_text(errors="replace").splitlines()[-_LAST_LINES:]) if path.exists() else ""


def _machine() -> dict[str, str]:
    return {
        "agent-supervisor": __version__,
        "system": f"{platform.platform()}, {os.cpu_count()} CPUs",
        "python": " ".join(sys.version.split()),
        "git": subprocess.run(["git", "--version"], capture_output=True, text=True).stdout.strip(),
        "libraries": ", ".join(f"{name} {version(name)}" for name in _LIBRARIES),
    }


def _print(results: list[Result]) -> None:
    """Markdown that reads as plain text too."""
    say(f"\n### Self-test: {sum(each.status == 'ok' for each in results)} of {len(results)} passed\n", bold=True)
    for name, value in _machine().items():
        say(f"- {name}: {value}")
    say()
    for result in results:
        is_ok = result.status == "ok"
        say(f"- [{'x' if is_ok else ' '}] {result.claim} ({result.seconds} s)", fg=None if is_ok else "red")
    for result in results:
        if result.detail:
            say(f"\n#### Failed: {result.name}\n\n````\n{result.detail}\n````")
