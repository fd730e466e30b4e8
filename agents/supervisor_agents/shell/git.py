"""Whether a Git command only reads.

Git shows files by their history as well as by their path. As with a search, a command that would show content is tried
first, printing only the names of the files that it covers.
"""

import os
import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from supervisor_agents.files.allowed import ToolError, is_credential
from supervisor_agents.shell import git_options
from supervisor_agents.shell.git_setup import GitSetup, read_setup
from supervisor_agents.shell.globs import check_is_literal
from supervisor_agents.shell.options import Parsed
from supervisor_agents.shell.scope import Scope, failure_of
from supervisor_agents.shell.searches import holds_git_credential, is_harmless, patterns_and_paths
from supervisor_proto.runtime.text import one_line

_HARMLESS_FIRST = ("--no-pager", "-P", "--no-optional-locks")
# A format that asks about a signature runs gpg.
_SIGNATURE = re.compile(r"%[-+ ]?G|%\(\*?signature")
_EXCLUSION = (":!", ":^", ":(exclude")


def git(scope: Scope, arguments: Sequence[str]) -> None:
    scope, (verb, *rest) = _after_first_options(scope, list(arguments))
    check_is_literal(verb)
    setup = read_setup(scope)
    if any(map(_SIGNATURE.search, rest)):
        raise ToolError("To show a signature, Git runs another program.")
    if (verb, *rest) in git_options.WHOLE:
        return
    if verb in ("log", "show", "diff"):
        _history(scope, setup, verb, git_options.HISTORY.parse(f"git {verb}", rest))
    elif verb == "grep":
        _grep(scope, setup, git_options.GREP.parse("git grep", rest))
    elif verb in git_options.OF_NAMED_FILES:
        parsed = git_options.OF_NAMED_FILES[verb].parse(f"git {verb}", rest)
        _check_operands(scope, parsed.operands)
        if verb == "blame":
            setup.check_runs_no_converter(parsed)
    elif verb in git_options.OF_NAMES:
        for operand in git_options.OF_NAMES[verb].parse(f"git {verb}", rest).operands:
            scope.check_name(operand)
    elif verb in git_options.OF_REFS:
        parsed = git_options.OF_REFS[verb].parse(f"git {verb}", rest)
        if parsed.operands and not parsed.has(*git_options.LISTING):
            raise ToolError(f"Given a name, `git {verb}` creates it. Add --list to look for one.")
    elif (verb, *rest) == ("remote", "-v"):
        if holds_git_credential(os.fsencode(scope.run("git", "remote", "-v").stdout)):
            raise ToolError("The address of a remote holds a credential.")
    else:
        raise ToolError(f"`git {one_line(verb)}` is not one of the commands that are known only to read.")


def _after_first_options(scope: Scope, arguments: list[str]) -> tuple[Scope, list[str]]:
    while arguments:
        if arguments[0] in _HARMLESS_FIRST:
            arguments = arguments[1:]
        elif arguments[0] == "-C" and len(arguments) > 1:
            check_is_literal(arguments[1])
            scope = replace(scope, directory=str(scope.check_content(arguments[1])))
            arguments = arguments[2:]
        else:
            return scope, arguments
    raise ToolError("`git` is given no command.")


def _history(scope: Scope, setup: GitSetup, verb: str, parsed: Parsed) -> None:
    _check_operands(scope, parsed.operands)
    # As in -L 10,20:path, which covers only that file.
    followed = [value.rpartition(":")[2] for value in parsed.values("-L")]
    if followed:
        _check_names(setup, parsed.values("-L"))
        _check_operands(scope, followed)
    asks_for_patch = bool(git_options.PATCH.select(parsed))
    has_patch_by_default = verb != "log" and not git_options.SUMMARY.select(parsed)
    if not (asks_for_patch or has_patch_by_default or followed):
        return
    setup.check_runs_no_converter(parsed, with_external_diff=verb == "diff")

    revisions, paths = _around_dashes(parsed.operands, parsed.before_dashes)
    if verb == "show":
        # For HEAD:path it would print the file, and not its name. That has been checked already.
        commits = [each for each in revisions if ":" not in each or each.startswith(_EXCLUSION)]
        if revisions and not commits:
            return
        revisions = commits
    if not followed:
        only_names = ["--name-status", "-z", "--no-ext-diff", "--no-textconv", "--no-color", "--format="]
        _check_trial(scope, setup, [verb, *git_options.IN_TRIAL.select(parsed), *only_names, *revisions, *paths])


def _grep(scope: Scope, setup: GitSetup, parsed: Parsed) -> None:
    patterns, operands = patterns_and_paths(parsed)
    _check_operands(scope, operands)
    before_dashes = parsed.before_dashes
    if before_dashes is not None and not parsed.has("-e"):
        # A `--` before the pattern only ends the options.
        before_dashes = before_dashes - 1 if before_dashes else None
    revisions, paths = _around_dashes(operands, before_dashes)
    trial = ["grep", "-l", "-z", "--full-name", "--no-color", *git_options.GREP_CHOOSES.select(parsed)]
    trial += [argument for pattern in patterns for argument in ("-e", pattern)]
    _check_trial(scope, setup, [*trial, *revisions, *paths])


def _around_dashes(operands: list[str], before_dashes: int | None) -> tuple[list[str], list[str]]:
    """Split the operands into revisions and paths. The paths start with the `--`, if there was one."""
    before, after = operands[:before_dashes], [] if before_dashes is None else ["--", *operands[before_dashes:]]
    if any(operand.startswith("-") for operand in before):
        raise ToolError("One of its operands would pass for an option.")
    return before, after


def _check_operands(scope: Scope, operands: Sequence[str]) -> None:
    """Each is a revision, a path, or both, as in HEAD:path. Whichever it is, it must lead to no credential."""
    operands = [operand for operand in operands if not operand.startswith(_EXCLUSION)]
    revisions: list[str] = []
    for operand in operands:
        if ":" in operand and (operand.startswith(":/") or re.search(r"\{[^}]*:", operand)):
            raise ToolError(f"{one_line(operand)} searches for a commit. Name it by its id.")
        for piece in [operand, *operand.split(":")]:
            scope.check_content(piece)
        revisions += filter(None, re.split(r"\.\.\.?", operand.partition(":")[0]))
    if not revisions:
        return
    asked = "".join(f"{revision.lstrip('^').removesuffix('^!')}^{{}}\n" for revision in revisions)
    kinds = scope.run("git", "cat-file", "--batch-check=%(objecttype)", stdin=asked).stdout.splitlines()
    if "blob" in kinds or "tree" in kinds:
        raise ToolError("It names a file or a folder by its object id, which hides what it is. Use COMMIT:PATH.")


def _check_trial(scope: Scope, setup: GitSetup, trial: list[str]) -> None:
    tried = scope.run("git", *trial)
    if tried.returncode not in (0, 1):
        raise failure_of(tried)
    # The message of a tag comes before the names, and ends with a line break.
    _check_names(setup, re.split("[\0\n]", tried.stdout))


def _check_names(setup: GitSetup, names: Iterable[str]) -> None:
    """Each is relative to the top of the worktree, and may follow a revision and a colon."""
    for name in dict.fromkeys(names):
        path = Path(name.replace(":", "/"))
        in_worktree = name.rpartition(":")[2]
        if any(map(is_credential, [path, *path.parents])) and not is_harmless(setup.top / in_worktree, setup.top):
            exclusion = shlex.quote(f":(exclude,top){one_line(in_worktree, 200)}")
            raise ToolError(
                f"It would show {one_line(name, 200)}, which is a credential. Leave that out with `-- {exclusion}`."
            )
