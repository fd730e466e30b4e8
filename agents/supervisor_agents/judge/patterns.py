"""The patterns file: shipped, then the user's, then the project's, each merged over the one before."""

import functools
import json
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import regex

from supervisor_agents.frames import merged
from supervisor_agents.judge import passages
from supervisor_agents.judge.user_files import BrokenFile, read_text
from supervisor_proto.runtime.text import one_line, storable
from supervisor_proto.runtime.words import numbers_by_word
from supervisor_proto.v1.judge_pb2 import StopCategory

SHIPPED = Path(__file__).with_name("patterns.json")
CATEGORIES: dict[str, StopCategory.ValueType] = numbers_by_word(StopCategory)
PREMATURE = ("tool_available_punt", "summary_drift_stop", "genuinely_stuck")
# What the classifier works out itself. An anti-pattern can name these as it names cues.
DERIVED_CUES = (
    *("told_to_work", "told_to_go_on", "asked_to_discuss"),
    *("offer_repeats_request", "next_steps_repeat_request", "changed_files", "counts_a_shortfall", "says_nothing"),
)

Document = dict[str, Any]

_WORD_EDGE = r"(?:(?<![a-z0-9_])|(?![a-z0-9_]))"
_LARGEST_NUMBER = 100
_KEYS = (
    "bias",
    "strong",
    "margin",
    "unsure",
    "calibration",
    "categories",
    "feedback",
    "antipatterns",
    "cues",
    "provenance",
)


@dataclass(frozen=True)
class Cue:
    passage: str
    expression: regex.Pattern[str]


@dataclass(frozen=True)
class Antipattern:
    category: str
    description: str
    # Every entry must hold. "a|b" holds if either does, and "!a" if a does not.
    when: list[str]
    # Added to the log-odds that the stop is premature.
    weight: float


@dataclass(frozen=True)
class Calibration:
    """The weights are surer than they have a right to be.

    On unseen stops, the log-odds are `scale` * theirs + `shift`.
    """

    scale: float
    shift: float
    # On unseen stops, no verdicts were right more often than this.
    ceiling: float


@dataclass(frozen=True)
class Patterns:
    document: Document
    bias: float
    # Below this confidence a model is asked.
    unsure: float
    calibration: Calibration
    # Weak signs tend to come together, so their sum overstates them. Unless one of them weighs `strong` or more, a
    # nudge needs log-odds above `margin`, and not only above zero.
    strong: float
    margin: float
    descriptions: dict[str, str]
    advice: dict[str, str]
    feedback: list[str]
    antipatterns: dict[str, Antipattern]
    cues: dict[str, Cue]
    files: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def load_patterns(paths: Iterable[str] = ()) -> Patterns:
    """A file that is broken, alone or on top of the others, is skipped with a warning."""
    patterns = parse(read_document(SHIPPED) or {})
    files, warnings = [str(SHIPPED)], []
    for path in paths:
        try:
            if (document := read_document(Path(path))) is not None:
                patterns = parse(merged(patterns.document, document))
                files.append(path)
        except BrokenFile as error:
            warnings.append(f"{path} is skipped: {error}")
    patterns.files.extend(files)
    patterns.warnings.extend(warnings)
    return patterns


def read_document(path: Path) -> Document | None:
    if (text := read_text(path)) is None:
        return None
    try:
        document = json.loads(text)
    except json.JSONDecodeError as error:
        hint = r" In JSON each backslash is doubled, as in \\s." if "escape" in error.msg else ""
        if text[error.pos : error.pos + 1] in ("\N{LEFT DOUBLE QUOTATION MARK}", "\N{RIGHT DOUBLE QUOTATION MARK}"):
            hint = " That is a typographic quote. Type a straight one."
        raise BrokenFile(f"it is not JSON ({error}).{hint}") from None
    except (ValueError, RecursionError) as error:
        raise BrokenFile(f"it is not JSON ({error}).") from None
    if not isinstance(document, dict):
        raise BrokenFile("it must hold a JSON object.")
    return document


def to_text(document: Document) -> str:
    return storable(json.dumps(document, indent=2, ensure_ascii=False)) + "\n"


