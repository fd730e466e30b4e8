"""JavaScript and TypeScript: node:test, Vitest, Jest, Mocha, AVA, tape, and scripts that assert."""

import re
from collections.abc import Callable, Iterator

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

_FUNCTIONS = ("function_declaration", "function_expression", "arrow_function", "method_definition")
_DECLARES_TEST = re.compile(r"([xf]?it|x?test|specify|t\.test|Deno\.test)\b")
_DECLARES_GROUP = re.compile(r"([xf]?describe|context|suite)\b")
# These take the result and then the expected value, and those after `expect(result)` only the latter.
_COMPARES_TWO = re.compile(r"((t\.)?assert(\.strict)?\.|t\.)?((deep)?(strict)?equals?|is|same)", re.IGNORECASE)
_COMPARES_WITH = re.compile(r"expect\(.*\)(\.(resolves|to|be|deep))*\.(toBe|to(Strict)?Equal|equals?|eql)", re.DOTALL)
_ASSERTS_TRUE = re.compile(r"(t\.)?assert(\.ok)?|t\.(ok|true|truthy)")
_LITERALS = {"string", "number", "true", "false", "null", "undefined", "array", "object"}
# A failure inside one of these may be expected, or never reached.
_UNSURE = {"try_statement", "if_statement", "switch_statement", "function_declaration", "variable_declarator"}


class JavaScript(Language):
    def __init__(self, grammar: Callable[[], object]) -> None:
        self._grammar = grammar

    def grammar(self) -> object:
        return self._grammar()

    def tests(self, root: Node) -> Iterator[Definition]:
        for call in of_type(root, "call_expression"):
            name = _title(call, _DECLARES_TEST)
            bodies = [field(each, "body") for each in parts(field(call, "arguments")) if each.type in _FUNCTIONS]
            if name and bodies:
                groups = filter(None, (_title(outer, _DECLARES_GROUP) for outer in ancestors(call)))
                yield Definition(name, " > ".join([*reversed(list(groups)), name]), call.start_byte, bodies[-1])

    def functions(self, root: Node) -> Iterator[Definition]:
        for node in of_type(root, *_FUNCTIONS):
            names = [_name_of(each) for each in [node, *ancestors(node)]]
            # One with no name of its own takes that of the variable or property that it is given to.
            own = names[0] or names[1]
            is_nested = any(outer.type in _FUNCTIONS and _name_of(outer) for outer in ancestors(node))
            if own and own != "constructor" and not is_nested:
                yield Definition(own, ".".join(filter(None, reversed(names))), node.start_byte, field(node, "body"))

    def emptying(self, function: Definition) -> Edit:
        return Edit.replacing(function.body, b"{}")

    def failing(self, test: Definition) -> list[Edit]:
        return _wrong_expectations(test.body) or _failing_at_end(test.body)

    def failing_script(self, root: Node) -> list[Edit]:
        return _wrong_expectations(root)

    def inline_tests(self, root: Node) -> dict[str, InlineTests]:
        blocks = [each for each in root.children if text_of(field(each, "condition")) == "(import.meta.vitest)"]
        return {f"+{number}": InlineTests(each.start_byte, each.end_byte, True) for number, each in enumerate(blocks)}


def _title(call: Node, declares: re.Pattern[str]) -> str:
    if call.type != "call_expression" or not declares.match(text_of(field(call, "function"))):
        return ""
    first = next(iter(parts(field(call, "arguments"))), None)
    return text_of(first)[1:-1] if first and first.type in ("string", "template_string") else ""


def _name_of(node: Node) -> str:
    names = (node.child_by_field_name(each) for each in ("name", "key"))
    named = (
        node.child_by_field_name("left") if node.type == "assignment_expression" else next(filter(None, names), None)
    )
    return text_of(named) if named else ""


def _wrong_expectations(body: Node) -> list[Edit]:
    """A wrong value fails unless the result equals anything. Other assertions are used only if there is no such one."""
    wrong_values, never_true = [], []
    for call in of_type(body, "call_expression"):
        arguments = parts(field(call, "arguments"))
        if not arguments or (call != body and not _is_sure_to_count(call, body)):
            continue
        called = text_of(field(call, "function"))
        if _COMPARES_TWO.fullmatch(called) and len(arguments) > 1:
            is_first_expected = arguments[0].type in _LITERALS and arguments[1].type not in _LITERALS
            wrong_values.append(Edit.replacing(arguments[0 if is_first_expected else 1], WRONG_VALUE))
        elif _COMPARES_WITH.fullmatch(called):
            wrong_values.append(Edit.replacing(arguments[0], WRONG_VALUE))
        elif _ASSERTS_TRUE.fullmatch(called):
            never_true.append(Edit.replacing(arguments[0], b"!(%b)" % (arguments[0].text or b"")))
    return wrong_values or never_true


def _is_sure_to_count(assertion: Node, body: Node) -> bool:
    for outer in ancestors(assertion, below=body):
        called = text_of(field(outer, "function")) if outer.type == "call_expression" else ""
        if outer.type in _UNSURE or re.search(r"(throws|rejects|^expect|\.catch|\.on|\.once)$", called):
            return False
    return True


def _failing_at_end(body: Node) -> list[Edit]:
    failure = b"throw new Error(%b);" % WRONG_VALUE
    if body.type != "statement_block":
        return [Edit.replacing(body, b"{ %b; %b }" % (body.text or b"", failure))]
    statements = parts(body)
    # Nothing is reached after a return, and tape heeds nothing after the end.
    if statements and re.match(r"return\b|\w+\.end\(\)|done\(\)", text_of(statements[-1])):
        return [Edit.inserting(statements[-1].start_byte, failure + b"\n")]
    return [Edit.inserting(body.end_byte - 1, b"\n" + failure + b"\n")]
