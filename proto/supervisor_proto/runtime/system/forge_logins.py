"""The self-hosted forges of the config file, with their tokens.

Every process that sends its environment reads them, whatever command it serves. Otherwise a token in a variable with
a harmless name would reach the agent of any command that had not looked at the config file.
"""

import os

from supervisor_proto.runtime.system.paths import user_folder
from supervisor_proto.runtime.text import storable
from supervisor_proto.v1.common_pb2 import ForgeLogin


def configured_forges() -> list[ForgeLogin]:
    """Mistakes are passed over here. The commands that use a forge check the whole file first."""
    forges = []
    for url, table in _forge_tables().items():
        keys = _by_plain_key(table)
        variable = str(keys.get("token-env", ""))
        forge = ForgeLogin(url=storable(url), kind=str(keys.get("kind", "")).lower(), token_variable=variable)
        forge.token = os.fsencode(os.environ.get(variable, "").strip())
        forges.append(forge)
    return forges


def _forge_tables() -> dict[str, object]:
    try:
        text = (user_folder() / "config.toml").read_text(encoding="utf-8-sig")
        if "forges" not in text.lower():
            return {}
        import tomllib  # Only now, since every command pays for what is imported.

        tables = _by_plain_key(tomllib.loads(text)).get("forges")
    except (OSError, ValueError, RecursionError):
        return {}
    return tables if isinstance(tables, dict) else {}


def _by_plain_key(table: object) -> dict[str, object]:
    items = table.items() if isinstance(table, dict) else ()
    return {key.lower().replace("_", "-"): value for key, value in items}
