"""Readers that take a small program of their own. Each language can do more than read, so only a part is allowed."""

import re
from collections.abc import Sequence

from supervisor_agents.files.allowed import ToolError
from supervisor_agents.shell.globs import check_is_literal
from supervisor_agents.shell.options import Options
from supervisor_agents.shell.scope import Scope


def _sed_pattern(delimiter: str) -> str:
    # Versions of sed disagree on whether a delimiter or a backslash is special inside brackets, so neither passes.
    brackets = rf"\[\^?+(?:\[:[a-z]+:\]|[^][\\\n{delimiter}])++\]"
    return rf"(?:\\[^\n]|{brackets}|[^[\\\n{delimiter}])*+"


def _sed_substitution(delimiter: str) -> str:
    replacement = rf"(?:\\[^\n]|[^\\\n{delimiter}])*+"
    return rf"s[{delimiter}]{_sed_pattern(delimiter)}[{delimiter}]{replacement}[{delimiter}][gpiI0-9]*"


_SED_ADDRESS = rf"(?:\+?[0-9]+|\$|/{_sed_pattern('/')}/I?)"
_SED_LINES = rf" *+(?:{_SED_ADDRESS}(?: *, *{_SED_ADDRESS})? *+!? *+)?"
_SED_COMMAND = rf"{_SED_LINES}(?:[pdql=]|{'|'.join(map(_sed_substitution, '/|#@'))}) *+"
_SED_BLOCK = rf"{_SED_LINES}\{{{_SED_COMMAND}(?:;{_SED_COMMAND})*+;? *+\}} *+"
_SED_SCRIPT = re.compile(rf"(?:(?:{_SED_COMMAND}|{_SED_BLOCK})(?:;|\Z))*+")
_SED = Options("-nEr -e= --quiet --silent --regexp-extended --expression=")

_AWK_VALUE = r"""(?:\$?(?:[0-9]+|NR|FNR|NF)(?![\w.])|length(?:\(\$0\))?(?![\w(])|"(?:[^"\\\n]|\\[nt])*+")"""
_AWK_TEST = rf"(?:{_AWK_VALUE} *+(?:[<>]=?|[=!]=) *+{_AWK_VALUE}|!?/{_sed_pattern('/')}/|NF)"
_AWK_TESTS = rf"{_AWK_TEST}(?: *+(?:&&|\|\||,) *+{_AWK_TEST})*+"
_AWK_PRINT = rf"\{{ *+print(?!\w)(?:[ ,]*+{_AWK_VALUE})*+[ ;]*+\}}"
_AWK_SCRIPT = re.compile(rf" *+(?:{_AWK_TESTS}|END)? *+(?:{_AWK_PRINT})? *+")
_AWK = Options("-F=")

# These read the environment, which holds an external agent's keys, or load a file. After a dot they are only keys.
_JQ_BEYOND_INPUT = re.compile(r"(?<![.\w])(env|ENV|import|include|modulemeta)\b")
_JQ = Options(
    "-rjcsSenRaMC --indent# --tab --raw-output --join-output --compact-output --slurp --sort-keys --exit-status",
    "--null-input --raw-input --monochrome-output",
)

# With %n, or in zsh any number, printf can assign to a variable.
_PRINTF_FORMAT = re.compile(r"(?!-)(?:[^%\\]|\\[nt\\]|%%|%-?[0-9]{0,3}s)*+")


def sed(scope: Scope, arguments: Sequence[str]) -> None:
    parsed = _SED.parse("sed", arguments)
    if parsed.after_operands:
        raise ToolError("Put the options of `sed` before its script and its files.")
    scripts, files = parsed.values("-e", "--expression"), parsed.operands
    if not scripts:
        scripts, files = files[:1], files[1:]
    for script in scripts:
        _check_script(script, _SED_SCRIPT, "A `sed` script may only use p, d, q, l, = and s, with no w or e flag.")
    _check_files(scope, files)


def awk(scope: Scope, arguments: Sequence[str]) -> None:
    parsed = _AWK.parse("awk", arguments)
    script, *files = parsed.operands or [""]
    _check_script(script, _AWK_SCRIPT, "An `awk` script may only choose lines and print fields.")
    # GNU awk takes a name such as /inet/tcp/... for a connection, but that is outside the repository.
    _check_files(scope, [*files, *parsed.after_operands])


def jq(scope: Scope, arguments: Sequence[str]) -> None:
    script, *files = _JQ.parse("jq", arguments).operands or [""]
    check_is_literal(script)
    if beyond := _JQ_BEYOND_INPUT.search(script):
        raise ToolError(f"With `{beyond[0]}`, jq can read more than its input.")
    _check_files(scope, files)


def printf(_: Scope, arguments: Sequence[str]) -> None:
    _check_script(arguments[0] if arguments else "", _PRINTF_FORMAT, "The format of `printf` may only use %s.")


def _check_script(script: str, allowed: re.Pattern[str], otherwise: str) -> None:
    check_is_literal(script)
    if not allowed.fullmatch(script):
        raise ToolError(otherwise)


def _check_files(scope: Scope, files: Sequence[str]) -> None:
    for file in files:
        scope.check_content(file)
