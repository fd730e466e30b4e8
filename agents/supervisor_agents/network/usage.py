"""Token counts as Anthropic gives them, in its API and in Claude Code's frames and transcripts."""

from supervisor_agents.frames import count_at
from supervisor_proto.v1.common_pb2 import Usage


def anthropic_usage(usage: object) -> Usage:
    """Anthropic counts cached tokens apart from the input, and we count them in it."""
    read, written = count_at(usage, "cache_read_input_tokens"), count_at(usage, "cache_creation_input_tokens")
    return Usage(
        input_tokens=count_at(usage, "input_tokens") + read + written,
        cached_input_tokens=read,
        cache_write_tokens=written,
        output_tokens=count_at(usage, "output_tokens"),
    )
