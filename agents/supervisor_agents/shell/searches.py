"""grep and rg, which open files that the command does not name.

Most repositories hold a credential somewhere: a copied .env, a test's key, an .npmrc. To refuse every search that could
reach one would refuse them all. So the search is tried first, with the same pattern and the same choice of files, but
printing only the names of the files that match. It passes if none of those is a credential.
"""

import os
import re
import shutil
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from supervisor_agents.files.allowed import ToolError, open_regular
from supervisor_agents.shell.globs import check_is_literal
from supervisor_agents.shell.options import Options, Parsed
from supervisor_agents.shell.scope import Scope, failure_of
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.text import one_line

# The first list of each pair decides which files match. The second only shapes the output.
_GREP_CHOOSES = """
    -EFGPiwxvaIrR --extended-regexp --fixed-strings --basic-regexp --perl-regexp --ignore-case --word-regexp
    --line-regexp --invert-match --text --binary-files= --recursive --include= --exclude= --exclude-dir=
"""
_GREP_SHAPES = """
    -e= --regexp= -nHhoclLqsb -# -A# -B# -C# -m# --line-number --with-filename --no-filename --only-matching --count
    --files-with-matches --files-without-match --quiet --silent --no-messages --after-context# --before-context#
    --context? --max-count# --color? --colour? --line-buffered --null
"""
_RG_CHOOSES = """
    -FPUiSswxvau. -g= -t= -T= -d# --fixed-strings --pcre2 --multiline --multiline-dotall --ignore-case --smart-case
    --case-sensitive --word-regexp --line-regexp --invert-match --text --unrestricted --hidden --glob= --iglob= --type=
    --type-not= --max-depth# --max-filesize# --no-ignore --no-ignore-vcs --no-config
"""
_RG_SHAPES = """
    -e= --regexp= -nNHIoclqp0 -A# -B# -C# -m# -M# -r= --line-number --no-line-number --with-filename --no-filename
    --only-matching --count --count-matches --files-with-matches --files-without-match --quiet --pretty --null --heading
    --no-heading --column --vimgrep --json --stats --trim --after-context# --before-context# --context# --max-count#
    --max-columns# --max-columns-preview --replace= --color= --sort= --no-messages --files --type-list
"""
_GREP, _RG = Options(_GREP_CHOOSES, _GREP_SHAPES), Options(_RG_CHOOSES, _RG_SHAPES)
_GREP_TRIAL = ["grep", "-r", "-l", "-s", "--null", "--devices=skip"]
_RG_TRIAL = ["rg", "-l", "--no-messages", "--null", "--color=never"]

# GNU grep matches nothing for \d or (?i), where the grep of Claude Code or of macOS does.
_DEPENDS_ON_THE_GREP = re.compile(r"\\(?![bBwWsS])[a-zA-Z]|\(\?")
_CREDENTIAL_IN_GIT_FILE = re.compile(
    rb"https?://[^/\s]+@|^[ \t]*\w*(extraheader|pass|password|token|secret)[ \t]*=", re.IGNORECASE | re.MULTILINE
)


def grep(scope: Scope, arguments: Sequence[str]) -> None:
    parsed = _GREP.parse("grep", arguments)
    patterns, paths = patterns_and_paths(parsed)
    if parsed.after_operands and "POSIXLY_CORRECT" in scope.variables:
        raise ToolError("Put the options of `grep` before its pattern.")
    # The grep of Claude Code looks into a folder even without -r, and takes -3 for the depth to which it descends.
    has_depth = bool(Options("-#").select(parsed))
    searches_here = not paths and (has_depth or parsed.has("-r", "-R", "--recursive"))
    if not _check_paths(scope, ["."] if searches_here else paths):
        return
    if parsed.has("-R") and parsed.has("-c", "-L", "--count", "--files-without-match"):
        raise ToolError("With -R it could list what a link leads to outside the repository. Use -r.")
    options = Options(_GREP_CHOOSES).select(parsed)
    is_exact = parsed.has("-F", "-P", "--fixed-strings", "--perl-regexp")
    if not is_exact and any(map(_DEPENDS_ON_THE_GREP.search, patterns)):
        # Then any line of any file may match.
        options, patterns = Options("-R --include= --exclude= --exclude-dir=").select(parsed), [""]
    if secret := _first_secret(scope, [*_GREP_TRIAL, *options], patterns, paths):
        raise _refusal(secret, "--exclude=NAME or --exclude-dir=NAME")