def parse(document: Document) -> Patterns:
    _only(document, "the file", *_KEYS)
    categories = _entries(document, "categories", "description", "advice")
    _only(categories, "categories", *CATEGORIES)
    cues = {name: _cue(name, entry) for name, entry in _entries(document, "cues", "in", "match").items()}
    antipatterns = _entries(document, "antipatterns", "category", "description", "when", "weight")
    return Patterns(
        document=document,
        bias=_number(document["bias"], "bias"),
        unsure=_number(document["unsure"], "unsure"),
        strong=_number(document["strong"], "strong"),
        margin=_number(document["margin"], "margin"),
        calibration=_calibration(document["calibration"]),
        descriptions={name: _text(entry["description"], f"{name}.description") for name, entry in categories.items()},
        advice={name: _text(categories[name]["advice"], f"{name}.advice") for name in PREMATURE},
        feedback=_texts(document["feedback"], "feedback"),
        antipatterns={name: _antipattern(name, entry, cues) for name, entry in antipatterns.items()},
        cues=cues,
    )


def _calibration(entry: object) -> Calibration:
    if not isinstance(entry, dict):
        raise BrokenFile("calibration must be an object.")
    names = [each.name for each in fields(Calibration)]
    _only(entry, "calibration", *names)
    return Calibration(*(_number(entry.get(name), f"calibration.{name}") for name in names))


def _cue(name: str, entry: Document) -> Cue:
    passage = _choice(entry.get("in", "closing"), f"{name}.in", passages.NAMES)
    expressions = _texts(entry.get("match"), f"{name}.match")
    if any("\b" in expression for expression in expressions):
        raise BrokenFile(
            rf"{one_line(name)}.match has \b, which JSON reads as a backspace. Write \\b for a word's edge."
        )
    try:
        return Cue(passage, _compiled(tuple(map(passages.as_typed_plainly, expressions))))
    except (regex.error, RecursionError) as error:
        raise BrokenFile(f"{one_line(name)}.match is not a regular expression ({getattr(error, 'msg', '')}).") from None


@functools.lru_cache(maxsize=512)
def _compiled(expressions: tuple[str, ...]) -> regex.Pattern[str]:
    return regex.compile(f"{_WORD_EDGE}(?:{'|'.join(expressions)}){_WORD_EDGE}", regex.IGNORECASE | regex.MULTILINE)


def _antipattern(name: str, entry: Document, cues: dict[str, Cue]) -> Antipattern:
    when = _texts(entry.get("when"), f"{name}.when")
    for term in "|".join(when).split("|"):
        if (cue := term.removeprefix("!")) not in cues and cue not in DERIVED_CUES:
            raise BrokenFile(f"{one_line(name)}.when names {one_line(cue)!r}, which is not a cue.")
    return Antipattern(
        category=_choice(entry.get("category"), f"{name}.category", list(CATEGORIES)),
        description=_text(entry.get("description", f"matches {name}"), f"{name}.description"),
        when=when,
        weight=_number(entry.get("weight"), f"{name}.weight"),
    )


def _entries(document: Document, key: str, *allowed: str) -> dict[str, Document]:
    entries = document[key]
    if not isinstance(entries, dict) or not all(isinstance(entry, dict) for entry in entries.values()):
        raise BrokenFile(f"{key} must be an object of objects.")
    for name, entry in entries.items():
        _only(entry, name, *allowed)
    return entries


def _only(entry: Document, where: str, *allowed: str) -> None:
    if unknown := [key for key in entry if key not in allowed]:
        raise BrokenFile(f"{one_line(where)} has the key {one_line(unknown[0])!r}. It may have {', '.join(allowed)}.")


def _choice(value: object, where: str, choices: list[str]) -> str:
    choice = str(value).strip().lower()
    if choice not in choices:
        raise BrokenFile(f"{one_line(where)} must be one of {', '.join(choices)}.")
    return choice


def _number(value: object, where: str) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) <= _LARGEST_NUMBER:
        raise BrokenFile(f"{one_line(where)} must be a number from -{_LARGEST_NUMBER} to {_LARGEST_NUMBER}.")
    return float(value)


def _text(value: object, where: str) -> str:
    if not isinstance(value, str) or not value.strip():
        raise BrokenFile(f"{one_line(where)} must be text.")
    return storable(value)


def _texts(value: object, where: str) -> list[str]:
    if not isinstance(value, list) or not value:
        raise BrokenFile(f"{one_line(where)} must be a list of one or more texts.")
    return [_text(item, f"each of {where}") for item in value]
