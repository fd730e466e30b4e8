"""What a scripted model says."""

import json
from typing import Any

from pydantic import BaseModel, ConfigDict


class Call(BaseModel):
    model_config = ConfigDict(extra="forbid")

    tool: str
    # Text is sent as it is, so it can be malformed.
    arguments: dict[str, Any] | str = {}

    @property
    def arguments_text(self) -> str:
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)


class Reply(BaseModel):
    """The answer to one request."""

    model_config = ConfigDict(extra="forbid")

    text: str = ""
    reasoning: str = ""
    calls: list[Call] = []
    # Used only for a request whose body holds this text, so that agents running side by side can share a script.
    when: str = ""
    # Used for every request that it fits, instead of once.
    repeat: bool = False
    # After the text, send only keep-alive comments until released or disconnected.
    hold: bool = False
    # After the text, send this error inside the stream.
    stream_error: str = ""
    # End as a model does at its output limit.
    truncated: bool = False
    # Other than 200: an error response with this `body` and these `headers`.
    status: int = 200
    body: dict[str, Any] | None = None
    headers: dict[str, str] = {}
    # Server-sent events to send instead, verbatim: an object is JSON data, and text is a whole event.
    events: list[dict[str, Any] | str] | None = None
    input_tokens: int = 100
    output_tokens: int = 10
