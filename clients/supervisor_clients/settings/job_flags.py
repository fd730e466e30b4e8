"""The flags of a job, which are also the keys of jobs.toml."""

import re
import uuid
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from supervisor_clients.settings import cluster_flags, engine_flags
from supervisor_clients.settings.config_file import Config, Flags, load_config, why_not_an_engine
from supervisor_clients.settings.engine_flags import choice_from, flag, overlaid, switch
from supervisor_clients.settings.options import DOLLARS, DURATION, NAMES, POSITIVE_DURATION
from supervisor_clients.settings.projects import over_project
from supervisor_clients.settings.toml_file import Table, key_of, read_toml
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import InvalidArgument
from supervisor_proto.runtime.records.usage import price_name
from supervisor_proto.runtime.settings.judge_settings import judge_settings
from supervisor_proto.v1.jobs_pb2 import Budgets, Fallback, JobSpec
from supervisor_proto.v1.proof_pb2 import ProofSettings
from supervisor_proto.v1.records_pb2 import Prices
from supervisor_proto.v1.sessions_pb2 import SessionSettings

BUDGETS = [
    flag("--max-attempts", "N", f"Default: {limits.JOB_ATTEMPTS}.", type=click.IntRange(1, 1000)),
    flag("--max-tokens", "N", "Read and written, by it and its children.", type=click.IntRange(1, 2**53)),
    flag("--max-cost", "USD", "As the engine reports it, by your prices, or else by list prices.", type=DOLLARS),
    flag("--deadline", "D", "From when the job starts.", type=POSITIVE_DURATION),
]
# `job prove` takes these too.
OF_THE_TRIALS = [
    flag(
        "--junit", "GLOB", "The JUnit XML that the check writes, for evidence test by test. Repeatable.", multiple=True
    ),
    switch("--known-failures", "Tests that already fail do not block the job. It needs --junit."),
    flag("--tests", "GLOB", "These files are tests too, or with ! are not. Repeatable.", multiple=True),
    flag("--prove-budget", "D", "For finding lines that no test covers. Default: 5m. 0 for none.", type=DURATION),
]
CHECK = flag("--check", "CMD", "Run after each attempt. Only a pass makes the job verified.")
# `job resume` can change these.
AMENDABLE = [
    CHECK,
    switch("--prove", "Try the work on clean checkouts, and grade it proven only if its tests show that it is."),
    *OF_THE_TRIALS,
    flag("--reviewer", "AGENT|PROFILE", "A second agent, which reads the finished work and may object."),
    flag("--check-timeout", "D", "For the set-up too. Default: 30m.", type=POSITIVE_DURATION),
    flag("--protect", "GLOB", "A change to these paths blocks verified. Repeatable.", multiple=True),
    flag("--setup", "CMD", "Run in the new worktree before any attempt, and again before a merge's check."),
    flag("--fallback", "AGENT|PROFILE", "Move to this when the engine is limited or down. Repeatable.", multiple=True),
]
# `job merge` takes these too.
OF_THE_MERGE = [
    switch("--squash", "Merge as one commit, with the agent's summary as its message and the evidence as a trailer."),
    switch("--hooks", "Run the repository's pre-commit and commit-msg hooks when merging."),
]
OF_A_JOB = [
    flag("--name", "N", "Default: the start of its id."),
    *AMENDABLE,
    flag("--candidates", "A,B", "Run the task once for each of these agents or profiles, and rank them.", type=NAMES),
    flag("--copy", "GLOB", "Ignored files to copy into the worktree, such as .env. Repeatable.", multiple=True),
    flag("--base", "REF", "Start from this commit, and not from HEAD."),
    flag("--branch-prefix", "TEXT", "What its branch's name starts with. Default: job/."),
    flag("--teardown", "CMD", "Run in the worktree before that is removed, to undo the set-up."),
    *OF_THE_MERGE,
    switch("--pr", "Open a pull request for the finished work: ready if it is proven, and a draft if it passes."),
    switch("--in-place", "Work in the checkout itself, and commit nothing."),
    switch("--ask", "Wait for approvals instead of refusing."),
    flag("--after", "JOB", "Start from that job's branch, if it succeeds. Repeatable.", multiple=True),
    flag("--parallel", "N", "Start only while fewer jobs than this run. Default: 4.", type=click.IntRange(1, 1000)),
    *BUDGETS,
    *cluster_flags.FLAGS,
]
# An approval in a job is refused at once, or waited for without a timeout.
FLAGS = [*OF_A_JOB, *(each for each in engine_flags.FLAGS if each.name != "approval_timeout")]
# Each is a field of JobSpec too.
_AS_THEY_ARE = (
    *("name", "prompt", "check", "setup", "teardown", "base", "branch_prefix"),
    *("in_place", "ask", "parallel", "squash", "hooks"),
)
_KEYS = [flag("--prompt", None, ""), *FLAGS]


def projects_in(config: Config) -> dict[Path, Flags]:
    return {folder: table.as_flags(FLAGS) for folder, table in config.projects.items()}


def specs_from(given: Flags) -> list[JobSpec]:
    """One job, or one for each candidate. `given` has only what was set, so an empty list clears the project's."""
    config = load_config(engine_flags.SETTINGS)
    return _specs_in_project(config, projects_in(config), given)


def _specs_in_project(config: Config, projects: dict[Path, Flags], given: Flags) -> list[JobSpec]:
    if folder := config.project_folder(given.get("root")):
        given = over_project(config, folder, projects[folder], given)
    return specs_without_project(given)


