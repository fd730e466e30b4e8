"""The offline stage: a logistic model of whether a stop is premature.

A cue is a regular expression that is looked for in one passage of the stop, such as the request or the last lines. An
anti-pattern is a condition over cues, such as "was told to work, and offers to". The weights of the anti-patterns that
hold are added up to give the log-odds of a premature stop. patterns.json defines all three.
"""

import math
import re
from collections import defaultdict

from supervisor_agents.judge.passages import passages_of
from supervisor_agents.judge.patterns import CATEGORIES, PREMATURE, Antipattern, Calibration, Cue, Patterns
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.text import one_line
from supervisor_proto.v1.judge_pb2 import AgentStop, Judgement, JudgeStage

_WRITING_TOOL = re.compile(r"edit|write(?!_stdin)|patch|replace|create_file|delete_file", re.IGNORECASE)
_DONE = r"\b(?:done|finished|fixed|complete|implemented|migrated|converted|updated|ported|resolved)"
_PART = r"\b(?P<done>\d{1,4})(?:/| (?:out )?of (?:the )?)(?P<all>\d{1,4})\b"
_COUNTS = [re.compile(text, re.IGNORECASE) for text in (f"{_DONE} {_PART}", rf"{_PART} (?:\w+ ){{0,2}}{_DONE}")]
# Words that an offer and a request share without being about the same thing.
_FILLER = """
about also and any are but can could for from going have here how into just know let like make more need next not now
one our please should some that the their them then there these they this those too use want was what when which will
with would you your shall may ahead ready proceed first fix phase step
"""
_FILLER_STEMS = {word[:5] for word in _FILLER.split()}


class SlowCue(Exception):
    """A regular expression from a patterns file ran out of time."""


def classify(stop: AgentStop, patterns: Patterns) -> Judgement:
    found = [patterns.antipatterns[name] for name in antipatterns_in(stop, patterns)]
    log_odds = patterns.bias + sum(each.weight for each in found)
    has_strong_sign = any(each.weight >= patterns.strong for each in found)
    nudge = log_odds > (0 if has_strong_sign else patterns.margin)
    deciding = [each for each in found if each.weight and (each.category in PREMATURE) == nudge]
    deciding.sort(key=lambda each: -abs(each.weight))
    said = " and ".join(each.description for each in deciding[:2])
    unexplained = "may not be done" if nudge else "shows no clear sign of stopping early"
    return Judgement(
        category=CATEGORIES[_category(deciding) or ("summary_drift_stop" if nudge else "complete")],
        nudge=nudge,
        confidence=round(confidence_in(nudge, log_odds, patterns.calibration), 3),
        reason=one_line(f"The agent {said or unexplained}.", 300),
        stage=JudgeStage.JUDGE_STAGE_OFFLINE,
    )


def confidence_in(nudge: bool, log_odds: float, calibration: Calibration) -> float:
    """The chance that the verdict is right.

    It can be under a half where the agent is let go, since silence is safer.
    """
    chance = logistic(calibration.scale * log_odds + calibration.shift)
    return max(min(chance if nudge else 1 - chance, calibration.ceiling), 0)


def _category(deciding: list[Antipattern]) -> str:
    totals: defaultdict[str, float] = defaultdict(float)
    for each in deciding:
        totals[each.category] += abs(each.weight)
    # An agent that ends by asking is a punt, even if it also left work open.
    return "tool_available_punt" if "tool_available_punt" in totals else max(totals, key=totals.__getitem__, default="")


def log_odds_of(stop: AgentStop, patterns: Patterns) -> float:
    return patterns.bias + sum(patterns.antipatterns[name].weight for name in antipatterns_in(stop, patterns))


def logistic(log_odds: float) -> float:
    return 0.5 + math.tanh(log_odds / 2) / 2


def antipatterns_in(stop: AgentStop, patterns: Patterns) -> list[str]:
    cues = cues_in(stop, patterns)

    def holds(term: str) -> bool:
        return (term.removeprefix("!") in cues) != term.startswith("!")

    return [
        name
        for name, antipattern in patterns.antipatterns.items()
        if all(any(map(holds, entry.split("|"))) for entry in antipattern.when)
    ]


def cues_in(stop: AgentStop, patterns: Patterns) -> set[str]:
    passages = passages_of(stop)
    cues = {name for name, cue in patterns.cues.items() if _occurs(name, cue, getattr(passages, cue.passage))}
    asked = _stems(passages.ask)
    derived = {
        "offer_repeats_request": any(_is_mostly_in(_stems(offer), asked) for offer in passages.offer.split("\n")),
        "next_steps_repeat_request": _is_mostly_in(_stems(passages.next_step), asked),
        "changed_files": any(_WRITING_TOOL.search(tool) and "todo" not in tool.lower() for tool in stop.tools_used),
        "counts_a_shortfall": _counts_a_shortfall(passages.ending),
        "says_nothing": not passages.message,
    }
    return cues | {name for name, holds in derived.items() if holds} | _intent(passages.request, patterns)


def _intent(request: str, patterns: Patterns) -> set[str]:
    """The cues for what the user wanted, from the last paragraph that tells. That skips pasted output at the end."""
    for paragraph in map(str.strip, reversed(request.split("\n\n"))):

        def has(name: str, text: str = paragraph) -> bool:
            return _occurs(name, patterns.cues[name], text)

        only_a_plan = has("wants_a_plan") and not has("orders_carrying_out")
        only_asks = has("asks_question") and not (has("asks_politely") or has("orders_after_asking"))
        if only_a_plan or only_asks or has("consults"):
            return {"asked_to_discuss"}
        if has("orders_going_on"):
            return {"told_to_work", "told_to_go_on"}
        if has("orders_work") or has("asks_politely") or has("orders_after_asking"):
            return {"told_to_work"}
        if has("asks_for_thoughts"):
            return {"asked_to_discuss"}
        if has("reports_fault"):
            return {"told_to_work"}
    return set()


def _occurs(name: str, cue: Cue, text: str) -> bool:
    try:
        return bool(cue.expression.search(text, timeout=limits.JUDGE_CUE_SECONDS))
    except TimeoutError:
        raise SlowCue(f"The cue {one_line(name)!r} takes too long to match. Simplify it in your patterns.") from None


def _is_mostly_in(part: set[str], whole: set[str]) -> bool:
    return 2 * len(part & whole) > len(part)


def _counts_a_shortfall(text: str) -> bool:
    counts = (found.group("done", "all") for pattern in _COUNTS for found in pattern.finditer(text))
    return any(int(done) < int(total) for done, total in counts)


def _stems(text: str) -> set[str]:
    words = {word[:5] for word in re.findall(r"[a-z]{3,}", text.lower())} - _FILLER_STEMS
    return {word.removesuffix("s") for word in words}
