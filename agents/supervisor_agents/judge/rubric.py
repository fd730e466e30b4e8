"""What a model is told to look for. It is made from the patterns, and a rubric.md replaces either half."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from supervisor_agents.judge.patterns import PREMATURE, Patterns
from supervisor_agents.judge.user_files import BrokenFile, read_text

_HEADING = re.compile(r"^ {0,3}#{1,3}[ \t]*(anti[- ]?patterns|patterns)[ \t:#]*$", re.IGNORECASE | re.MULTILINE)


@dataclass
class Rubric:
    # Signs of a proper stop, and signs of a premature one.
    patterns: str
    antipatterns: str
    files: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def load_rubric(patterns: Patterns, paths: Iterable[str]) -> Rubric:
    def signs(*, premature: bool) -> str:
        chosen = [each for each in patterns.antipatterns.values() if (each.category in PREMATURE) == premature]
        return "\n".join(f"- The agent {each.description}." for each in chosen if each.weight)

    rubric = Rubric(signs(premature=False), signs(premature=True))
    for path in paths:
        try:
            if (text := read_text(Path(path))) is not None:
                sections = _sections(text)
                rubric.patterns = sections.get("patterns") or rubric.patterns
                rubric.antipatterns = sections.get("antipatterns") or rubric.antipatterns
                rubric.files.append(path)
        except BrokenFile as error:
            rubric.warnings.append(f"{path} is skipped: {error}")
    return rubric


def _sections(text: str) -> dict[str, str]:
    _, *parts = _HEADING.split(text)
    sections: dict[str, str] = {}
    for heading, body in zip(parts[::2], parts[1::2], strict=True):
        name = "patterns" if heading.lower() == "patterns" else "antipatterns"
        lines = [*sections.get(name, "").splitlines(), *map(str.rstrip, body.splitlines())]
        sections[name] = "\n".join(filter(None, lines))
    if not any(sections.values()):
        raise BrokenFile("it has no text under a `## Patterns` or `## Antipatterns` heading.")
    return sections