def rg(scope: Scope, arguments: Sequence[str]) -> None:
    # Its settings can name a program to run on each file.
    if (settings := scope.variables.get("RIPGREP_CONFIG_PATH")) and scope.is_editable(settings):
        raise ToolError(f"`rg` takes options from {settings}, which is part of the repository.")
    parsed = _RG.parse("rg", arguments)
    if parsed.has("--files", "--type-list"):
        for path in parsed.operands or ["."]:
            scope.check_name(path)
        return
    patterns, paths = patterns_and_paths(parsed)
    searches_here = not paths and not scope.has_input
    if not _check_paths(scope, ["."] if searches_here else paths):
        return
    if shutil.which("rg", path=scope.variables.get("PATH")):
        if secret := _first_secret(scope, [*_RG_TRIAL, *Options(_RG_CHOOSES).select(parsed)], patterns, paths):
            raise _refusal(secret, "-g '!NAME'")
        return
    # Claude Code brings an rg of its own, which cannot be tried. Then any line of any file may match.
    scope.check_is_installed("grep")
    if secret := _first_secret(scope, _GREP_TRIAL, [""], paths):
        raise _refusal(secret, "`grep -r` in place of `rg`")


def patterns_and_paths(parsed: Parsed) -> tuple[list[str], list[str]]:
    if patterns := parsed.values("-e", "--regexp"):
        return patterns, parsed.operands
    if not parsed.operands:
        raise ToolError("The search has no pattern.")
    check_is_literal(parsed.operands[0])
    return parsed.operands[:1], parsed.operands[1:]


def is_harmless(path: Path, top: Path) -> bool:
    """Whether a file that is named like a credential plainly holds none.

    A search of a whole checkout meets Git's own files, and the public certificates of any Python environment.
    """
    try:
        with open_regular(path) as file:
            content = file.read(limits.TOOL_FILE_BYTES)
    except (OSError, ToolError):
        return False
    if ".git" in Path(os.path.relpath(path, top)).parts:
        return not holds_git_credential(content)
    return path.suffix == ".pem" and b"BEGIN CERTIFICATE" in content and b"PRIVATE KEY" not in content


def holds_git_credential(content: bytes) -> bool:
    return bool(_CREDENTIAL_IN_GIT_FILE.search(content))


def _check_paths(scope: Scope, paths: list[str]) -> bool:
    """Check that each may be read. Returns True if one is a folder, whose files the search would open too."""
    real_paths = [scope.check_content(path) for path in paths]
    return any(path.is_dir() for path in real_paths)


def _first_secret(scope: Scope, trial: list[str], patterns: list[str], paths: list[str]) -> str | None:
    """The first file that the search would show and that may not be read."""
    tried = scope.run(*trial, *(argument for pattern in patterns for argument in ("-e", pattern)), "--", *paths)
    # A file that is missing or unreadable gives exit code 2, but no message.
    if tried.returncode < 0 or (tried.returncode > 1 and tried.stderr):
        raise failure_of(tried)
    repository = scope.repository
    allows_folder = cache(repository.allows)
    for name in filter(None, tried.stdout.split("\0")):
        path = scope.absolute(name)
        # Resolving each of many thousand paths would take seconds.
        if allows_folder(os.path.dirname(path)) and not repository.denies(path) and not os.path.islink(path):
            continue
        if not _may_be_shown(scope, path):
            return name
    return None


def _may_be_shown(scope: Scope, path: str) -> bool:
    try:
        return scope.repository.allows(path) or is_harmless(scope.check_name(path), scope.repository.top)
    except ToolError:
        return False


def _refusal(name: str, remedy: str) -> ToolError:
    return ToolError(
        f"It could show {one_line(name, 200)}, which is a credential or is not part of the repository. "
        f"Leave that out with {remedy}, or search a narrower folder."
    )
