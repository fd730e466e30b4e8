"""The agents that have a plugin here, by their name in `install` and `hook`. It imports none, so a hook stays quick."""

from typing import NamedTuple


class Plugin(NamedTuple):
    # The module beside this one that has its `install`, `uninstall` and `is_installed`.
    module: str
    # The variable in which the agent tells the commands that it runs which session they are in.
    session_variable: str
    # It gets a nudge's id, to report one that it could not deliver. Others may refuse a key that they do not know.
    takes_verdict_id: bool = False


PLUGINS = {
    "claude-code": Plugin("claude_code", "CLAUDE_CODE_SESSION_ID"),
    "codex": Plugin("codex", "CODEX_THREAD_ID"),
    "opencode": Plugin("opencode", "OPENCODE_SESSION_ID", takes_verdict_id=True),
}
