"""Telling which variables hold credentials, and keeping their values out of everything that is stored.

Guarantee 11: a key travels with each request, inside the client's environment, and is held only in memory. That is not
enough, because a command can print its environment and an agent can repeat what it has read. So commands get the
environment without those variables, and all text is searched for their values before it is stored.
"""

import json
import os
import re
from typing import Any, TypeVar

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

from supervisor_proto.runtime.system import ray_variables
from supervisor_proto.runtime.system.environment import variables_of, without_forges
from supervisor_proto.v1.common_pb2 import Environment

M = TypeVar("M", bound=Message)

REDACTION_MARK = "[redacted $"

_SECRET_NAME = re.compile(
    r"(KEYS?|TOKENS?|SECRETS?|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?)(_|$)|(^|_)(PASS|PAT|AUTH|DSN|COOKIE|HEADERS)$"
    r"|_PWD$",
    re.IGNORECASE,
)
_HARMLESS_NAME = re.compile(r"GIT_CONFIG_KEY_\d+|.*(MAX|NUM|THINKING|OUTPUT)_TOKENS")
_URL_WITH_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s@]+)@")
_SHORTEST_KEY = 8


def _looks_generated(value: str) -> bool:
    """Replacing a password such as "postgres", or a path, wherever it occurs would mangle ordinary text."""
    if value.startswith(("/", "~", ".")) or value.isdigit():
        return False
    return len(value) >= 16 or (len(value) >= _SHORTEST_KEY and not value.isalpha())


class Secrets:
    """The credentials in one client's environment. `named` are variables known to hold one."""

    def __init__(self, environment: Environment, *named: str) -> None:
        self._environment = environment
        self._names: set[str] = set()
        marks: dict[str, str] = {}
        tokens = {forge.token_variable: forge.token for forge in environment.forges}
        named = (*named, *tokens)
        for name, raw in {**environment.variables, **tokens}.items():
            value = raw.decode(errors="replace").strip()
            if name in named or (_SECRET_NAME.search(name) and not _HARMLESS_NAME.fullmatch(name)):
                secret = value
            elif in_url := _URL_WITH_PASSWORD.search(value):
                secret = in_url[1]
            else:
                continue
            self._names.add(name)
            if _looks_generated(secret) or (name in named and len(secret) >= _SHORTEST_KEY):
                # Tool arguments are JSON text, in which the value may be escaped.
                marks[secret] = marks[json.dumps(secret)[1:-1]] = f"{REDACTION_MARK}{name}]"
        self._marks = dict(sorted(marks.items(), key=lambda item: -len(item[0])))
        self._encoded = [secret.encode() for secret in self._marks]

    def scrubbed_environment(self) -> Environment:
        scrubbed = without_forges(self._environment)
        for name, value in self._environment.variables.items():
            if name in self._names or value.strip() in self._encoded or self._holds_long_secret(os.fsdecode(value)):
                del scrubbed.variables[name]
        return scrubbed

    def proxy_variables(self) -> dict[str, bytes]:
        """Whole, though they may hold a password."""
        return {name: value for name, value in self._environment.variables.items() if name.lower().endswith("_proxy")}

    def files_of_ray(self) -> list[bytes]:
        return [os.fsencode(path) for path in ray_variables.credential_files(variables_of(self._environment))]

    def occur_in(self, message: Message) -> bool:
        if not self._encoded:
            return False
        serialized = message.SerializeToString()
        return any(secret in serialized for secret in self._encoded)

    def redact(self, text: str) -> str:
        for secret, mark in self._marks.items():
            text = text.replace(secret, mark)
        return text

    def redact_message(self, message: M) -> M:
        """Redact every field, in place."""
        if self.occur_in(message):
            field: Any
            for field, value in message.ListFields():
                if field.message_type:
                    for nested in value if field.is_repeated else [value]:
                        self.redact_message(nested)
                elif field.type == FieldDescriptor.TYPE_STRING and field.is_repeated:
                    value[:] = map(self.redact, value)
                elif field.type == FieldDescriptor.TYPE_STRING:
                    setattr(message, field.name, self.redact(value))
                elif field.type == FieldDescriptor.TYPE_BYTES:
                    setattr(message, field.name, os.fsencode(self.redact(os.fsdecode(value))))
        return message

    def split_streamed(self, text: str) -> tuple[str, str]:
        """Split text that is still arriving into what can be stored now, and an end that may begin a secret."""
        text = self.redact(text)
        held = max((_overlap(text, secret) for secret in self._marks), default=0)
        return text[: len(text) - held], text[len(text) - held :]

    def _holds_long_secret(self, value: str) -> bool:
        # A short one could be part of PATH by chance.
        return any(len(secret) >= 16 and secret in value for secret in self._marks)


def _overlap(text: str, secret: str) -> int:
    """The length of the longest end of `text` that is a start of `secret`."""
    start = text.find(secret[0], max(0, len(text) - len(secret) + 1))
    while start != -1 and not secret.startswith(text[start:]):
        start = text.find(secret[0], start + 1)
    return 0 if start == -1 else len(text) - start
