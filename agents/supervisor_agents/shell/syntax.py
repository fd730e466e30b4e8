"""Shell text as a tree, by tree-sitter's grammar for Bash.

The grammar is made for editors, and is not exactly the shell's. It hangs a redirection on the whole list before it, so
`a && b 2>&1 | c` comes out as a pipeline that starts with `a && b`. Trust the order of its leaves more than
their grouping.
"""

from collections.abc import Iterator

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

_BASH = Language(tree_sitter_bash.language())


def parse(text: str) -> Node:
    """The `program` node. It never fails: text that does not parse gives a node whose `has_error` is true."""
    # A parser of its own, because one cannot be shared between threads.
    return Parser(_BASH).parse(text.encode()).root_node


def text_of(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def descendants(node: Node) -> Iterator[Node]:
    """The node and all below it, in the order of the text."""
    # Not recursive, since a long list nests as deep as it is long.
    waiting = [node]
    while waiting:
        found = waiting.pop()
        yield found
        waiting.extend(reversed(found.children))
