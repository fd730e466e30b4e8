"""Rust, whose tests often live in the source file that they test."""

import re
from collections.abc import Iterator

import tree_sitter_rust
from tree_sitter import Node

from supervisor_agents.proof.languages.language import (
    WRONG_VALUE,
    Definition,
    Edit,
    InlineTests,
    Language,
    ancestors,
    field,
    of_type,
    parts,
)
from supervisor_agents.shell.syntax import text_of

_MARKS_TEST = re.compile(r"#\[(\w+::)*(test|rstest|test_case|quickcheck)\b")
_ONLY_FOR_TESTS = re.compile(r"#\[cfg\((all\(.*?)?(?<!not\()\btest\b")
_ITEMS = ("function_item", "struct_item", "enum_item", "trait_item", "mod_item", "impl_item", "macro_definition")


class Rust(Language):
    is_typed = True

    def grammar(self) -> object:
        return tree_sitter_rust.language()

    def tests(self, root: Node) -> Iterator[Definition]:
        return (_definition(node) for node in of_type(root, "function_item") if _has_attribute(node, _MARKS_TEST))

    def functions(self, root: Node) -> Iterator[Definition]:
        for node in of_type(root, "function_item"):
            is_const = any("const" in text_of(each) for each in node.children if each.type == "function_modifiers")
            if not is_const and not any(map(_is_for_tests, [node, *ancestors(node)])):
                yield _definition(node)

    def emptying(self, function: Definition) -> Edit:
        # The rest stays, and stays reachable, or a project that denies warnings would not compile.
        return Edit.inserting(function.body.start_byte + 1, b" if true { unimplemented!() }")

    def failing(self, test: Definition) -> list[Edit]:
        if _has_attribute(test.body.parent or test.body, re.compile(r"#\[(should_panic|ignore)")):
            return []
        # By the macro that the test itself uses, which the code may have replaced.
        uses_assert_eq = "assert_eq!" in text_of(test.body)
        failure = b'assert_eq!(%b, "");' % WRONG_VALUE if uses_assert_eq else b"assert!(%b.is_empty());" % WRONG_VALUE
        statements = parts(test.body)
        ends_in_value = statements and re.match(r"return\b|Ok\(", text_of(statements[-1]))
        if ends_in_value:
            return [Edit.inserting(statements[-1].start_byte, failure + b"\n")]
        needs_semicolon = statements and not text_of(statements[-1]).endswith(";")
        return [Edit.inserting(test.body.end_byte - 1, (b";" if needs_semicolon else b"") + b"    " + failure + b"\n")]

    def inline_tests(self, root: Node) -> dict[str, InlineTests]:
        found = {}
        for item in parts(root):
            if item.type != "attribute_item" and _is_for_tests(item):
                found[f"+{_full_name(item) or text_of(item)}"] = InlineTests(_start(item), item.end_byte, True)
        for item in of_type(root, *_ITEMS):
            if not any(map(_is_for_tests, [item, *ancestors(item)])):
                found[f"{item.type} {_full_name(item)}"] = _documentation(_leading(item), _start(item), "///")
        return found | {"": _documentation(root.children, root.start_byte, "//!")}


def _definition(function: Node) -> Definition:
    name = text_of(field(function, "name"))
    return Definition(name, _full_name(function), _start(function), field(function, "body"))


def _full_name(item: Node) -> str:
    names = []
    for scope in reversed([item, *ancestors(item)]):
        if scope.type in _ITEMS:
            named = (scope.child_by_field_name(each) for each in ("trait", "type", "name"))
            names += [text_of(each) for each in named if each]
    return "::".join(names)


def _leading(item: Node) -> list[Node]:
    """Its attributes and its documentation."""
    found: list[Node] = []
    before = item.prev_named_sibling
    while before and (before.type == "attribute_item" or text_of(before).startswith("///")):
        found.insert(0, before)
        before = before.prev_named_sibling
    return found


def _start(item: Node) -> int:
    return [*_leading(item), item][0].start_byte


def _has_attribute(item: Node, pattern: re.Pattern[str]) -> bool:
    return any(pattern.match(text_of(each)) for each in _leading(item))


def _is_for_tests(item: Node) -> bool:
    return _has_attribute(item, _ONLY_FOR_TESTS) or _has_attribute(item, _MARKS_TEST)


def _documentation(nodes: list[Node], start: int, mark: str) -> InlineTests:
    lines = [each for each in nodes if each.type == "line_comment" and text_of(each).startswith(mark)]
    if not lines:
        return InlineTests(start, start, False)
    return InlineTests(lines[0].start_byte, lines[-1].end_byte, any("```" in text_of(each) for each in lines))
