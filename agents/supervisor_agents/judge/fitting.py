"""Fitting the weights of anti-patterns to labelled stops."""

from collections.abc import Sequence
from dataclasses import dataclass

from supervisor_agents.judge.classifier import antipatterns_in, logistic
from supervisor_agents.judge.evaluation import FALSE_NUDGE_COST, Example
from supervisor_agents.judge.patterns import PREMATURE, Document, Patterns

_SWEEPS = 60


@dataclass
class _Row:
    premature: bool
    weight: float
    log_odds: float


def fit(examples: Sequence[Example], start: Patterns, stiffness: float) -> Document:
    """The bias and weights, as a patterns document to merge over `start`.

    Logistic regression by coordinate descent, with each weight pulled back to where it started by `stiffness`. A weight
    stays on its category's side of zero, so that every reason that the classifier gives argues for its verdict.
    A weight of zero stays zero, since that is how a person switches an anti-pattern off.
    """
    rows: list[_Row] = []
    rows_with: dict[str, list[_Row]] = {name: [] for name in start.antipatterns}
    for example in examples:
        names = antipatterns_in(example.stop, start)
        weight = example.weight * (1 if example.premature else FALSE_NUDGE_COST)
        rows.append(_Row(example.premature, weight, start.bias + sum(start.antipatterns[n].weight for n in names)))
        for name in names:
            rows_with[name].append(rows[-1])

    bias = start.bias
    weights = {name: each.weight for name, each in start.antipatterns.items() if each.weight and rows_with[name]}
    for _ in range(_SWEEPS):
        bias += _shift(rows, _step(rows, bias - start.bias, stiffness))
        for name, weight in weights.items():
            wanted = weight + _step(rows_with[name], weight - start.antipatterns[name].weight, stiffness)
            allowed = max(wanted, 0) if start.antipatterns[name].category in PREMATURE else min(wanted, 0)
            weights[name] += _shift(rows_with[name], allowed - weight)
    fitted = {name: {"weight": round(weight, 2) + 0.0} for name, weight in weights.items()}
    return {"bias": round(bias, 2), "antipatterns": fitted}


def _step(rows: list[_Row], drift: float, stiffness: float) -> float:
    """Newton's step for one coordinate, cut short where the curve is too flat to trust."""
    slope, curvature = stiffness * drift, stiffness
    for row in rows:
        chance = logistic(row.log_odds)
        slope += row.weight * (chance - row.premature)
        curvature += row.weight * chance * (1 - chance)
    return max(-1, min(1, -slope / curvature))


def _shift(rows: list[_Row], amount: float) -> float:
    for row in rows:
        row.log_odds += amount
    return amount
