"""The process that runs Pygments. It reads a JSON list of [path, text], and writes a line of JSON for each."""

import json
import posixpath
import signal
import sys
from collections.abc import Iterable
from functools import cache

from pygments.lexer import Lexer
from pygments.lexers import find_lexer_class_for_filename
from pygments.token import Comment, Generic, Keyword, Name, Number, Operator, String, _TokenType

from supervisor_proto.runtime import limits

# The page has a colour for each of these. The first that fits is taken.
_CLASSES = [
    (Comment.Preproc, "keyword"),
    (Comment, "comment"),
    (String, "string"),
    (Number, "constant"),
    (Keyword.Constant, "constant"),
    (Keyword, "keyword"),
    (Operator.Word, "keyword"),
    (Name.Function, "name"),
    (Name.Class, "name"),
    (Name.Decorator, "name"),
    (Name.Builtin, "constant"),
    (Name.Constant, "constant"),
    (Name.Exception, "constant"),
    (Name.Attribute, "constant"),
    (Name.Tag, "tag"),
    (Generic.Heading, "tag"),
    (Generic.Subheading, "tag"),
]
# The whole name says what these are, as it does for a file with no extension.
_VAGUE_EXTENSIONS = ("", ".txt", ".in", ".conf", ".lock")


def coloured_lines(path: str, text: str) -> list[list[list[str]]]:
    ended = text if text.endswith("\n") or not text else f"{text}\n"
    name, extension = posixpath.basename(path), posixpath.splitext(path)[1]
    lexer = _lexer_for(name if extension in _VAGUE_EXTENSIONS else f"file{extension}")
    # Not `get_tokens`, which changes line endings and strips blank lines.
    pieces = [(_class_of(kind), piece) for _, kind, piece in lexer.get_tokens_unprocessed(ended)] if lexer else []
    # A reviewer must see the file as it is, whatever a lexer makes of it.
    is_faithful = "".join(piece for _, piece in pieces) == ended
    return _as_lines(pieces if is_faithful else [("", ended)])


def _as_lines(pieces: Iterable[tuple[str, str]]) -> list[list[list[str]]]:
    lines: list[list[list[str]]] = [[]]
    for colour, piece in pieces:
        for position, part in enumerate(piece.split("\n")):
            if position > 0:
                lines.append([])
            line = lines[-1]
            if line and (line[-1][0] == colour or part.isspace()):
                line[-1][1] += part
            elif part:
                line.append([colour, part])
    return lines[:-1]


@cache
def _lexer_for(name: str) -> Lexer | None:
    found = find_lexer_class_for_filename(name)
    return found() if found else None


@cache
def _class_of(kind: _TokenType) -> str:
    return next((name for parent, name in _CLASSES if parent in kind.split()), "")


def main() -> None:
    # It must end even if the server that would have ended it is killed.
    signal.alarm(2 * limits.COLOUR_SECONDS)
    for path, text in json.load(sys.stdin):
        print(json.dumps(coloured_lines(path, text), separators=(",", ":")), flush=True)


if __name__ == "__main__":
    main()
