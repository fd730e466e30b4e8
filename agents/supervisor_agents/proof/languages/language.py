"""What the trials need to know of a language. Without it they still run, on whole files, and no failure is planted."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tree_sitter import Node

from supervisor_agents.shell.syntax import descendants

# No real test expects this.
WRONG_VALUE = b'"a planted failure"'


class Edit(NamedTuple):
    """The bytes from `start` to `end` become `text`."""

    start: int
    end: int
    text: bytes

    @classmethod
    def replacing(cls, node: Node, text: bytes) -> "Edit":
        return cls(node.start_byte, node.end_byte, text)

    @classmethod
    def inserting(cls, position: int, text: bytes) -> "Edit":
        return cls(position, position, text)


class Definition(NamedTuple):
    """A test or another function."""

    # As a test runner prints it.
    name: str
    # With the classes or groups that hold it, so that it is unique in its file.
    full_name: str
    # Where it begins, with its decorators or attributes.
    start: int
    body: Node

    @property
    def parameter_count(self) -> int:
        parameters = self.body.parent and self.body.parent.child_by_field_name("parameters")
        return len(parts(parameters)) if parameters else 0


class InlineTests(NamedTuple):
    """A part of a source file that is a test, or the place where one could be written."""

    start: int
    end: int
    holds_tests: bool
    # What must follow text that is put into an empty place, and what must be left where text is taken out.
    separator: bytes = b""
    filler: bytes = b""


class Language(ABC):
    # Whether a function with a result must return one, so that an empty one has to panic.
    is_typed = False

    @abstractmethod
    def grammar(self) -> object: ...

    @abstractmethod
    def tests(self, root: Node) -> Iterator[Definition]: ...

    @abstractmethod
    def functions(self, root: Node) -> Iterator[Definition]: ...

    @abstractmethod
    def emptying(self, function: Definition) -> Edit:
        """Makes it do nothing, and still compile."""

    @abstractmethod
    def failing(self, test: Definition) -> list[Edit]:
        """Makes it fail once it has run the code under test, by its own assertions where that can be done."""

    def failing_script(self, root: Node) -> list[Edit]:
        """The same for a file that has no test functions, and asserts as it runs."""
        return []

    def inline_tests(self, root: Node) -> dict[str, InlineTests]:
        """By a key that is the same in each version of the file. That of a test module starts with "+"."""
        return {}

    def is_comment(self, node: Node) -> bool:
        return "comment" in node.type


def field(node: Node, name: str) -> Node:
    """The node itself if it has no such field, as in text that does not parse."""
    return node.child_by_field_name(name) or node


def of_type(root: Node, *types: str) -> Iterator[Node]:
    return (node for node in descendants(root) if node.type in types)


def parts(node: Node) -> list[Node]:
    """Its statements, arguments or operands."""
    return [child for child in node.named_children if "comment" not in child.type]


def ancestors(node: Node, below: Node | None = None) -> Iterator[Node]:
    while node.parent and node.parent != below:
        node = node.parent
        yield node


def edited(text: bytes, edits: Iterable[Edit]) -> bytes:
    """An edit inside another is dropped."""
    pieces, position = [], 0
    for edit in sorted(dict.fromkeys(edits), key=lambda each: (each.start, each.end)):
        if edit.start >= position:
            pieces += [text[position : edit.start], edit.text]
            position = edit.end
    return b"".join([*pieces, text[position:]])
