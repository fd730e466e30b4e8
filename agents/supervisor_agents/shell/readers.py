"""The closed list of programs that only read. Each has a check of its arguments, which raises a ToolError."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from supervisor_agents.files.allowed import ToolError
from supervisor_agents.shell import scripts, searches
from supervisor_agents.shell.git import git
from supervisor_agents.shell.globs import check_is_literal
from supervisor_agents.shell.options import Options
from supervisor_agents.shell.scope import Scope
from supervisor_proto.runtime.text import one_line

Check = Callable[[Scope, Sequence[str]], None]

# These print what is in the files that they name. `options.py` has the notation.
_OF_CONTENT = {
    "cat": "-nbsvetAET --number --show-all",
    "head": "-# -qv -n# -c# --lines# --bytes# --quiet",
    "tail": "-# -qv -n# -c# --lines# --bytes# --quiet",
    "wc": "-lwcmL --lines --words --bytes --chars --max-line-length",
    "nl": "-b= -n= -s= -w# -v#",
    "sort": "-bdfghnrsuVM -k= -t= --numeric-sort --reverse --unique --version-sort --key= --field-separator=",
    "uniq": "-cdui -f# -s# --count --repeated --unique --ignore-case",
    "cut": "-s -b= -c= -d= -f= --characters= --delimiter= --fields= --complement",
    "paste": "-s -d=",
    "column": "-t -s=",
    "fold": "-s -w#",
    "tac": "",
    "rev": "",
    "comm": "-123",
    "cmp": "-sl",
    "diff": "-ucqswbBiyrN -U# --unified? --brief --color? --side-by-side --strip-trailing-cr --ignore-all-space",
    "file": "-bi --brief --mime --mime-type --mime-encoding",
    "od": "-bcx -A= -t= -N# -j#",
    "hexdump": "-Cc -n# -s#",
    "xxd": "-l# -s# -c# -g#",
    "md5sum": "",
    "sha1sum": "",
    "sha256sum": "",
    "shasum": "-a#",
}
# Their second operand is a file to write.
_TAKE_ONE_FILE = {"uniq", "xxd"}

# These print only the names, sizes and times of files. None has the option that follows links as it descends.
_OF_NAMES = {
    "ls": """
        -1aAcCdFghilmnopRrsStuUvxXG --all --almost-all --directory --human-readable --recursive --reverse --classify
        --color? --group-directories-first --full-time --time-style? --sort? --ignore?
    """,
    "du": "-achkmsx -d# --all --total --human-readable --summarize --apparent-size --max-depth# --exclude?",
    "tree": "-adfishFCnpD -L# -I= -P= --dirsfirst --noreport --prune --gitignore --du --filelimit# --charset=",
    "stat": "-fx -c= --format= --printf=",
    "realpath": "-em",
    "readlink": "-fe",
}

# These open no file.
_OF_TEXT = {"tr": "-cds", "basename": "-a -s=", "dirname": "", "pwd": "-LP", "true": "", "false": ""}

_FIND_WITHOUT_VALUE = "( ) ! -a -and -o -or -not -print -print0 -prune -ls -empty -depth -xdev -quit -executable -true"
_FIND_WITH_VALUE = """
    -name -iname -path -ipath -wholename -regex -iregex -regextype -type -size -perm -mtime -mmin -maxdepth -mindepth
    -printf -newermt -newer
