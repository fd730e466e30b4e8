"""An agent's Markdown as a tree of a few harmless elements.

The page builds its nodes from the tree and parses no HTML, so there is nothing to sanitise. An image becomes a link,
because loading it would tell its host that the page was read.
"""

import re
from collections.abc import Sequence

from markdown_it import MarkdownIt
from markdown_it.token import Token

from supervisor_proto.runtime import limits
from supervisor_proto.runtime.records.board_json import Json

Node = str | Json

_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
# The parser limits how deep blocks go, but not emphasis. Past this, what is inside is kept and the element is not.
_DEEPEST = 30
_WEB_ADDRESS = re.compile(r"https?://", re.IGNORECASE)


def markdown_tree(text: str) -> list[Node]:
    if len(text) > limits.PAGE_MARKDOWN_CHARS:
        return [_element("pre", [text])]
    return _nest(_PARSER.parse(text))


def _nest(tokens: Sequence[Token]) -> list[Node]:
    open_lists: list[list[Node]] = [[]]
    for token in tokens:
        # The paragraphs of a tight list are hidden.
        if token.hidden:
            continue
        if token.nesting > 0 and len(open_lists) > _DEEPEST:
            open_lists.append(open_lists[-1])
        elif token.nesting > 0:
            children: list[Node] = []
            open_lists[-1].append(_opened(token, children))
            open_lists.append(children)
        elif token.nesting < 0:
            open_lists.pop()
        else:
            open_lists[-1] += _leaves(token)
    return open_lists[0]


def _opened(token: Token, children: list[Node]) -> Json:
    if token.tag == "a":
        return _link(str(token.attrs["href"]), children)
    return _element(token.tag, children) | ({"start": token.attrs["start"]} if "start" in token.attrs else {})


def _leaves(token: Token) -> list[Node]:
    match token.type:
        case "inline":
            return _nest(token.children or [])
        case "code_inline":
            return [_element("code", [token.content])]
        case "fence" | "code_block":
            return [_element("pre", [token.content])]
        case "softbreak" | "hardbreak" | "hr":
            return [_element(token.tag, [])]
        case "image":
            return [_link(str(token.attrs["src"]), [f"Image: {token.content or token.attrs['src']}"])]
    return [token.content]


def _link(address: str, children: list[Node]) -> Json:
    return _element("a", children) | {"href": address} if _WEB_ADDRESS.match(address) else _element("span", children)


def _element(tag: str, children: list[Node]) -> Json:
    return {"tag": tag, "children": children}
