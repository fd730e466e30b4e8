"""agent-supervisor doctor"""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from shlex import quote
from typing import NamedTuple

import click

from supervisor_clients.commands.jobs.inbox import read_inbox
from supervisor_clients.commands.upkeep import strays
from supervisor_clients.commands.upkeep.install import TARGETS
from supervisor_clients.display.next_steps import on_state_file
from supervisor_clients.display.output import print_json, say
from supervisor_clients.self_test.report import run_self_test
from supervisor_clients.settings.config_file import load_config
from supervisor_clients.settings.engine_flags import SETTINGS
from supervisor_clients.settings.job_flags import projects_in
from supervisor_clients.settings.options import connect, result_options
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.client import Client
from supervisor_proto.runtime.errors import BadStateFile, SupervisorError
from supervisor_proto.runtime.system.platforms import system
from supervisor_proto.runtime.terminal import exit_codes
from supervisor_proto.runtime.version import __version__
from supervisor_proto.runtime.words import count
from supervisor_proto.v1.jobs_pb2 import Job, ListJobsRequest
from supervisor_proto.v1.kernel_pb2 import CheckIntegrityRequest
from supervisor_proto.v1.kernel_pb2_grpc import KernelServiceStub

_COLOURS = {"ok": "green", "note": None, "warn": "yellow", "fail": "red"}
_LITTLE_ROOM_BYTES = 1024 * limits.MIB


class Finding(NamedTuple):
    name: str
    status: str
    detail: str
    fix: str = ""


@click.command("doctor", epilog="Example: agent-supervisor doctor")
@click.option("--self-test", is_flag=True, help="Run real lanes, kills, a sandbox and a job, and print a report.")
@result_options
def command(self_test: bool, as_json: bool) -> int:
    """Check what a night's run depends on, and say how to fix what is wrong.

    The self-test takes about a minute, in a folder and a state file of its own. It calls no model and no network.
    """
    if self_test:
        return run_self_test(as_json=as_json)
    client = connect()
    found = [*_engines(), *_machine(), _disk(client), *_record(client), *_held_by_jobs(client)]
    findings = [each._replace(detail=on_state_file(each.detail), fix=on_state_file(each.fix)) for each in found]
    if as_json:
        print_json([finding._asdict() for finding in findings])
    for finding in [] if as_json else findings:
        say(f"{finding.status:<6}", nl=False, fg=_COLOURS[finding.status])
        say(f"{finding.name:<20}{finding.detail}")
        if finding.fix:
            say(f"{'':<26}{finding.fix}", fg="cyan")
    return exit_codes.FAILED if any(finding.status == "fail" for finding in findings) else exit_codes.SUCCESS


def _engines() -> Iterator[Finding]:
    survey = [sys.executable, "-P", "-m", "supervisor_agents.engines.doctor"]
    found = json.loads(subprocess.run(survey, stdin=subprocess.DEVNULL, capture_output=True, check=True).stdout)
    keys, is_sandbox_wanted = set(found["keys"]), False
    try:
        config = load_config(SETTINGS)
        tables = [config.defaults, *config.profiles.values(), *projects_in(config).values()]
        keys |= {flags["api_key_env"] for flags in tables if "api_key_env" in flags}
        is_sandbox_wanted = any(flags.get("sandbox") for flags in tables)
        yield Finding("config", "ok", f"{config.file.path}{'' if config.file.path.exists() else ' (none)'}")
    except SupervisorError as error:
        yield Finding("config", "fail", str(error), "Mend the file. `agent-supervisor config --help` shows its form.")

    if found["sandbox"]:
        yield Finding("sandbox", "fail" if is_sandbox_wanted else "warn", "it cannot start", found["sandbox"])
    else:
        yield Finding("sandbox", "ok", "it starts")

    for name, agent in found["agents"].items():
        version, tested = agent["version"], agent["tested"]
        if version is None:
            yield Finding(name, "note", "not on PATH")
            continue
        if not version:
            yield Finding(name, "warn", "it would not say its version", f"Run `{name} --version` to see why.")
        elif version == tested:
            yield Finding(name, "ok", f"{version}, the version that we test")
        else:
            fix = f"If it misbehaves, install {tested}." if tested else "Try it with `chat` before leaving it alone."
            yield Finding(name, "warn", f"{version}; we test {tested or 'no version of it'}", fix)
        if agent["runtime"] in TARGETS:
            yield _plugin(agent["runtime"])

    present = sorted(name for name in keys if os.environ.get(name, "").strip())
    yield Finding(
        "keys",
        "ok" if present else "note",
        ", ".join(f"{name} is {'' if name in present else 'not '}set" for name in sorted(keys)),
    )
    if not present and all(agent["version"] is None for agent in found["agents"].values()):
        yield Finding("engine", "warn", "no agent and no key", "Install an agent, export a key, or use --base-url.")


def _plugin(target: str) -> Finding:
    name, install = f"{target} plugin", f"agent-supervisor install {target}"
    try:
        if TARGETS[target].is_installed():
            return Finding(name, "ok", "installed")
    except (SupervisorError, OSError) as error:
        return Finding(name, "warn", str(error), f"Mend that, then run: {install}")
    return Finding(name, "note", "not installed, so its own sessions are not judged", install)


