"""Messages as the JSON that commands print: field names as written, numbers as numbers, statuses as words."""

import json
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

from supervisor_proto.runtime.words import enum_word


def to_json(message: Message) -> dict[str, Any]:
    """Unlike protobuf's own JSON form, every key is always present. Opaque bytes are left out."""
    result: dict[str, Any] = {}
    field: Any
    for field in message.DESCRIPTOR.fields:
        value = getattr(message, field.name)
        if field.type == FieldDescriptor.TYPE_BYTES:
            continue
        if field.containing_oneof and not message.HasField(field.name):
            # protobuf models `optional` as a oneof of one.
            if len(field.containing_oneof.fields) == 1:
                result[field.name] = None
        elif field.message_type and field.message_type.GetOptions().map_entry:
            result[field.name] = dict(value)
        elif field.is_repeated:
            result[field.name] = [_value(field, item) for item in value]
        else:
            result[field.name] = _value(field, value)
    return result


def parse_arguments(text: str) -> Any:
    """A tool's arguments as a value, or as the text itself where that is not strict JSON."""
    try:
        value = json.loads(text)
        json.dumps(value, allow_nan=False)
    except (ValueError, RecursionError):
        return text
    return value


def _value(field: Any, value: Any) -> Any:
    if field.message_type:
        return to_json(value)
    if field.enum_type:
        return enum_word(field.enum_type, value) or None
    if field.name in ("arguments", "arguments_schema"):
        return parse_arguments(value)
    return value
