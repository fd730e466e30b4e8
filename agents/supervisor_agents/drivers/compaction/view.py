"""The conversation as a `Compaction` has it sent, and as text for a model to read."""

from collections.abc import Iterable, Sequence

from supervisor_proto.runtime.words import word
from supervisor_proto.v1.common_pb2 import ROLE_SUPERVISOR, ROLE_TOOL, Compaction, Message, Role

# Roughly, for English and code. A provider's own count corrects it where there is one.
BYTES_PER_TOKEN = 4
_TOKENS_PER_MESSAGE = 4
# A shorter result, such as an exit code or a refusal, is worth its room.
_SHORT_RESULT_CHARS = 200
_DROPPED = "[Supervisor] This old output is left out to save room. If you need it, and the call only reads, call again."
_SUMMARY_OPENING = (
    "[Supervisor] To save room, the earlier conversation is replaced by this summary, which a model wrote. The "
    "messages before this one are kept word for word. Carry on from here, and do not repeat what is done."
)


def as_sent(messages: Sequence[Message], compaction: Compaction) -> list[Message]:
    sent = [messages[position] for position in compaction.kept_messages]
    if compaction.summarised_messages:
        sent.append(Message(role=ROLE_SUPERVISOR, text=f"{_SUMMARY_OPENING}\n\n{compaction.summary}"))
    rest = range(compaction.summarised_messages, len(messages))
    return sent + [with_less_output(messages[position], position, compaction) for position in rest]


def with_less_output(message: Message, position: int, compaction: Compaction) -> Message:
    if message.role != ROLE_TOOL or len(message.text) <= _SHORT_RESULT_CHARS:
        return message
    if position < compaction.messages_without_output:
        return Message(role=ROLE_TOOL, call_id=message.call_id, text=_DROPPED)
    if position < compaction.messages_with_cut_output:
        return Message(role=ROLE_TOOL, call_id=message.call_id, text=both_ends(message.text, compaction.output_chars))
    return message


def both_ends(text: str, most_chars: int) -> str:
    if len(text) <= most_chars:
        return text
    half = most_chars // 2
    return f"{text[:half]}\n[{len(text) - 2 * half:,} characters are left out to save room]\n{text[-half:]}"


def tokens_in(messages: Iterable[Message]) -> int:
    """An estimate. Signatures and encrypted reasoning are long and count for little, so they are left out."""
    return sum((each.ByteSize() - len(each.engine_state)) // BYTES_PER_TOKEN + _TOKENS_PER_MESSAGE for each in messages)


def as_text(message: Message) -> str:
    role = word(Role, message.role)
    calls = [f"(called {call.tool} with {call.arguments})" for call in message.tool_calls]
    # Text from an agent or a file must not be able to close its tag and speak as the user.
    text = "\n".join(filter(None, [message.text, *calls])).replace("</earlier-", "<\\/earlier-")
    return f"<earlier-{role}>\n{text}\n</earlier-{role}>"
