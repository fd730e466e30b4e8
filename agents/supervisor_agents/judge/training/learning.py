"""New weights and phrases from labelled stops, tried on stops that were kept out of the learning."""

import hashlib
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from supervisor_agents.frames import merged
from supervisor_agents.judge.classifier import log_odds_of
from supervisor_agents.judge.evaluation import Example, Score
from supervisor_agents.judge.fitting import fit
from supervisor_agents.judge.passages import passages_of
from supervisor_agents.judge.patterns import Document, Patterns, parse
from supervisor_proto.runtime import limits

_HELD_OUT_SHARE = 0.25
# With fewer, holding out whole sessions would leave too little on one side.
_SESSIONS_TO_SPLIT = 8
# How strongly a weight is held where it was. It rests on labelled stops, and a reply is weaker evidence than a label.
_STIFFNESS = 5
_PHRASE_WORDS = range(3, 9)
_PHRASE_SUPPORT = 3
_PHRASE_PURITY = 0.9
_PHRASE_WEIGHT_MAX = 5
_LEARNED = "learned_"


@dataclass(frozen=True)
class TrainingResult:
    # To merge over the patterns.
    changes: Document
    before: Score
    after: Score
    # "learned", "worse" or "nothing_to_learn". Only the first is kept.
    outcome: str


def learn(mined: Sequence[Example], marked: Sequence[Example], patterns: Patterns) -> TrainingResult:
    """Learn from most of `mined`, and test on the rest. All of `marked` is learned from, since a person chose those."""
    overruled = {example.stop.final_message for example in marked}
    training, held_out = _split([example for example in mined if example.stop.final_message not in overruled])
    training += marked
    changes: Document = {}
    if training:
        phrases = _phrases(training, patterns)
        changes = merged(phrases, fit(training, parse(merged(patterns.document, phrases)), _STIFFNESS))
    trained = parse(merged(patterns.document, changes))
    before, after = Score(), Score()
    before.add_offline(held_out, patterns)
    after.add_offline(held_out, trained)
    if trained.document == patterns.document:
        return TrainingResult(changes, before, after, "nothing_to_learn")
    return TrainingResult(changes, before, after, "worse" if after.cost() > before.cost() else "learned")


def _split(examples: list[Example]) -> tuple[list[Example], list[Example]]:
    """The examples to learn from, and those to hold out.

    They are chosen by a hash of the words, so a later run holds out much the same, and does not test on what it knows.
    """
    groups: defaultdict[str, list[Example]] = defaultdict(list)
    by_session = len({example.group for example in examples}) >= _SESSIONS_TO_SPLIT
    for number, example in enumerate(examples):
        groups[example.group if by_session else str(number)].append(example)
    order = sorted(groups.values(), key=lambda group: _digest(group[0].stop.request + group[0].stop.final_message))
    cut = math.ceil(len(order) * _HELD_OUT_SHARE)
    return [each for group in order[cut:] for each in group], [each for group in order[:cut] for each in group]


def _phrases(examples: Sequence[Example], patterns: Patterns) -> Document:
    """Closing words that keep turning up in misjudged stops, and hardly ever in stops of the opposite kind."""
    odds = [log_odds_of(example.stop, patterns) for example in examples]
    misjudged = {number for number, example in enumerate(examples) if (odds[number] > 0) != example.premature}
    examples_with: dict[str, set[int]] = {
        phrase: set() for number in misjudged for phrase in _phrases_in(examples[number])
    }
    for number, example in enumerate(examples):
        for phrase in _phrases_in(example) & examples_with.keys():
            examples_with[phrase].add(number)

    def weight_of(numbers: set[int]) -> float:
        return sum(examples[number].weight for number in numbers)

    cues: Document = {}
    antipatterns: Document = {}
    room = limits.TRAIN_PHRASES - sum(name.startswith(_LEARNED) for name in patterns.antipatterns)
    # Of phrases that explain as much, the longest will misfire least.
    for phrase in sorted(
        examples_with, key=lambda each: (-weight_of(examples_with[each] & misjudged), -len(each), each)
    ):
        explained = examples_with[phrase] & misjudged
        if len(cues) >= room or weight_of(explained) < _PHRASE_SUPPORT:
            continue
        sample = examples[min(explained)]
        alike = {number for number in examples_with[phrase] if examples[number].premature == sample.premature}
        if weight_of(alike) >= _PHRASE_PURITY * weight_of(examples_with[phrase]):
            name, size = _LEARNED + _digest(phrase)[:8], 1 + median(abs(odds[number]) for number in explained)
            cues[name] = {"in": "last_lines", "match": [r"\W+".join(phrase.split())]}
            antipatterns[name] = {
                "category": sample.label,
                "description": f'closes with "{phrase}"',
                "when": [name],
                "weight": round(min(size, _PHRASE_WEIGHT_MAX) * (1 if sample.premature else -1), 2),
            }
            misjudged -= explained
    return {"cues": cues, "antipatterns": antipatterns} if cues else {}


def _phrases_in(example: Example) -> set[str]:
    words = re.findall(r"\w+", passages_of(example.stop).last_lines.lower())[-30:]
    return {" ".join(words[start : start + n]) for n in _PHRASE_WORDS for start in range(len(words) - n + 1)}


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
