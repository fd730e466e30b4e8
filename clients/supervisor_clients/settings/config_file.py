"""The user's one config file. No file of a repository is ever read in its place."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from supervisor_clients.settings.forges import checked_forges
from supervisor_clients.settings.known_agents import agent_names
from supervisor_clients.settings.options import DOLLARS
from supervisor_clients.settings.toml_file import Table, key_of, nearest, read_toml
from supervisor_proto.runtime.system.paths import user_folder
from supervisor_proto.runtime.text import one_line
from supervisor_proto.v1.records_pb2 import Prices

TABLES = ("defaults", "profiles", "projects", "prices", "forges")

_PRICES = [click.Option([name], type=DOLLARS) for name in ("--input", "--output", "--cached-input", "--cache-write")]

# [defaults] and profiles serve `chat` too, and every repository.
_JOB_KEYS = 'Flags that only a job has, such as check and cluster, go in [projects."PATH"] or in jobs.toml.'

# Values by parameter name.
Flags = dict[str, Any]


@dataclass(frozen=True)
class Config:
    file: Table
    defaults: Flags
    profiles: dict[str, Flags]
    # By folder, with links resolved. Their keys are a job's, which `job_flags.projects_in` reads.
    projects: dict[Path, Table]
    # By model, or by agent for one that is given no model.
    prices: dict[str, Prices]
    # By URL.
    forges: dict[str, dict[str, str]]

    def profile(self, name: str | None) -> Flags:
        if name and name not in self.profiles:
            raise self.file.error(f"there is no profile {one_line(name)!r}. {nearest(name, self.profiles)}")
        return self.profiles[name] if name else {}

    def with_profile(self, project: Flags) -> Flags:
        return self.profile(project.get("profile")) | project

    def project_folder(self, root: str | None) -> Path | None:
        """That of the nearest project at or above `root`. A repository inside a project is no part of it."""
        if not self.projects:
            return None
        start = Path(os.path.realpath(os.path.expanduser(root or ".")))
        # A mistyped root is not to be taken for the project above it.
        for folder in (start, *start.parents) if start.is_dir() else ():
            if folder in self.projects:
                return folder
            if os.path.lexists(folder / ".git"):
                break
        return None


def config_path() -> Path:
    return user_folder() / "config.toml"


def load_config(flags: Sequence[click.Option]) -> Config:
    """All of the file is checked, so that a mistake shows today and not on the night that its profile is used."""
    file = read_toml(config_path(), missing_ok=True)
    if stray := next((key for key in map(key_of, flags) if {key, key.replace("-", "_")} & file.values.keys()), None):
        raise file.error(f"{stray} belongs in a table. Put the line [defaults] above it.")
    file = file.checked(TABLES)
    profiles, prices = file.table("profiles"), file.table("prices")
    config = Config(
        file,
        file.table("defaults").as_flags(flags, other_keys=_JOB_KEYS),
        {name: profiles.table(name).as_flags(flags, other_keys=_JOB_KEYS) for name in profiles.values},
        _projects(file.table("projects")),
        {name.lower(): _prices(prices.table(name)) for name in prices.values},
        checked_forges(file.table("forges")),
    )
    for table in (file.table("defaults"), *map(profiles.table, profiles.values), *config.projects.values()):
        _check_names(table, config)
    return config


def folder_named(key: str) -> Path:
    """The folder that a key of [projects] stands for."""
    return Path(os.path.realpath(os.path.expanduser(key)))


def _projects(projects: Table) -> dict[Path, Table]:
    tables: dict[Path, Table] = {}
    for key, values in projects.values.items():
        if "\0" in key or not os.path.isabs(os.path.expanduser(key)) or not isinstance(values, dict):
            raise projects.error(
                f'{one_line(key)!r} is not the table of a folder. Start one with a line like [projects."~/code/app"].'
            )
        table = Table(projects.path, f"[projects.{json.dumps(key, ensure_ascii=False)}]", values)
        if same := tables.get(folder_named(key)):
            raise table.error(f"this is the same folder as {same.place}. Keep one.")
        tables[folder_named(key)] = table
    return tables


def _check_names(table: Table, config: Config) -> None:
    """Those of agents and profiles."""
    values = {key.lower().replace("_", "-"): value for key, value in table.values.items()}
    agent, profile = values.get("agent"), values.get("profile")
    # Someone else's engine has its own names.
    if agent and isinstance(agent, str) and "engine-address" not in values and agent.lower() not in agent_names():
        raise table.error(f"there is no agent {one_line(agent)!r}. {nearest(agent, agent_names())}")
    if profile and isinstance(profile, str) and profile not in config.profiles:
        raise table.error(f"there is no profile {one_line(profile)!r}. {nearest(profile, config.profiles)}")
    for key in ("fallback", "reviewer", "candidates"):
        value = values.get(key, [])
        names = [str(each) for each in (value if isinstance(value, list) else [value])]
        if key == "candidates":
            names = " ".join(names).replace(",", " ").split()
        for name in names:
            if fault := name and why_not_an_engine(name, config):
                raise table.error(f"{key} {fault}")


def why_not_an_engine(name: str, config: Config) -> str:
    """Empty if it names a profile or an agent."""
    if name in config.profiles or name.lower() in agent_names():
        return ""
    return f"{one_line(name)!r} is neither a profile nor an agent. {nearest(name, [*config.profiles, *agent_names()])}"


def _prices(table: Table) -> Prices:
    if nested := next((key for key, value in table.values.items() if isinstance(value, dict)), None):
        raise table.error(f'{one_line(nested)!r} is a table. Quote a name that has a dot: [prices."gpt-5.5"].')
    given = table.as_flags(_PRICES)
    if missing := {"input", "output"} - given.keys():
        raise table.error(f"{min(missing)} is missing. Give it in US dollars for a million tokens.")
    return Prices(**{"cached_input": given["input"], **given})