def _machine() -> Iterator[Finding]:
    if shutil.which("git"):
        yield Finding("git", "ok", subprocess.run(["git", "--version"], capture_output=True, text=True).stdout.strip())
    else:
        yield Finding("git", "fail", "not on PATH, so there are no jobs and no evidence", "Install Git.")
    if shutil.which(program := system.KEEP_AWAKE[0]):
        yield Finding("sleep", "ok", f"{program} is asked to keep the machine awake while jobs run")
    else:
        yield Finding("sleep", "warn", f"there is no {program}", "Turn off automatic sleep, if this machine has it.")


def _disk(client: Client) -> Finding:
    """Worktrees are beside the state file."""
    wanted = client.paths.worktrees
    folder = next(each for each in (wanted, *wanted.parents) if each.exists())
    free = shutil.disk_usage(folder).free
    detail = f"{free // limits.MIB:,} MiB are free on the disk that holds {folder}"
    fix = "Make room. `agent-supervisor job clean` removes the worktrees of merged jobs."
    holding = []
    with suppress(SupervisorError):
        holding = [item for item in read_inbox(client) if item.kind == "disk"]
    if holding or free < limits.DISK_FULL_BYTES:
        return Finding("disk", "fail", f"{holding[0].detail if holding else 'It is full.'} {detail}", fix)
    return Finding("disk", "warn", detail, fix) if free < _LITTLE_ROOM_BYTES else Finding("disk", "ok", detail)


def _held_by_jobs(client: Client) -> Iterator[Finding]:
    """With no record to read, all of them are unknown."""
    jobs: list[Job] = []
    with suppress(SupervisorError):
        jobs = [job for page in client.jobs.ListJobs(ListJobsRequest()) for job in page.jobs]
    folder = client.paths.worktrees
    sizes = [strays.bytes_in(each) for each in (folder, client.paths.folder)]
    held, beside = (
        "more than could be measured" if size is None else f"{size / limits.MIB:,.0f} MiB" for size in sizes
    )
    worktrees = count(len(list(folder.glob("*/.git"))), "worktree")
    yield Finding("jobs' disk", "ok", f"{held} in {worktrees}, and {beside} in sandboxes, caches, logs and copies")

    unknown = strays.unknown_worktrees(folder, jobs)
    for path in unknown:
        fix = f"It may hold work. Look, and then: git -C {quote(str(path))} worktree remove {quote(str(path))}"
        yield Finding("unknown worktree", "warn", str(path), fix)
    for repository, branch in strays.unknown_branches(jobs, unknown):
        fix = f"It may hold work. See it with: git -C {quote(str(repository))} log {quote(f'HEAD..{branch}')}"
        yield Finding("unknown branch", "warn", f"{branch} in {repository}", fix)


def _record(client: Client) -> Iterator[Finding]:
    try:
        client.start_kernel()
        faults = client.stub(KernelServiceStub).CheckIntegrity(CheckIntegrityRequest()).faults
    except BadStateFile as error:
        cause, _, way_back = str(error).partition("\n")
        yield Finding("database", "fail", cause, way_back)
        return
    except SupervisorError as error:
        yield Finding("kernel", "fail", str(error), f"See {client.paths.log}.")
        return
    if not (kernel := client.kernel_status()):
        return
    if kernel.version == __version__:
        yield Finding("kernel", "ok", f"pid {kernel.pid}, version {kernel.version}")
    else:
        yield Finding("kernel", "warn", f"version {kernel.version}, not {__version__}", "agent-supervisor kernel stop")
    if faults:
        mend = f"Run `agent-supervisor restore PATH`, with a copy of yours or one from {client.paths.backups}."
        yield Finding("database", "fail", f"{client.paths.database} is damaged: {'; '.join(faults)}", mend)
    else:
        yield Finding("database", "ok", f"{client.paths.database} passes SQLite's integrity check")
    cgroup = ""
    with suppress(OSError):
        cgroup = Path(f"/proc/{kernel.pid}/cgroup").read_text()
    yield logout(cgroup, _logind_kills(), Path("/var/lib/systemd/linger", os.environ.get("USER", "?")).exists())


def logout(cgroup: str, logind_kills: bool, lingers: bool) -> Finding:
    """Leaving the terminal's session is not enough where systemd ends a whole control group."""
    if "/user@" in cgroup and not lingers:
        return Finding("logout", "warn", "your last logout would end the kernel", "loginctl enable-linger")
    if "/session-" in cgroup and logind_kills:
        fix = "agent-supervisor install service, then `agent-supervisor kernel stop` so that it starts there"
        return Finding("logout", "warn", "logging out would end the kernel (KillUserProcesses)", fix)
    return Finding("logout", "ok", "nothing was found that would end the kernel")


def _logind_kills() -> bool:
    asking = ["busctl", "get-property", "org.freedesktop.login1", "/org/freedesktop/login1"]
    with suppress(OSError, subprocess.TimeoutExpired):
        answer = subprocess.run(
            [*asking, "org.freedesktop.login1.Manager", "KillUserProcesses"], capture_output=True, timeout=5
        )
        return answer.stdout.strip() == b"b true"
    return False
