"""Context limits that local servers keep without saying so. Only their token counts give them away."""

import re

from supervisor_agents.drivers.compaction.view import BYTES_PER_TOKEN, tokens_in
from supervisor_agents.drivers.models.wire import Request
from supervisor_proto.v1.common_pb2 import Usage

_SMALLEST_CONTEXT = 1024
# llama.cpp rounds a context up to a multiple of this.
_CONTEXT_STEP = 256
_SLACK_TOKENS = 8
_WORD = re.compile(r"[^\W_]+")


def cut_prompt(request: Request, usage: Usage) -> str:
    """A warning if the server read much less than it was sent, as Ollama does past its default context."""
    read = usage.input_tokens
    if request.engine.provider != "custom" or read < _SMALLEST_CONTEXT:
        return ""
    size = len(request.instructions) + sum(tool.ByteSize() for tool in request.tools)
    sent = size // BYTES_PER_TOKEN + tokens_in(request.messages)
    if sent < read * 1.2:
        return ""
    context = 1 << (read - 1).bit_length()
    # It cuts one long message at the limit exactly, and drops old messages whole. No tokenizer joins words.
    is_at_limit = context - read <= _SLACK_TOKENS
    if not is_at_limit and sum(len(_WORD.findall(message.text)) for message in request.messages) <= read:
        return ""
    return (
        f"The server read only {read:,} of about {sent:,} tokens, so it has cut the prompt to its context, and the "
        f"model may have missed the task. Ollama does so: start it with a larger OLLAMA_CONTEXT_LENGTH, or add "
        f"--context-window {context} to have the conversation compacted in time."
    )


def context_filled(usage: Usage) -> int:
    """For a reply that was cut at its length: the size of the context if that is what cut it, and otherwise zero."""
    total = usage.input_tokens + usage.output_tokens
    context = round(total / _CONTEXT_STEP) * _CONTEXT_STEP
    is_round = context >= _SMALLEST_CONTEXT and abs(total - context) <= 2
    # If the reply took most of the context, a shorter prompt would not have saved it.
    return context if is_round and usage.output_tokens < usage.input_tokens else 0
