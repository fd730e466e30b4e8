"""What an agent's harness.py provides: how to recognise its process, find its session and read its transcript.

The observer calls `recognises` on a command line, `locate` for the id of the process's session, and `open` for a
`Session` that it then refreshes at each sweep. `train` calls `histories`. An agent whose transcript is JSON Lines needs
only a function from a record to entries (entries.py), which it gives to `LinesSession`.
"""

import itertools
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from supervisor_agents.files.polling import Stamp, Tail, records, stamp_of
from supervisor_agents.frames import Frame, parse_frame
from supervisor_agents.harnesses.entries import Conversation, Entry, Kind
from supervisor_proto.v1.common_pb2 import Usage
from supervisor_proto.v1.observer_pb2 import AgentDoing, AgentNode, ObserverSettings

Parser = Callable[[Frame], Iterable[Entry]]
# Reads the entries of one past conversation, oldest first.
History = Callable[[], Iterable[Entry]]

_OPENING_RECORDS = 50


@dataclass(frozen=True)
class RunningAgent:
    """A running agent, as far as the process table tells."""

    settings: ObserverSettings
    # More than one where the program is a script that runs a native child.
    pids: Sequence[int] = ()
    start_ticks: int = 0
    started_ms: int = 0
    # These may hold a prompt, so they never leave the observer.
    args: Sequence[str] = ()
    cwd: str = ""
    # The start times of the other agents of the same kind in the same folder.
    rivals_started_ms: Callable[[], list[int]] = list


class Session(ABC):
    """One conversation of a live agent, followed as it goes."""

    def __init__(self, session_id: str, path: str = "") -> None:
        self.id = session_id
        # A file that a person could follow.
        self.path = path
        self.conversation = Conversation()

    @abstractmethod
    def refresh(self) -> list[Stamp]:
        """Take in what is new. The result changes with any progress, and is empty if there is nothing to read."""

    def doing(self, now_ms: int) -> AgentDoing:
        return self.conversation.doing(now_ms)

    def model(self) -> str:
        return self.conversation.model

    def usage(self) -> Usage | None:
        return None

    def subagents(self) -> list[AgentNode]:
        """The subagents that have no process of their own."""
        return []


class LinesSession(Session):
    """A session that is kept as JSON Lines."""

    def __init__(self, session_id: str, path: str, parse: Parser) -> None:
        super().__init__(session_id, path)
        self._parse = parse
        self._stamp: Stamp | None = None
        # Two readers. What the agent is doing needs only the end, at once. Its tokens need every line, and can wait.
        self._end, self._whole = Tail(path), Tail(path)
        self._spent: dict[str, Usage] = {}
        self._total: Usage | None = None

    def refresh(self) -> list[Stamp]:
        stamp = stamp_of(self.path)
        if stamp and stamp != self._stamp:
            if not self._end.keeps_up(stamp):
                self.conversation = Conversation()
            self.conversation.take(self._entries(self._end.lines()))
            self._whole.at_end = False
        self._stamp = stamp
        return [stamp] if stamp else []

    def usage(self) -> Usage | None:
        if self._stamp and not self._whole.at_end:
            if not self._whole.continues(self._stamp):
                self._spent.clear()
            entries = self._entries(line for line in self._whole.lines() if b'usage"' in line)
            self._spent.update((entry.id, entry.usage) for entry in entries if entry.usage)
            self._total = total_usage(list(self._spent.values())) if self._whole.at_end else None
        return self._total

    def _entries(self, lines: Iterable[bytes]) -> Iterator[Entry]:
        for record in filter(None, map(parse_frame, lines)):
            yield from self._parse(record)


class Harness(ABC):
    name: str
    # First arguments, such as `login`, with which the program runs no session.
    utility_commands: frozenset[str] = frozenset()
    # Arguments that make it run with no terminal interface.
    headless_arguments: frozenset[str] = frozenset()

    def recognises(self, program: str, args: Sequence[str]) -> bool:
        """`program` is the path of the executable, or of the script that an interpreter runs."""
        return base_name(program) == self.name

    @abstractmethod
    def locate(self, agent: RunningAgent) -> str:
        """The id of the session that a process has now. Empty if that cannot be told."""

    @abstractmethod
    def open(self, session_id: str, agent: RunningAgent) -> Session | None:
        """None until it has a transcript."""

    def default_model(self, settings: ObserverSettings) -> str:
        """The model that its own settings name. Empty if they name none."""
        return ""

    def histories(self, settings: ObserverSettings, since_ms: int) -> list[History]:
        """The conversations with a person that have changed since then."""
        return []


@dataclass(frozen=True)
class Candidate:
    """A session in a process's folder that has changed since the process started."""

    session_id: str
    created_ms: int
    updated_ms: int
    first_prompt: str = field(repr=False)


def likeliest(candidates: Sequence[Candidate], agent: RunningAgent) -> str:
    """Guess the id of a process's session, for an agent that does not record it. Empty if in doubt.

    A session whose first prompt is on the command line wins. Failing that, with other agents in the folder, it is the
    only session that was created between this agent's start and the next one's. With none, it is the latest.
    """
    rivals = agent.rivals_started_ms() if candidates else []
    if len(candidates) + len(rivals) > 1:
        given = _letters("".join(agent.args))
        asked = [each for each in candidates if _letters(each.first_prompt) and _letters(each.first_prompt) in given]
        if len(asked) == 1:
            return asked[0].session_id
    if rivals:
        later = [start for start in rivals if start >= agent.started_ms]
        own = [each for each in candidates if agent.started_ms <= each.created_ms < min(later, default=2**63)]
        return own[0].session_id if len(own) == 1 else ""
    return max(candidates, key=lambda each: each.updated_ms).session_id if candidates else ""


def entries_in(path: str, parse: Parser, most_records: int | None = None) -> Iterator[Entry]:
    return (entry for record in itertools.islice(records(path), most_records) for entry in parse(record))


def first_prompt(path: str, parse: Parser) -> Entry:
    """The prompt that a transcript opens with, or an empty entry."""
    opening = entries_in(path, parse, _OPENING_RECORDS)
    return next((entry for entry in opening if entry.kind is Kind.PROMPT), Entry(Kind.PROMPT))


def total_usage(parts: Sequence[Usage]) -> Usage | None:
    names = Usage.DESCRIPTOR.fields_by_name
    return Usage(**{name: min(sum(getattr(p, name) for p in parts), 2**63) for name in names}) if parts else None


def base_name(program: str) -> str:
    return program.rpartition("/")[2].removesuffix(".exe")


def option_value(args: Sequence[str], *names: str) -> str:
    """The last value given to one of these options."""
    value = ""
    for argument, following in zip(args, [*args[1:], ""], strict=False):
        name, equals, attached = argument.partition("=")
        if argument == "--":
            break
        if name in names:
            value = attached if equals else following
    return "" if value.startswith("-") else value


def _letters(text: str) -> str:
    # Agents quote and join their arguments in ways of their own.
    return re.sub(r"\W+", "", text)
