"""agent-supervisor init"""

import os
from pathlib import Path
from typing import Any

import click

from supervisor_clients.commands.jobs.probes import DryRun, dry_run, finding_json
from supervisor_clients.display.output import print_json, say
from supervisor_clients.projects.files import top_of
from supervisor_clients.projects.proposal import Proposal
from supervisor_clients.projects.saving import save_project
from supervisor_clients.settings import engine_flags, job_flags
from supervisor_clients.settings.config_file import Flags, load_config, why_not_an_engine
from supervisor_clients.settings.options import connect, has_terminal, result_options
from supervisor_clients.settings.toml_file import as_keys
from supervisor_proto.runtime.errors import EngineNotReady
from supervisor_proto.runtime.records.job_status import passed
from supervisor_proto.runtime.terminal import exit_codes
from supervisor_proto.runtime.text import one_line
from supervisor_proto.runtime.words import count, word
from supervisor_proto.v1.jobs_pb2 import PROBE_KIND_CHECK, Job
from supervisor_proto.v1.sandbox_pb2 import BlockKind

# These make sense for one job, and not for every job of a project.
_FLAGS = [each for each in job_flags.FLAGS if each.name not in ("name", "after", "in_place", "root")]
_LABEL_WIDTH = 16


@click.command("init", epilog="Example: agent-supervisor init")
@click.option("--yes", "-y", is_flag=True, help="Accept what is found, and ask nothing.")
@click.option("--root", metavar="DIR", type=click.Path(), help="The project's folder. Default: the repository's top.")
@result_options
def command(yes: bool, root: str | None, as_json: bool, **flags: Any) -> int:
    """Set this repository up, so that `run` needs no flag.

    It finds your agents and the project's set-up and check, tries the two commands in a sandboxed scratch worktree,
    and writes them to your own config file. It calls no model, and changes nothing in the repository.

    Any flag of `run` is tried and written down too. Run it again to change one: the rest stays as you had it.
    """
    start = Path(os.path.realpath(os.path.expanduser(root or ".")))
    top = top_of(start)
    if not yes and not has_terminal():
        raise click.UsageError("There is no terminal to ask on. Add --yes to accept what is found.")
    proposal = Proposal(load_config(engine_flags.SETTINGS), start, top, is_exact=bool(root))
    proposal.change(_with_whole_paths(flags))
    proposal.fill_in()
    _show_surroundings(proposal)
    _show_keys(proposal)
    if not yes and not _confirm("Try these?"):
        _ask_for_corrections(proposal)

    tried = _try(proposal)
    while not yes and _wants_another_try(proposal, tried):
        tried = _try(proposal)
    is_wanted = not tried.has_failed or (not yes and _confirm("Write these settings all the same?", default=False))
    if is_wanted:
        _offer_known_failures(proposal, tried, yes=yes)
        save_project(proposal.config.file.path, proposal.folder, *proposal.changes())
    _conclude(proposal, tried, is_written=is_wanted, as_json=as_json)
    return exit_codes.FAILED if tried.has_failed else exit_codes.SUCCESS


command.params += _FLAGS


def _with_whole_paths(flags: Flags) -> Flags:
    """In the config file, a relative path would start from that file's folder."""

    def whole(path: str) -> str:
        return path if path.startswith("~") or not path else os.path.abspath(path)

    flags = dict(flags)
    for flag in (each for each in _FLAGS if each.metavar == "PATH"):
        value = flags[str(flag.name)]
        if flag.multiple:
            flags[str(flag.name)] = tuple(map(whole, value))
        elif value and os.sep in value:
            flags[str(flag.name)] = whole(value)
    return flags


def _show_surroundings(proposal: Proposal) -> None:
    agents = [f"{name}{'' if is_ready else ' (no login found)'}" for name, is_ready in proposal.agents.items()]
    _show("project", str(proposal.folder))
    _show("agents found", ", ".join(agents) or "none on PATH")
    _show("tools found", ", ".join(recipe.tool for recipe in proposal.recipes) or "none that is known")
    if proposal.saved:
        say("It is set up already, so its settings are kept unless you change them.", err=True)


def _show_keys(proposal: Proposal) -> None:
    say(err=True)
    keys = as_keys(proposal.flags, job_flags.FLAGS)
    for key in dict.fromkeys([*(each for each in ("agent",) if each in keys), "setup", "check", *keys]):
        value = keys.get(key, "")
        shown = ", ".join(value) if isinstance(value, list) else str(value)
        _show(key, shown.lower() if isinstance(value, bool) else shown or "none")
    say(err=True)


def _show(label: str, value: str) -> None:
    say(f"{label} ".ljust(_LABEL_WIDTH), err=True, nl=False, dim=True)
    say(value.replace("\n", "\n" + " " * _LABEL_WIDTH), err=True)