def specs_without_project(given: Flags) -> list[JobSpec]:
    candidates = (given.get("candidates") or "").replace(",", " ").split()
    if not candidates:
        return [_spec_from(given)]
    if len(candidates) == 1:
        raise InvalidArgument("--candidates takes two or more agents or profiles, as in claude,codex.")
    group = uuid.uuid4().hex
    own_engine = {str(each.name): given.get(str(each.name)) for each in engine_flags.FLAGS}
    specs = []
    for number, candidate in enumerate(candidates, start=1):
        label = re.sub(r"[^\w-]", "-", candidate) + (f"-{number}" if candidates.count(candidate) > 1 else "")
        others = {name: value for name, value in given.items() if name not in own_engine}
        engine = _engine_named(candidate, "--candidates", own_engine)
        specs.append(_spec_from(others | engine | {"name": f"{given.get('name') or group[:8]}-{label}"}))
        specs[-1].candidate_group = group
    return specs


def _spec_from(given: Flags) -> JobSpec:
    flags: dict[str, Any] = defaultdict(lambda: None, given)
    of_engine = {str(each.name): flags[str(each.name)] for each in engine_flags.FLAGS}
    choice = choice_from(of_engine | {"root": flags["root"] or "."}, "edit")
    settings = choice.defaults
    spec = JobSpec(settings=settings, options=choice.options, judge=judge_settings(settings.root))
    for name in _AS_THEY_ARE:
        spec.MergeFrom(JobSpec(**{name: flags[name]}))
    for name in ("protect", "copy", "after"):
        getattr(spec, name).extend(filter(None, flags[name] or ()))
    if flags["pr"] is not None:
        spec.pull_request = flags["pr"]
    spec.check_timeout_ms = flags["check_timeout"] or 0
    spec.budgets.CopyFrom(budgets_from(flags, settings))
    spec.fallbacks.extend(fallbacks_from(flags["fallback"] or [], of_engine))
    spec.proof.CopyFrom(proof_settings_from(flags, ProofSettings()))
    if cluster := cluster_flags.spec_from(flags):
        spec.cluster.CopyFrom(cluster)
    if flags["reviewer"]:
        spec.reviewer.CopyFrom(other_engine(flags["reviewer"], "--reviewer", of_engine))
    return spec


def proof_settings_from(flags: Flags, under: ProofSettings) -> ProofSettings:
    """An empty pattern clears its list."""
    settings = ProofSettings()
    settings.CopyFrom(under)
    for name in ("prove", "known_failures"):
        if flags.get(name) is not None:
            setattr(settings, name, flags[name])
    for name in ("junit", "tests"):
        if flags.get(name):
            getattr(settings, name)[:] = filter(None, flags[name])
    if flags.get("prove_budget") is not None:
        settings.budget_ms = flags["prove_budget"]
    return settings


def fallbacks_from(names: Sequence[str], own_engine: Flags) -> list[Fallback]:
    return [other_engine(name, "--fallback", own_engine) for name in names if name]


def other_engine(name: str, flag_name: str, own_engine: Flags) -> Fallback:
    settings = choice_from(_engine_named(name, flag_name, own_engine), "edit").defaults
    return Fallback(engine=settings.engine, worker=settings.worker, prices=prices_for(settings))


def _engine_named(name: str, flag_name: str, own_engine: Flags) -> Flags:
    """A profile is laid over the job's own engine, so one that names only a model is enough."""
    config = load_config(engine_flags.SETTINGS)
    if fault := why_not_an_engine(name, config):
        raise InvalidArgument(f"{flag_name} {fault}")
    under = overlaid(config.profile(own_engine.get("profile")), own_engine | {"profile": None})
    return overlaid(under, config.profiles.get(name, {"agent": name}))


def prices_for(settings: SessionSettings) -> Prices | None:
    return load_config(engine_flags.SETTINGS).prices.get(price_name(settings.engine, settings.worker))


def budgets_from(flags: Flags, settings: SessionSettings) -> Budgets:
    budgets = Budgets(max_attempts=flags["max_attempts"], deadline_ms=flags["deadline"])
    if flags["max_cost"] == 0:
        raise InvalidArgument("max-cost must be more than zero.")
    if flags["max_tokens"] or flags["max_cost"]:
        budgets.allowance.max_tokens = flags["max_tokens"] or 0
        budgets.allowance.max_cost_microusd = max(round(flags["max_cost"] * 1e6), 1) if flags["max_cost"] else 0
    if prices := prices_for(settings):
        budgets.allowance.prices.CopyFrom(prices)
    return budgets


def specs_in_file(path: Path, typed: Flags) -> list[JobSpec]:
    """A job's own keys beat the flags that were typed, which beat the file's defaults."""
    file = read_toml(path)
    if stray := next((key for key in file.values if key.lower().replace("_", "-") in map(key_of, _KEYS)), None):
        raise file.error(f"{stray} belongs in a table. Put the line [defaults] or [[job]] above it.")
    file = file.checked(("defaults", "job"))
    entries = file.values.get("job")
    if not entries or not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise file.error("it has no jobs. Start each with the line [[job]], in double brackets.")
    shared = overlaid(file.table("defaults").as_flags(_KEYS), typed)
    config = load_config(engine_flags.SETTINGS)
    projects = projects_in(config)
    specs = []
    for number, entry in enumerate(entries, start=1):
        table = Table(file.path, f"[[job]] number {number}", entry)
        own = table.as_flags(_KEYS)
        # An empty list clears a default, where an absent flag would leave it.
        flags = overlaid(shared, own) | {key: value for key, value in own.items() if value == ()}
        if not flags.get("prompt", "").strip():
            raise table.error('it has no prompt. Add prompt = "...".')
        try:
            specs += _specs_in_project(config, projects, flags)
        except (InvalidArgument, click.UsageError) as error:
            raise table.error(str(error)) from None
    return specs
