"""A shell exits with the code of its last command, so a check can pass though its tests fail."""

import itertools
import re

from tree_sitter import Node

from supervisor_agents.shell.syntax import descendants, parse, text_of
from supervisor_proto.runtime.text import one_line

# At the end of a pipe, these succeed whatever came before.
_FILTERS = {"tail", "head", "tee", "cat", "less", "more", "sort", "uniq", "cut", "tr", "wc", "sed", "awk", "ts", "nl"}
_ALWAYS_SUCCEED = {"true", ":", "echo", "printf"}
# Before a semicolon, these prepare for the check and are no part of it.
_PREPARING = {"cd", "export", "set", "source", ".", "rm", "mkdir", "touch", "cp", "unset", "sleep", *_ALWAYS_SUCCEED}
# A line that looks at the exit code of the one before it.
_READS_LAST_CODE = re.compile(r"^[^;&|\n]*\$\?", re.MULTILINE)
_STOP_ON_FAILURE = '__code=$?; [ $__code = 0 ] || {{ echo "[line {line} failed]" >&2; exit $__code; }}; '


def stopping_at_first_failure(script: str) -> str:
    """`script`, made to exit at the first of its lines that fails. A single line means what it always does.

    `set -e` alone would let `cd app && pytest` fail unnoticed, so a test of the exit code is put between lines too.
    """
    if "\n" not in script.replace("\\\n", "").strip():
        return script
    program, text = parse(script), script.encode()
    pairs = [] if program.has_error else list(itertools.pairwise(_statements(program)))
    # From the end, so that what is put in moves nothing that is still to come.
    for first, second in reversed(pairs):
        between = text[first.end_byte : second.start_byte].replace(b"\\\n", b"")
        is_background = between.lstrip().startswith(b"&")
        handles_it_itself = _READS_LAST_CODE.match(text_of(second)) or re.search(rb"\bset \+e", text[: first.end_byte])
        if b"\n" in between and not is_background and not handles_it_itself:
            guard = _STOP_ON_FAILURE.format(line=first.start_point.row + 1).encode()
            text = text[: second.start_byte] + guard + text[second.start_byte :]
    return text.decode() if _READS_LAST_CODE.search(script) else f"set -e; {text.decode()}"


def ways_to_hide_a_failure(check: str) -> list[str]:
    """A warning for each part of a check that would let it pass although a command in it fails."""
    program, warnings = parse(check), []
    for node in descendants(program):
        last = node.named_children[-1] if node.named_children else node
        if (
            node.type == "pipeline"
            and _program_of(last) in _FILTERS
            and "pipefail" not in check
            and _exit_code_matters(node)
        ):
            warnings.append(
                f"The check ends in `| {_program_of(last)}`, so it passes even when the command before that fails. "
                "Leave the pipe out (long output is cut anyway), or start with `set -o pipefail;`."
            )
        elif node.type == "list" and node.children[1].type == "||" and _program_of(last) in _ALWAYS_SUCCEED:
            warnings.append(f"The check has `|| {_program_of(last)}`, so a failure before that does not count.")
    for first, second in itertools.pairwise(_statements(program)):
        is_one_line = first.end_point.row == second.start_point.row
        is_handled = "$?" in text_of(second) or re.search(r"\bset -\w*e", check)
        is_background = first.next_sibling and first.next_sibling.type == "&"
        if is_one_line and _program_of(first) not in {"", *_PREPARING} and not (is_handled or is_background):
            warnings.append(f"The check goes on if `{one_line(text_of(first), 60)}` fails. Write && in place of `;`.")
    return list(dict.fromkeys(warnings))


def _statements(program: Node) -> list[Node]:
    return [node for node in program.named_children if node.type != "comment"]


def _program_of(node: Node) -> str:
    """The program's name, for a simple command or for the last one in a list or a pipe."""
    if node.type == "redirected_statement":
        return _program_of(node.named_children[0])
    if node.type in ("list", "pipeline"):
        return _program_of(node.named_children[-1])
    name = node.child_by_field_name("name") if node.type == "command" else None
    return text_of(name).rpartition("/")[2] if name else ""


def _exit_code_matters(node: Node) -> bool:
    """Whether a pipe's exit code matters. Inside `$(...)` only its output does."""
    while node.parent:
        node = node.parent
        if node.type in ("command_substitution", "process_substitution"):
            return False
    return True