def _confirm(question: str, *, default: bool = True) -> bool:
    return click.confirm(question, default=default, err=True)


def _ask_for_corrections(proposal: Proposal) -> None:
    from prompt_toolkit import prompt

    def ask(label: str, value: str) -> str:
        try:
            return prompt(f"{label} ".ljust(_LABEL_WIDTH), default=value).strip()
        except EOFError:
            raise click.Abort from None

    say("Edit each line, or press Enter to keep it. An empty one means none.", err=True)
    engine = ask("agent", proposal.flags.get("agent") or proposal.flags.get("profile", ""))
    while fault := engine and why_not_an_engine(engine, proposal.config):
        say(fault, err=True, fg="red")
        engine = ask("agent", engine)
    if engine:
        is_profile = engine in proposal.config.profiles and engine != proposal.flags.get("agent")
        proposal.change({"profile" if is_profile else "agent": engine})
    for name in ("setup", "check"):
        proposal.change({name: ask(name, proposal.flags.get(name, ""))})
    if proposal.flags.get("check"):
        reports = ask("junit", ", ".join(proposal.flags.get("junit", ())))
        proposal.change({"junit": tuple(each.strip() for each in reports.split(","))})
    say(err=True)


def _try(proposal: Proposal) -> DryRun:
    try:
        tried = dry_run(connect(), proposal.specs(), _show_warnings, skip_engines=True)
    except EngineNotReady as error:
        raise EngineNotReady(f"Nothing was written. {error}") from None
    check = tried.finding(PROBE_KIND_CHECK)
    if check and check.probe.report_problem and proposal.do_without_report():
        say("\nThat gave no report, so the check is tried again without one.", err=True)
        return _try(proposal)
    return tried


def _show_warnings(jobs: list[Job]) -> None:
    for warning in dict.fromkeys(warning for job in jobs for warning in job.warnings):
        say(warning, err=True, fg="yellow")


def _wants_another_try(proposal: Proposal, tried: DryRun) -> bool:
    """It makes the changes that the person agrees to."""
    has_allowed_more = False
    blocks = {each.flag: each.block for finding in tried.findings for each in finding.probe.refusals}
    for flag, block in blocks.items():
        name = f"sandbox_{word(BlockKind, block.kind)}"
        allowed = proposal.in_force(name) or ()
        question = f"Give every job of this project {one_line(flag, 400)}?"
        if block.allow not in allowed and _confirm(question, default=False):
            proposal.change({name: (*allowed, block.allow)})
            has_allowed_more = True
    if has_allowed_more:
        return True
    check = tried.finding(PROBE_KIND_CHECK)
    is_failing = bool(check and not passed(check.probe.run))
    if (tried.has_failed or is_failing) and _confirm("Correct the settings and try again?", default=tried.has_failed):
        _ask_for_corrections(proposal)
        return True
    return False


def _offer_known_failures(proposal: Proposal, tried: DryRun, *, yes: bool) -> None:
    check = tried.finding(PROBE_KIND_CHECK)
    tests = check.probe.run.tests if check else None
    # Where nothing passes, the set-up lacks something, and excusing that would leave no check at all.
    if not tests or not tests.failed or not tests.passed or "known_failures" in proposal.flags:
        return
    failing = count(tests.failed, "failing test")
    if yes or _confirm(f"Let a job be verified in spite of the {failing} that it starts with?"):
        proposal.change({"known_failures": True})
        say(f"known-failures is on, so the {failing} will not block a job. --no-known-failures undoes that.", err=True)


def _conclude(proposal: Proposal, tried: DryRun, *, is_written: bool, as_json: bool) -> None:
    path = proposal.config.file.path
    say(err=True)
    if not is_written:
        say("Nothing was written. Run `init` again with the right --setup or --check, or a flag named above.", err=True)
    if is_written and not proposal.flags.get("check"):
        say("There is no check, so no job can be verified. Give one: agent-supervisor init --check CMD", err=True)
    if as_json:
        print_json(
            {
                "project": str(proposal.folder),
                "config": str(path),
                "written": is_written,
                "agents": [{"name": name, "logged_in": is_ready} for name, is_ready in proposal.agents.items()],
                "tools": [recipe.tool for recipe in proposal.recipes],
                "settings": as_keys(proposal.flags, job_flags.FLAGS),
                "tried": [finding_json(each, []) for each in tried.findings],
            }
        )
    elif is_written:
        say(f"Written to {path}. Next:")
        say('  agent-supervisor run --dry-run "your task"    # also tries the agent\'s login', fg="cyan")
        say('  agent-supervisor run "your task"', fg="cyan")
