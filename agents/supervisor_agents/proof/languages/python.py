"""Python: pytest, unittest, doctests, and scripts that assert."""

import re
from collections.abc import Iterator

import tree_sitter_python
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

_SCOPES = ("function_definition", "class_definition")
_LITERALS = {"string", "integer", "float", "true", "false", "none", "list", "tuple", "dictionary", "set"}
_ASSERTS_EQUAL = re.compile(r"self\.assert(Equals?|Is)")
# A failure inside one of these may be expected, or never reached.
_UNSURE = {"try_statement", "if_statement", "lambda", "match_statement", *_SCOPES}


class Python(Language):
    def grammar(self) -> object:
        return tree_sitter_python.language()

    def tests(self, root: Node) -> Iterator[Definition]:
        return (each for each in self.functions(root) if each.name.startswith("test"))

    def functions(self, root: Node) -> Iterator[Definition]:
        for node in of_type(root, "function_definition"):
            if not any(outer.type == "function_definition" for outer in ancestors(node)):
                whole = node.parent if node.parent and node.parent.type == "decorated_definition" else node
                yield Definition(text_of(field(node, "name")), _full_name(node), whole.start_byte, field(node, "body"))

    def emptying(self, function: Definition) -> Edit:
        return Edit.replacing(function.body, b"return None")

    def failing(self, test: Definition) -> list[Edit]:
        return _wrong_expectations(test.body) or [_failing_at_end(test.body)]

    def failing_script(self, root: Node) -> list[Edit]:
        return _wrong_expectations(root)

    def inline_tests(self, root: Node) -> dict[str, InlineTests]:
        found = {}
        for scope in [root, *of_type(root, *_SCOPES)]:
            first = next(iter(parts(field(scope, "body"))), None)
            if first and self.is_comment(first):
                has_examples = ">>>" in text_of(first)
                found[_full_name(scope)] = InlineTests(first.start_byte, first.end_byte, has_examples, filler=b'""')
            elif first and (scope == root or first.start_point.row > scope.start_point.row):
                found[_full_name(scope)] = InlineTests(first.start_byte, first.start_byte, False, _new_line(first))
        return found

    def is_comment(self, node: Node) -> bool:
        is_docstring = node.type == "expression_statement" and [each.type for each in node.children] == ["string"]
        return node.type == "comment" or is_docstring


def _full_name(node: Node) -> str:
    scopes = [each for each in [node, *ancestors(node)] if each.type in _SCOPES]
    return ".".join(text_of(field(scope, "name")) for scope in reversed(scopes))


def _wrong_expectations(body: Node) -> list[Edit]:
    """A wrong value fails unless the result equals anything. Other assertions are used only if there is no such one."""
    wrong_values, never_true = [], []
    for node in of_type(body, "assert_statement", "call"):
        if not _is_sure_to_count(node, body):
            continue
        is_call = node.type == "call"
        called = text_of(field(node, "function")) if is_call else ""
        operands = parts(field(node, "arguments") if is_call else node)
        if not operands or any(each.type.endswith(("splat", "keyword_argument")) for each in operands[:2]):
            continue
        if _ASSERTS_EQUAL.fullmatch(called) and len(operands) > 1:
            wrong_values.append(_wrong_side(*operands[:2]))
        elif called == "self.assertTrue":
            never_true.append(Edit.replacing(operands[0], b"not (%b)" % (operands[0].text or b"")))
        elif not is_call and [each.type for each in operands[0].children[1:-1]] == ["=="]:
            wrong_values.append(_wrong_side(operands[0].children[0], operands[0].children[-1]))
        elif not is_call:
            never_true.append(Edit.replacing(operands[0], b"not (%b)" % (operands[0].text or b"")))
    return wrong_values or never_true


def _is_sure_to_count(assertion: Node, body: Node) -> bool:
    for outer in ancestors(assertion, below=body):
        heading = text_of(outer).partition("\n")[0]
        is_main_block = outer.type == "if_statement" and "__main__" in heading
        expects_error = outer.type == "with_statement" and re.search("raises|suppress", heading, re.IGNORECASE)
        if expects_error or (outer.type in _UNSURE and not is_main_block):
            return False
    return True


def _wrong_side(left: Node, right: Node) -> Edit:
    is_left_expected = left.type in _LITERALS and right.type not in _LITERALS
    return Edit.replacing(left if is_left_expected else right, WRONG_VALUE)


def _failing_at_end(body: Node) -> Edit:
    last = (parts(body) or [body])[-1]
    failure = b"raise AssertionError(%b)" % WRONG_VALUE
    if last.type == "return_statement":
        return Edit.replacing(last, failure)
    is_on_first_line = body.parent and body.parent.start_point.row == last.start_point.row
    return Edit.inserting(last.end_byte, (b"; " if is_on_first_line else _new_line(last)) + failure)


def _new_line(statement: Node) -> bytes:
    """To the indentation of `statement`, in its own tabs or spaces."""
    root = [statement, *ancestors(statement)][-1]
    start = statement.start_byte - root.start_byte
    indentation = (root.text or b"")[max(start - statement.start_point.column, 0) : start]
    return b"\n" + (indentation if indentation.isspace() else b" " * len(indentation))
