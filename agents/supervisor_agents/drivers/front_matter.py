"""The Markdown files that define commands, skills and subagents."""

import json
import re
from contextlib import suppress
from typing import Any

import yaml

from supervisor_agents.frames import Frame

_HEAD = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*(?:\n|\Z)", re.DOTALL | re.MULTILINE)
_START_OF_ENTRY = re.compile(r"^(?=[\w-]+:)", re.MULTILINE)


def split(text: str) -> tuple[Frame, str]:
    """The settings between the two `---` lines, and the body after them."""
    head = _HEAD.match(text)
    if not head:
        return {}, text
    # Each entry is parsed by itself, since agents accept invalid YAML, such as `argument-hint: [file] [line]`.
    entries = _START_OF_ENTRY.split(head[1])[1:]
    return {entry.partition(":")[0]: _value_of(entry) for entry in entries}, text[head.end() :]


def joined(settings: Frame, body: str) -> str:
    # The head is never empty, or a body that starts with dashes could pass for the settings.
    lines = [f"{key}: {_as_yaml(value)}" for key, value in settings.items()] or ["# None."]
    return "\n".join(["---", *lines, "---", body])


def _as_yaml(value: Any) -> str:
    return json.dumps(value, default=str, ensure_ascii=False, skipkeys=True)


def _value_of(entry: str) -> Any:
    with suppress(yaml.YAMLError, AttributeError, ValueError, RecursionError):
        # Aliases can make a few lines stand for gigabytes.
        if not any(isinstance(event, yaml.AliasEvent) for event in yaml.parse(entry)):
            return next(iter(yaml.safe_load(entry).values()))
    return entry.partition(":")[2].strip()
