"""Arithmetic on token counts and costs."""

from supervisor_proto.v1.common_pb2 import Usage


def add_usage(total: Usage, more: Usage) -> None:
    for field, count in more.ListFields():
        # Capped, so that a server's absurd figure cannot overflow the field.
        setattr(total, field.name, min(getattr(total, field.name) + count, 2**53))


def usage_beyond(total: Usage, reported: Usage) -> Usage:
    """What a running total holds that has not been reported yet."""
    return Usage(**{field.name: max(0, count - getattr(reported, field.name)) for field, count in total.ListFields()})
