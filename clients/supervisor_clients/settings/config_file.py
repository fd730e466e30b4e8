"""The user's one config file. No file of a repository is ever read in its place."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from supervisor_clients.settings.options import DOLLARS
from supervisor_clients.settings.toml_file import Table, key_of, nearest, read_toml
from supervisor_proto.runtime.settings.judge_settings import user_folder
from supervisor_proto.runtime.text import one_line
from supervisor_proto.v1.records_pb2 import Prices

TABLES = ("defaults", "profiles", "prices")

_PRICES = [click.Option([name], type=DOLLARS) for name in ("--input", "--output", "--cached-input")]

# Values by parameter name.
Flags = dict[str, Any]


@dataclass(frozen=True)
class Config:
    file: Table
    defaults: Flags
    profiles: dict[str, Flags]
    # By model, or by agent for one that is given no model.
    prices: dict[str, Prices]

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
    profiles, prices = file.table("profiles"), file.table("prices")
    return Config(
        file,
        file.table("defaults").as_flags(flags),
        {name: profiles.table(name).as_flags(flags) for name in profiles.values},
        {name.lower(): _prices(prices.table(name)) for name in prices.values},
    )


def _prices(table: Table) -> Prices:
    if nested := next((key for key, value in table.values.items() if isinstance(value, dict)), None):
        raise table.error(f'{one_line(nested)!r} is a table. Quote a name that has a dot: [prices."gpt-5.5"].')
    given = table.as_flags(_PRICES)
    if missing := {"input", "output"} - given.keys():
        raise table.error(f"{min(missing)} is missing. Give it in US dollars for a million tokens.")
    return Prices(**{"cached_input": given["input"], **given})
