"""One version of a file, parsed if its language is known."""

import os
from functools import cached_property

import tree_sitter
import tree_sitter_javascript
import tree_sitter_typescript

from supervisor_agents.proof.languages.go import Go
from supervisor_agents.proof.languages.javascript import JavaScript
from supervisor_agents.proof.languages.language import Definition, Edit, InlineTests, Language, edited
from supervisor_agents.proof.languages.python import Python
from supervisor_agents.proof.languages.rust import Rust
from supervisor_proto.runtime import limits

_LANGUAGES: dict[str, Language] = {
    ".py": Python(),
    ".go": Go(),
    ".rs": Rust(),
    **dict.fromkeys([".js", ".cjs", ".mjs", ".jsx"], JavaScript(tree_sitter_javascript.language)),
    **dict.fromkeys([".ts", ".cts", ".mts"], JavaScript(tree_sitter_typescript.language_typescript)),
    ".tsx": JavaScript(tree_sitter_typescript.language_tsx),
}


def language_of(path: str) -> Language | None:
    return _LANGUAGES.get(os.path.splitext(path)[1])


class Source:
    def __init__(self, path: str, text: bytes) -> None:
        self.path, self.text = path, text
        self.language = language_of(path) if len(text) <= limits.PROOF_SOURCE_BYTES else None

    @cached_property
    def root(self) -> tree_sitter.Node:
        assert self.language
        return tree_sitter.Parser(tree_sitter.Language(self.language.grammar())).parse(self.text).root_node

    @cached_property
    def tests(self) -> list[Definition]:
        return list(self.language.tests(self.root)) if self.language else []

    @cached_property
    def functions(self) -> list[Definition]:
        return list(self.language.functions(self.root)) if self.language else []

    @cached_property
    def inline_tests(self) -> dict[str, InlineTests]:
        return self.language.inline_tests(self.root) if self.language else {}

    @property
    def has_test_module(self) -> bool:
        return any(key.startswith("+") for key in self.inline_tests)

    def text_of(self, definition: Definition) -> str:
        return self.text[definition.start : definition.body.end_byte].decode(errors="replace")

    def line_of(self, definition: Definition) -> int:
        return self.text.count(b"\n", 0, definition.start) + 1

    def with_tests_of(self, other: "Source") -> "Source":
        """Its own code, with the tests that live in `other`, another version of the same file."""
        edits = []
        for key, own in self.inline_tests.items():
            theirs = other.inline_tests.get(key)
            if own.holds_tests or (theirs and theirs.holds_tests):
                text = other.text[theirs.start : theirs.end] if theirs else b""
                ending = own.separator if text else b""
                edits.append(Edit(own.start, own.end, (text or own.filler) + ending))
        for key, theirs in other.inline_tests.items():
            if key.startswith("+") and key not in self.inline_tests:
                edits.append(Edit.inserting(len(self.text), b"\n" + other.text[theirs.start : theirs.end] + b"\n"))
        return Source(self.path, edited(self.text, edits))

    def meaning(self) -> list[object]:
        """Equal for two versions that differ only in comments, layout and the tests that live in them."""
        if not self.language:
            return [self.text]
        modules = [range(each.start, each.end) for key, each in self.inline_tests.items() if key.startswith("+")]
        found: list[object] = []
        waiting = [(self.root, 0)]
        while waiting:
            node, depth = waiting.pop()
            is_in_tests = depth and any(node.start_byte in module for module in modules)
            if not (is_in_tests or self.language.is_comment(node)):
                # The parts of a string do not cover all of its text.
                is_leaf = depth and (not node.children or "string" in node.type)
                found.append((depth, node.text if is_leaf else node.type))
                waiting += [] if is_leaf else [(child, depth + 1) for child in node.children]
        return found
