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
    # After the text, send this error inside the stream, in the form that the API gives an error of `stream_status`.
    stream_error: str = ""
    stream_status: int = 500
    # After the text, break the connection.
    drop: bool = False
    # End as a model does at its output limit.
    truncated: bool = False
    # Other than 200: an error response with these `headers`. With no `body`, it is the API's own, and says `text`.
    status: int = 200
    # The API's name for the error, such as "insufficient_quota". Empty for the usual one of its status.
    error_code: str = ""
    body: dict[str, Any] | None = None
    headers: dict[str, str] = {}
    # Server-sent events to send instead, verbatim: an object is JSON data, and text is a whole event.
    events: list[dict[str, Any] | str] | None = None
    input_tokens: int = 100
    output_tokens: int = 10
    # Of `input_tokens`.
    cached_tokens: int = 0
