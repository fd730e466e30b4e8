"""The user's one config file. No file of a repository is ever read in its place."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from supervisor_clients.cli.toml_file import Table, key_of, nearest, read_toml
from supervisor_proto.runtime.judge_settings import user_folder
from supervisor_proto.runtime.text import one_line

# A feature with settings of its own adds a name here, and reads `Config.file.table(name)`.
TABLES = ("defaults", "profiles")

# Values by parameter name.
Flags = dict[str, Any]


@dataclass(frozen=True)
class Config:
    file: Table
    defaults: Flags
    profiles: dict[str, Flags]

    def profile(self, name: str | None) -> Flags:
        if name and name not in self.profiles:
            raise self.file.error(f"there is no profile {one_line(name)!r}. {nearest(name, self.profiles)}")
        return self.profiles[name] if name else {}


def config_path() -> Path:
    return user_folder() / "config.toml"


def load_config(flags: Sequence[click.Option]) -> Config:
    """All of the file is checked, so that a mistake shows today and not on the night that its profile is used."""
    file = read_toml(config_path(), missing_ok=True)
    if stray := next((key for key in map(key_of, flags) if {key, key.replace("-", "_")} & file.values.keys()), None):
        raise file.error(f"{stray} belongs in a table. Put the line [defaults] above it.")
    file = file.checked(TABLES)
    profiles = file.table("profiles")
    return Config(
        file,
        file.table("defaults").as_flags(flags),
        {name: profiles.table(name).as_flags(flags) for name in profiles.values},
    )
