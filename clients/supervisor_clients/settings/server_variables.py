"""What the web server needs of a shell's environment."""

import os

# Where the agents keep their files. With the switchboard's own variables, it is all that the server needs of a shell.
_AGENT_HOMES = {"CLAUDE_CONFIG_DIR", "CODEX_HOME", "XDG_DATA_HOME"}
# Set for one `status`, these must not go on to overrule every lane's own.
_SILENCE_BUDGETS = ("AGENT_SWITCHBOARD_STALL_", "AGENT_SWITCHBOARD_QUIET_")


def server_variables() -> dict[str, str]:
    """What a server in the background keeps of this shell."""
    return {
        name: value
        for name, value in os.environ.items()
        if name in _AGENT_HOMES or (name.startswith("AGENT_SWITCHBOARD_") and not name.startswith(_SILENCE_BUDGETS))
    }
