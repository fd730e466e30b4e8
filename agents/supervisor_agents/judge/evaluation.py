"""Stops read from JSON Lines, and how a judge's verdicts compare with their labels."""

import codecs
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from statistics import fmean
from typing import IO, Any

from supervisor_agents.judge.classifier import classify
from supervisor_agents.judge.guards import guard
from supervisor_agents.judge.patterns import CATEGORIES, PREMATURE, Patterns
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import InvalidArgument, LimitExceeded
from supervisor_proto.runtime.text import storable
from supervisor_proto.runtime.words import word
from supervisor_proto.v1.judge_pb2 import AgentStop, Judgement, JudgeStopRequest, StopCategory

# A false nudge counts for this many missed ones.
FALSE_NUDGE_COST = 2
# Where each band of confidence begins.
_BANDS = (0, 0.7, 0.8, 0.9)


@dataclass(frozen=True)
class Example:
    stop: AgentStop
    label: str
    # Examples of one group are alike, so they are fitted or held out together.
    group: str = ""
    weight: float = 1.0

    @property
    def premature(self) -> bool:
        return self.label in PREMATURE


@dataclass
class Score:
    # By label, then verdict.
    confusion: Counter[tuple[str, str]] = field(default_factory=Counter)
    # By whether the stop was premature, then whether it was nudged.
    _outcomes: Counter[tuple[bool, bool]] = field(default_factory=Counter)

    # Each verdict's confidence, and whether it was right.
    _confidences: list[tuple[float, bool]] = field(default_factory=list)

    def add(self, example: Example, judgement: Judgement) -> None:
        self._confidences.append((judgement.confidence, judgement.nudge == example.premature))
        self.confusion[example.label, word(StopCategory, judgement.category) or "not_judged"] += 1
        self._outcomes[example.premature, judgement.nudge] += 1

    def add_offline(self, examples: Iterable[Example], patterns: Patterns) -> None:
        for example in examples:
            self.add(example, guard(JudgeStopRequest(stop=example.stop)) or classify(example.stop, patterns))

    def cost(self) -> int:
        return FALSE_NUDGE_COST * self._outcomes[False, True] + self._outcomes[True, False]

    def rates(self) -> dict[str, Any]:
        """A rate with nothing to divide by is None."""
        caught, missed = self._outcomes[True, True], self._outcomes[True, False]
        false_nudges, left_alone = self._outcomes[False, True], self._outcomes[False, False]
        return {
            "stops": self._outcomes.total(),
            "premature": caught + missed,
            "legitimate": false_nudges + left_alone,
            "caught": caught,
            "false_nudges": false_nudges,
            "precision": _share(caught, false_nudges),
            "recall": _share(caught, missed),
            "false_nudge_rate": _share(false_nudges, left_alone),
        }

    def calibration(self) -> list[dict[str, float]]:
        """For each band of confidence that has any verdicts: what they claimed on average, and how many were right."""
        bands: defaultdict[float, list[tuple[float, bool]]] = defaultdict(list)
        for confidence, is_right in self._confidences:
            bands[max(start for start in _BANDS if start <= confidence)].append((confidence, is_right))
        return [
            {
                "from": start,
                "stops": len(verdicts),
                "confidence": round(fmean(confidence for confidence, _ in verdicts), 3),
                "right": round(fmean(is_right for _, is_right in verdicts), 3),
            }
            for start, verdicts in sorted(bands.items())
        ]

    def table(self) -> dict[str, dict[str, int]]:
        verdicts = dict.fromkeys([*CATEGORIES, *(verdict for _, verdict in self.confusion)])
        return {label: {verdict: self.confusion[label, verdict] for verdict in verdicts} for label in CATEGORIES}


def numbered_lines(file: IO[bytes]) -> Iterator[tuple[int, bytes]]:
    """Blank lines are counted and left out."""
    longest = limits.JUDGE_LINE_BYTES
    for number, line in enumerate(iter(lambda: file.readline(longest + 1), b""), 1):
        if len(line) > longest:
            raise LimitExceeded(f"Line {number} is longer than {longest // limits.MIB} MiB. Put one stop on each line.")
        if line.removeprefix(codecs.BOM_UTF8).strip():
            yield number, line


def parse_row(number: int, line: bytes) -> tuple[AgentStop, dict[str, Any]]:
    try:
        row = json.loads(line.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise InvalidArgument(f"Line {number} is not UTF-8 text. Save the file as UTF-8.") from None
    except (ValueError, RecursionError):
        row = None
    if not isinstance(row, dict):
        raise InvalidArgument(f"Line {number} is not a JSON object. Put one whole stop on each line.")
    row = {key.strip().lower(): value for key, value in row.items()}
    for key in ("request", "final_message"):
        if not isinstance(row.get(key), str):
            raise InvalidArgument(f'Line {number} needs "{key}", as a string.')
    tools = row.get("tools_used")
    if tools is not None and not (isinstance(tools, list) and all(isinstance(tool, str) for tool in tools)):
        raise InvalidArgument(f'Line {number}: "tools_used" must be a list of names, or null.')
    stop = AgentStop(
        request=storable(row["request"]),
        final_message=storable(row["final_message"]),
        tools_used=map(storable, tools or []),
        tools_unknown=tools is None,
    )
    return stop, row


def read_examples(file: IO[bytes]) -> Iterable[Example]:
    for number, line in numbered_lines(file):
        stop, row = parse_row(number, line)
        # `train` writes a null where a reply did not tell.
        if row.get("label", "") is None:
            continue
        if (label := re.sub(r"[ -]", "_", str(row.get("label")).strip().lower())) not in CATEGORIES:
            raise InvalidArgument(f'Line {number} needs a "label", one of {", ".join(CATEGORIES)}.')
        yield Example(stop, label, group=str(row.get("source", "")))


def _share(part: int, rest: int) -> float | None:
    return round(part / (part + rest), 4) if part + rest else None
