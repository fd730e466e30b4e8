"""Giving an agent the part of the committed conversation that its own session does not hold."""

from supervisor_agents.drivers.turn import Turn
from supervisor_proto.runtime.words import word
from supervisor_proto.v1.common_pb2 import Message, Role


def prompt_text(turn: Turn, *, resumed: bool, instructions: str = "", request: str | None = None) -> str:
    """The text to send to the agent: the instructions, any history that it lacks, and the prompt.

    With `resumed`, the agent has forked its own copy of the conversation, and lacks only what was added after that.
    `request` replaces the prompt, when that was a slash command and has been expanded.
    """
    unseen = turn.history[turn.start.binding.message_count :] if resumed else turn.history
    parts = [instructions] if instructions else []
    if resumed:
        parts += [message.text for message in unseen]
    elif unseen:
        earlier = "\n".join(map(_render, unseen))
        parts.append(f"[Supervisor] This continues the conversation below. The new request follows it.\n{earlier}")
    parts += [message.text for message in turn.start.input]
    if request is not None:
        parts[-1] = request
    text = "\n\n".join(filter(None, parts))
    # An agent would take a leading slash for a command of its own, and drop the text or change a frozen setting.
    return f"[Supervisor] The request follows.\n\n{text}" if text.lstrip().startswith("/") else text


def _render(message: Message) -> str:
    role = word(Role, message.role)
    calls = [f"(called {call.tool} with {call.arguments})" for call in message.tool_calls]
    # Text from an agent or a file must not be able to close its tag and speak as the user.
    text = "\n".join(filter(None, [message.text, *calls])).replace("</earlier-", "<\\/earlier-")
    return f"<earlier-{role}>\n{text}\n</earlier-{role}>"
