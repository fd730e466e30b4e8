"""Giving an agent the part of the committed conversation that its own session does not hold."""

from supervisor_agents.drivers.compaction.plan import without_old_output
from supervisor_agents.drivers.compaction.view import as_sent, as_text, tokens_in
from supervisor_agents.drivers.turn import Turn
from supervisor_proto.runtime import limits
from supervisor_proto.v1.common_pb2 import Message


def prompt_text(turn: Turn, *, resumed: bool, instructions: str = "", request: str | None = None) -> str:
    """The text to send to the agent: the instructions, any history that it lacks, and the prompt.

    With `resumed`, the agent has forked its own copy of the conversation, and lacks only what was added after that.
    `request` replaces the prompt, when that was a slash command and has been expanded.
    """
    unseen = turn.history[turn.start.binding.message_count :] if resumed else _whole_history(turn)
    parts = [instructions] if instructions else []
    if resumed:
        parts += [message.text for message in unseen]
    elif unseen:
        earlier = "\n".join(map(as_text, unseen))
        parts.append(f"[Supervisor] This continues the conversation below. The new request follows it.\n{earlier}")
    parts += [message.text for message in turn.start.input]
    if request is not None:
        parts[-1] = request
    text = "\n\n".join(filter(None, parts))
    # An agent would take a leading slash for a command of its own, and drop the text or change a frozen setting.
    return f"[Supervisor] The request follows.\n\n{text}" if text.lstrip().startswith("/") else text


def _whole_history(turn: Turn) -> list[Message]:
    """It may come from an engine with a larger context, and no agent can compact a single prompt."""
    sent = as_sent(turn.history, turn.compaction)
    context_tokens = turn.start.options.context_tokens or limits.AGENT_CONTEXT_TOKENS
    if tokens_in(sent) <= context_tokens:
        return sent
    return as_sent(turn.history, without_old_output(turn.history, turn.compaction, context_tokens))
