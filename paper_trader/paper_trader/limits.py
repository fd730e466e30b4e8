"""Bounds on what can be proposed at all. The risk policy in risk.py is far tighter."""

QUANTITY = 1_000_000_000
PRICE_CENTS = 1_000_000_000
NAME_CHARS = 200
RATIONALE_CHARS = 32_000

assert QUANTITY * PRICE_CENTS < 2**63
