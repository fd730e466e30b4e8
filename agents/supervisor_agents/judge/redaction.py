"""Making a conversation's words fit to store: with no credentials, and of bounded length.

Cutting a text first could split a key, and the half that is left would no longer be recognised. So a margin is kept
around each cut until the text has been redacted.
"""

import os

from supervisor_agents.credentials import redact
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.system.secrets import Secrets
from supervisor_proto.v1.common_pb2 import Environment
from supervisor_proto.v1.judge_pb2 import AgentStop

CUT_MARK = "[cut by the supervisor]"

_MARGIN_CHARS = 8 * limits.KIB
_TOOLS = 5000


def secrets_in(environment: Environment) -> Secrets:
    """The secrets in an environment. The judge's own key is one, whatever its variable is called."""
    key_variable = os.fsdecode(environment.variables.get("AGENT_SUPERVISOR_JUDGE_API_KEY_ENV", b"")).strip()
    return Secrets(environment, key_variable)


def both_ends(text: str, secrets: Secrets, chars: int = limits.JUDGE_REQUEST_CHARS) -> str:
    """Redact a text, and cut out its middle if it is too long. The instruction may come before a paste or after it."""
    if len(text) <= chars:
        return redact(text, secrets)
    half = (chars - len(CUT_MARK)) // 2 - 2
    start, end = redact(text[: half + _MARGIN_CHARS], secrets), redact(text[-half - _MARGIN_CHARS :], secrets)
    return f"{start[:half]}\n\n{CUT_MARK}\n\n{end[-half:]}"


def make_storable(stop: AgentStop, secrets: Secrets) -> AgentStop:
    """Redact and shorten the stop's texts, in place."""
    stop.request = both_ends(stop.request, secrets)
    earlier = stop.earlier_requests[-limits.JUDGE_EARLIER_REQUESTS :]
    stop.earlier_requests[:] = [both_ends(text, secrets, limits.JUDGE_REQUEST_CHARS // 4) for text in earlier]
    chars = limits.JUDGE_MESSAGE_CHARS
    message = redact(stop.final_message[-chars - _MARGIN_CHARS :], secrets)
    stop.final_message = message if len(message) <= chars else f"{CUT_MARK} {message[len(CUT_MARK) + 1 - chars :]}"
    stop.tools_used[:] = [tool[: limits.NAME_CHARS] for tool in stop.tools_used[-_TOOLS:]]
    return secrets.redact_message(stop)
