"""Where to cut a conversation, and what to keep of it. `room` is the tokens that its messages may take."""

from collections.abc import Sequence

from supervisor_agents.drivers.compaction.view import BYTES_PER_TOKEN, tokens_in, with_less_output
from supervisor_proto.v1.common_pb2 import ROLE_TOOL, ROLE_USER, Compaction, Message

# Shares of the room.
_RECENT_MESSAGES = 0.3
_ONE_RESULT = 0.2
_EARLIER_REQUESTS = 0.1
_LEAST_OUTPUT_CHARS = 400


def without_old_output(messages: Sequence[Message], before: Compaction, room: int) -> Compaction:
    """The results that the model has not seen yet are only cut short. Dropped, they would be asked for again."""
    after = Compaction()
    after.CopyFrom(before)
    after.messages_with_cut_output = len(messages)
    after.output_chars = max(round(room * _ONE_RESULT * BYTES_PER_TOKEN), _LEAST_OUTPUT_CHARS)
    unseen = len(messages)
    while unseen and messages[unseen - 1].role == ROLE_TOOL:
        unseen -= 1
    old = min(start_of_recent(messages, after, room), unseen)
    after.messages_without_output = max(before.messages_without_output, old)
    return after


def start_of_recent(messages: Sequence[Message], compaction: Compaction, room: int) -> int:
    """The position from which messages are sent as they are. It is never between a call and its result."""
    start, tokens = len(messages), 0
    for position in reversed(range(compaction.summarised_messages, len(messages))):
        tokens += tokens_in([with_less_output(messages[position], position, compaction)])
        if tokens > room * _RECENT_MESSAGES:
            break
        if messages[position].role != ROLE_TOOL:
            start = position
    return start


def always_kept(messages: Sequence[Message], turn_input: range) -> set[int]:
    """The positions of this turn's request, and of word of unknown outcomes."""
    return {*turn_input, *(position for position, each in enumerate(messages) if each.tells_of_unknown_outcome)}


def kept_if_possible(messages: Sequence[Message], room: int) -> set[int]:
    """The positions of the task and the latest request, and of as many others as fit, latest first."""
    requests = [position for position, message in enumerate(messages) if message.role == ROLE_USER]
    kept, tokens = {*requests[:1], *requests[-1:]}, 0
    for position in reversed(requests[1:-1]):
        tokens += tokens_in([messages[position]])
        if tokens > room * _EARLIER_REQUESTS:
            break
        kept.add(position)
    return kept