"""
_FILE_TESTS = {"-e", "-f", "-d", "-r", "-w", "-x", "-s", "-L", "-h"}
# The shell runs these itself, whatever is on PATH.
_BUILT_IN = {"echo", "printf", "pwd", "true", "false", "test", "[", "type", "command"}


def check_only_reads(scope: Scope, program: str, arguments: Sequence[str]) -> None:
    if program not in _READERS:
        raise ToolError(f"`{one_line(program)}` is not one of the programs that are known only to read.")
    if program not in _BUILT_IN:
        scope.check_is_installed(program)
    # The two old names are scripts that run grep.
    if program in ("egrep", "fgrep"):
        scope.check_is_installed("grep")
    _READERS[program](scope, arguments)


@dataclass(frozen=True)
class _SimpleReader:
    """A program that needs no check but of its options, and of the files that it is given."""

    program: str
    options: Options

    def of_content(self, scope: Scope, arguments: Sequence[str]) -> None:
        parsed = self.options.parse(self.program, arguments)
        files = [*parsed.operands, *parsed.after_operands]
        if self.program in _TAKE_ONE_FILE and len(files) > 1:
            raise ToolError(f"`{self.program}` would write to its second file. Give it one, after its options.")
        for file in files:
            is_folder = scope.check_content(file).is_dir()
            if is_folder and self.program == "diff":
                raise ToolError("Given a folder, `diff` reads files that the command does not name. Compare two files.")

    def of_names(self, scope: Scope, arguments: Sequence[str]) -> None:
        parsed = self.options.parse(self.program, arguments)
        # It takes `-Io x` for two options, and the second writes a file.
        if self.program == "tree" and any(each.value and each.is_attached for each in parsed.options):
            raise ToolError("Give each value of an option of `tree` as a separate word.")
        for path in [*(parsed.operands or ["."]), *parsed.after_operands]:
            scope.check_name(path)

    def of_text(self, _: Scope, arguments: Sequence[str]) -> None:
        self.options.parse(self.program, arguments)


def _find(scope: Scope, arguments: Sequence[str]) -> None:
    first_test = next((at for at, each in enumerate(arguments) if re.match(r"[-(!]", each)), len(arguments))
    for path in arguments[:first_test] or ["."]:
        scope.check_name(path)
    tests = iter(arguments[first_test:])
    for test in tests:
        check_is_literal(test)
        if test in _FIND_WITH_VALUE.split():
            value = next(tests, "")
            check_is_literal(value)
            if test == "-newer":
                scope.check_name(value)
        elif test not in _FIND_WITHOUT_VALUE.split():
            raise ToolError(f"{one_line(test)} is not one of the tests with which `find` is known only to read.")


def _test(scope: Scope, arguments: Sequence[str]) -> None:
    """Other forms can run a command: `test -v` evaluates what it is given."""
    tested = arguments[1:] if arguments and arguments[0] == "!" else arguments
    if len(tested) != 2 or tested[0] not in _FILE_TESTS:
        raise ToolError("`test` may only ask one thing about one file.")
    scope.check_name(tested[1])


def _bracket(scope: Scope, arguments: Sequence[str]) -> None:
    _test(scope, arguments[:-1] if arguments and arguments[-1] == "]" else [])


def _which(_: Scope, arguments: Sequence[str]) -> None:
    if any(os.sep in name or (name.startswith("-") and name != "-a") for name in arguments):
        raise ToolError("Only the bare names of programs may be looked up.")


def _command(scope: Scope, arguments: Sequence[str]) -> None:
    if not arguments or arguments[0] != "-v":
        raise ToolError("Without -v, `command` runs another program.")
    _which(scope, arguments[1:])


_READERS: dict[str, Check] = {
    **{name: _SimpleReader(name, Options(options)).of_content for name, options in _OF_CONTENT.items()},
    **{name: _SimpleReader(name, Options(options)).of_names for name, options in _OF_NAMES.items()},
    **{name: _SimpleReader(name, Options(options)).of_text for name, options in _OF_TEXT.items()},
    "grep": searches.grep,
    "egrep": lambda scope, arguments: searches.grep(scope, ["-E", *arguments]),
    "fgrep": lambda scope, arguments: searches.grep(scope, ["-F", *arguments]),
    "rg": searches.rg,
    "git": git,
    "find": _find,
    "sed": scripts.sed,
    "awk": scripts.awk,
    "jq": scripts.jq,
    "printf": scripts.printf,
    "echo": lambda scope, arguments: None,
    "test": _test,
    "[": _bracket,
    "which": _which,
    "type": _which,
    "command": _command,
}
