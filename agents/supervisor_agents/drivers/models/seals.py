"""Keeping signed reasoning only where the provider will take it back.

Anthropic binds a thinking block to all that came before it, and refuses the whole request if any of that has changed.
Here it does change: a compaction drops old output, AGENTS.md is edited, or a secret is redacted from the record. One
refused block would spoil the session for good. So such a message is sealed with a hash of its request and of itself,
and its reasoning is left out of any later request in which the hash comes out differently.
"""

import hashlib
from dataclasses import replace

from supervisor_agents.drivers.models.wire import Request, state_of
from supervisor_agents.frames import to_text
from supervisor_proto.v1.common_pb2 import Message

_KEY = "seal"


class Seals:
    def __init__(self, request: Request) -> None:
        self._hash = hashlib.sha256(to_text([request.instructions, [tool.name for tool in request.tools]]).encode())
        # As it should be sent.
        self.request = replace(request, messages=[self._checked(message) for message in request.messages])

    def seal(self, reply: Message) -> None:
        """For the reply to `request`."""
        reply.engine_state = to_text(state_of(reply) | {_KEY: self._seal_of(reply)}).encode()

    def _checked(self, message: Message) -> Message:
        seal = state_of(message).get(_KEY)
        if seal and seal != self._seal_of(message):
            message = Message(role=message.role, text=message.text, tool_calls=message.tool_calls)
        self._hash.update(message.SerializeToString(deterministic=True))
        return message

    def _seal_of(self, message: Message) -> str:
        state = {key: value for key, value in state_of(message).items() if key != _KEY}
        calls = [(call.call_id, call.tool, call.arguments) for call in message.tool_calls]
        so_far = self._hash.copy()
        so_far.update(to_text([message.text, calls, state]).encode())
        return so_far.hexdigest()
