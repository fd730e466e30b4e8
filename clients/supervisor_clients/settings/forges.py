"""Checking the config file's [forges]. `own_environment` reads them, and passes over any mistake."""

import json
import re

import click

from supervisor_clients.settings.toml_file import Table
from supervisor_proto.runtime.text import one_line

_KINDS = ("github", "gitlab", "gitea", "forgejo")
# These have a program that holds the user's login.
_WITH_OWN_LOGIN = ("github", "gitlab")
_KEYS = [click.Option(["--kind"], type=click.Choice(_KINDS, case_sensitive=False)), click.Option(["--token-env"])]
_URL = re.compile(r"https?://(?:[\w.-]+|\[[0-9a-f:]+\])(?::[0-9]{1,5})?(?:/[\w./~-]*)?", re.ASCII | re.IGNORECASE)


def checked_forges(forges: Table) -> dict[str, dict[str, str]]:
    """The keys of each, by its URL."""
    checked = {}
    for url, values in forges.values.items():
        if "@" in url:
            raise forges.error("a forge's URL may hold no login. Name the token's variable in token-env.")
        if not _URL.fullmatch(url) or not isinstance(values, dict):
            raise forges.error(
                f"{one_line(url)!r} is not the table of a forge. Start one with a line like "
                '[forges."https://git.example"].'
            )
        table = Table(forges.path, f"[forges.{json.dumps(url)}]", values)
        keys = table.as_flags(_KEYS)
        if "kind" not in keys:
            raise table.error(f"kind is missing. Choose from {', '.join(_KINDS)}.")
        if "token_env" not in keys and keys["kind"] not in _WITH_OWN_LOGIN:
            raise table.error("token-env is missing. Name the variable that holds your token.")
        # It is not quoted, since it may be the token itself.
        if not re.fullmatch(
            r"(?![0-9a-f]{40}$|gh[pousr]_|github_pat_)[A-Za-z_]\w*", keys.get("token_env", "unset"), re.ASCII
        ):
            raise table.error('token-env takes the name of a variable, as in token-env = "FORGE_TOKEN".')
        checked[url] = {name.replace("_", "-"): value for name, value in keys.items()}
    return checked
