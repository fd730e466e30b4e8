"""Arithmetic on token counts and costs."""

from supervisor_proto.v1.common_pb2 import EngineSpec, Usage, Worker
from supervisor_proto.v1.records_pb2 import Allowance, Prices


def add_usage(total: Usage, more: Usage) -> None:
    for field, count in more.ListFields():
        # Capped, so that a server's absurd figure cannot overflow the field.
        setattr(total, field.name, min(getattr(total, field.name) + count, 2**53))


def usage_beyond(total: Usage, reported: Usage) -> Usage:
    """What a running total holds that has not been reported yet."""
    return Usage(**{field.name: max(0, count - getattr(reported, field.name)) for field, count in total.ListFields()})


def price_name(engine: EngineSpec, worker: Worker) -> str:
    """Its name in the user's table of prices."""
    return (engine.model or worker.agent or engine.kind).lower()


def priced(usage: Usage, prices: Prices) -> int:
    # A dollar for a million tokens is a millionth of one for each.
    cached = min(usage.cached_input_tokens, usage.input_tokens)
    written = min(usage.cache_write_tokens, usage.input_tokens - cached)
    cost = (usage.input_tokens - cached - written) * prices.input + cached * prices.cached_input
    cost += written * (prices.cache_write if prices.HasField("cache_write") else prices.input)
    return min(round(cost + usage.output_tokens * prices.output), 2**53)


def excess(usage: Usage, allowance: Allowance) -> str:
    """Which budget is spent, or nothing."""
    tokens = usage.input_tokens + usage.output_tokens
    if allowance.max_tokens and tokens > allowance.max_tokens:
        return f"It used {tokens:,} tokens, and its budget was {allowance.max_tokens:,}."
    if allowance.max_cost_microusd and usage.cost_microusd > allowance.max_cost_microusd:
        about = "an estimated " if usage.estimated_microusd else ""
        return (
            f"It cost {about}${usage.cost_microusd / 1e6:g}, and its budget was ${allowance.max_cost_microusd / 1e6:g}."
        )
    return ""
