"""Arithmetic on token counts and costs."""

from supervisor_proto.v1.common_pb2 import Usage
from supervisor_proto.v1.records_pb2 import Allowance


def add_usage(total: Usage, more: Usage) -> None:
    for field, count in more.ListFields():
        # Capped, so that a server's absurd figure cannot overflow the field.
        setattr(total, field.name, min(getattr(total, field.name) + count, 2**53))


def usage_beyond(total: Usage, reported: Usage) -> Usage:
    """What a running total holds that has not been reported yet."""
    return Usage(**{field.name: max(0, count - getattr(reported, field.name)) for field, count in total.ListFields()})


def excess(usage: Usage, allowance: Allowance) -> str:
    """Which budget is spent, or nothing."""
    tokens = usage.input_tokens + usage.output_tokens
    if allowance.max_tokens and tokens > allowance.max_tokens:
        return f"It used {tokens:,} tokens, and its budget was {allowance.max_tokens:,}."
    if allowance.max_cost_microusd and usage.cost_microusd > allowance.max_cost_microusd:
        return f"It cost ${usage.cost_microusd / 1e6:g}, and its budget was ${allowance.max_cost_microusd / 1e6:g}."
    return ""
