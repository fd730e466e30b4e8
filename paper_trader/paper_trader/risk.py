"""The paper-only risk policy: a pure function of a claim, a policy and what is already held or promised."""

from paper_trader.v1.trader_pb2 import SIDE_BUY, Claim, Exposure, Policy, Risk, RuleResult

# Each order keeps its own copy, so a change here reaches new proposals only.
PAPER_POLICY = Policy(
    name="paper-v1",
    market_prices_cents={"AAPL": 20_000, "IWM": 20_000, "MSFT": 40_000, "QQQ": 45_000, "SPY": 50_000},
    max_quantity=100,
    max_notional_cents=2_500_000,
    max_position=200,
)


def dollars(cents: int) -> str:
    return f"${cents // 100:,}.{cents % 100:02}"


def assess(claim: Claim, policy: Policy, exposure: Exposure) -> Risk:
    """Apply every rule. An unsettled order is taken to fill when that is worse, and not to when that is."""
    price = claim.limit_price_cents or policy.market_prices_cents.get(claim.symbol, 0)
    notional = price * claim.quantity
    rules = [
        _symbol(claim, policy),
        _at_most("quantity", claim.quantity, policy.max_quantity),
        _notional(notional, policy),
        _position(claim, policy, exposure),
        _no_shorting(claim, exposure),
    ]
    return Risk(
        passed=all(rule.passed for rule in rules),
        rules=rules,
        policy=policy,
        exposure=exposure,
        price_cents=price,
        notional_cents=notional,
    )


def breaches(risk: Risk) -> str:
    return "; ".join(f"{rule.rule}: {rule.detail}" for rule in risk.rules if not rule.passed)


def _symbol(claim: Claim, policy: Policy) -> RuleResult:
    if claim.symbol in policy.market_prices_cents:
        return RuleResult(rule="symbol", passed=True, detail=f"{claim.symbol} is allowed")
    allowed = ", ".join(sorted(policy.market_prices_cents))
    return RuleResult(rule="symbol", passed=False, detail=f"{claim.symbol} is not one of {allowed}")


def _at_most(rule: str, shares: int, most: int, remark: str = "") -> RuleResult:
    return RuleResult(rule=rule, passed=shares <= most, detail=f"{shares:,}{remark}, limit {most:,}")


def _notional(cents: int, policy: Policy) -> RuleResult:
    detail = f"{dollars(cents)}, limit {dollars(policy.max_notional_cents)}" if cents else "there is no market price"
    return RuleResult(rule="notional", passed=0 < cents <= policy.max_notional_cents, detail=detail)


def _position(claim: Claim, policy: Policy, exposure: Exposure) -> RuleResult:
    if claim.side != SIDE_BUY:
        return RuleResult(rule="position", passed=True, detail="a sale adds nothing")
    remark = f" with {exposure.unsettled_buys:,} unsettled" if exposure.unsettled_buys else ""
    return _at_most("position", exposure.held + exposure.unsettled_buys + claim.quantity, policy.max_position, remark)


def _no_shorting(claim: Claim, exposure: Exposure) -> RuleResult:
    if claim.side == SIDE_BUY:
        return RuleResult(rule="no_shorting", passed=True, detail="not a sale")
    free = exposure.held - exposure.unsettled_sells
    detail = f"sells {claim.quantity:,}, with {free:,} free to sell"
    return RuleResult(rule="no_shorting", passed=claim.quantity <= free, detail=detail)
