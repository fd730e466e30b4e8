"""The facts about a command line from which the kernel decides whether it may run unasked.

The line is cut into its simple commands, and each is judged in the folder where it would run, against the files as they
are now. What is not understood is refused: the list of syntax, of programs and of their options is closed.
"""

import os
import re
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from supervisor_agents.files.allowed import AllowedPaths, ToolError
from supervisor_agents.launch.launcher import Launcher
from supervisor_agents.shell.globs import arguments_of, check_is_literal
from supervisor_agents.shell.pipelines import Command, Pipeline, pipelines_of
from supervisor_agents.shell.readers import check_only_reads
from supervisor_agents.shell.scope import Scope
from supervisor_agents.shell.words import Word
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.text import clip, storable
from supervisor_proto.v1.tool_host_pb2 import CommandFacts, CommandPart, CommandQuestion

# Each folder that the shell may be in. None stands for one that cannot be known.
_Folders = set[str | None]

# What follows a comment, a here-document or a backslash would become part of it.
_SWALLOWS_WHAT_FOLLOWS = re.compile(r"#|<<|\\\Z")
_MAY_CHANGE_FOLDER = re.compile(r"\b(cd|pushd|popd)\b")


def analyse(question: CommandQuestion, repository: AllowedPaths, launcher: Launcher) -> CommandFacts:
    directory = os.path.join(repository.root, question.directory)
    scope = Scope(repository, launcher, time.monotonic() + limits.JUDGE_COMMAND_SECONDS, directory)
    try:
        if len(question.command) > limits.JUDGE_COMMAND_CHARS:
            raise ToolError(f"It is longer than {limits.JUDGE_COMMAND_CHARS:,} characters.")
        pipelines, placeholders = _parse(question.command, question.known)
        walk = _LineWalker(scope, placeholders)
        walk.through(pipelines, {directory})
    except ToolError as objection:
        return CommandFacts(objection=_message_of(objection))
    return CommandFacts(parts=walk.parts)


def _parse(line: str, known: Sequence[str]) -> tuple[list[Pipeline], dict[str, str]]:
    """The line's pipelines, and the known command that a placeholder in them stands for, if any.

    A known command, such as a job's check, is allowed exactly as written, and may hold syntax that we cannot parse. So
    it is replaced by a made-up word. That counts only if the word then turns out to be a whole command everywhere.
    """
    for command in known:
        if not command or command not in line or _SWALLOWS_WHAT_FOLLOWS.search(command):
            continue
        placeholder = f"known{uuid.uuid4().hex}"
        with suppress(ToolError):
            pipelines = pipelines_of(line.replace(command, placeholder))
            if _times_run(pipelines, Command([Word(placeholder, placeholder)])) == line.count(command):
                return pipelines, {placeholder: command}
    return pipelines_of(line), {}


def _times_run(pipelines: list[Pipeline], command: Command) -> int:
    """How many pipelines start with this command."""
    return sum(
        _times_run(each.subshell, command) if each.subshell else each.commands[0] == command for each in pipelines
    )


class _LineWalker:
    """Follows the line as the shell would, to know the folder in which each of its commands runs."""

    def __init__(self, scope: Scope, placeholders: dict[str, str]) -> None:
        self._scope, self._placeholders = scope, placeholders
        self.parts: list[CommandPart] = []

    def through(self, pipelines: list[Pipeline], start: _Folders) -> None:
        # Where the shell may be if the last pipeline has succeeded, and if it has failed.
        succeeded, failed = start, start
        for pipeline in pipelines:
            if pipeline.joiner == "&&":
                succeeded, also_failed = self._pipeline(pipeline, succeeded)
                failed = failed | also_failed
            elif pipeline.joiner == "||":
                # Even after a `cd` that will work, what follows `||` is judged.
                also_succeeded, failed = self._pipeline(pipeline, failed or succeeded)
                succeeded = succeeded | also_succeeded
            else:
                succeeded, failed = self._pipeline(pipeline, succeeded | failed)

    def _pipeline(self, pipeline: Pipeline, folders: _Folders) -> tuple[_Folders, _Folders]:
        """Where the shell may be afterwards, if it succeeds and if it fails."""
        scope = replace(self._scope, directory=next(iter(folders)) if len(folders) == 1 else None)
        if pipeline.subshell:
            self.through(pipeline.subshell, folders)
        elif len(pipeline.commands) == 1 and (target := _cd_target(scope, pipeline.commands[0])):
            self.parts.append(CommandPart(words=[word.text for word in pipeline.commands[0].words], only_reads=True))
            return {target}, set()
        for position, command in enumerate(pipeline.commands):
            has_input = bool(position or pipeline.subshell or command.input)
            part = self._analyse_command(replace(scope, has_input=has_input), command)
            self.parts.append(part)
            if not part.only_reads and _MAY_CHANGE_FOLDER.search(part.known or part.words[0]):
                scope, folders = replace(scope, directory=None), {None}
        return folders, folders

    def _analyse_command(self, scope: Scope, command: Command) -> CommandPart:
        program, *words = command.words
        if known := self._placeholders.get(program.text):
            return CommandPart(known=known)
        # No allow rule covers these two, so they are objections to the whole line.
        if command.input:
            _check_input(scope, command.input)
        if program.text != "echo" and any(word.has_exit_status for word in command.words):
            raise ToolError("Only `echo` may be given an exit status.")
        part = CommandPart(words=[word.text for word in command.words])
        try:
            if program.text == "cd":
                raise ToolError("`cd` may only be given, by itself, one folder of the repository that is not a link.")
            check_only_reads(scope, program.text, arguments_of(scope, words))
            part.only_reads = True
        except (ToolError, OSError) as objection:
            part.objection = _message_of(objection)
        return part


def _cd_target(scope: Scope, command: Command) -> str | None:
    """The folder that this command is sure to enter, if it is a `cd` that stays in the repository."""
    program, *words = command.words
    if program.text != "cd" or command.input or any(word.has_exit_status for word in words):
        return None
    try:
        arguments = arguments_of(scope, words)
        if len(arguments) != 1 or arguments[0][:1] in ("", "-", "+"):
            return None
        real = str(scope.check_content(arguments[0]))
        # The shell takes `..` to undo the last name, where other programs go up from the real folder.
        is_plain = real == os.path.normpath(scope.absolute(arguments[0]))
        is_sure = os.path.isdir(scope.absolute(arguments[0])) and os.access(real, os.X_OK)
        return real if is_plain and is_sure and not _is_on_cdpath(scope, arguments[0]) else None
    except (ToolError, OSError):
        return None


def _is_on_cdpath(scope: Scope, name: str) -> bool:
    if name.partition("/")[0] in ("", ".", ".."):
        return False
    others = [folder for folder in scope.variables.get("CDPATH", "").split(os.pathsep) if folder not in ("", ".")]
    return any(os.path.isdir(scope.absolute(os.path.join(folder, name))) for folder in others)


def _check_input(scope: Scope, word: Word) -> None:
    try:
        paths = arguments_of(scope, [word])
        check_is_literal(paths[0])
        if len(paths) == 1 and not word.has_exit_status and scope.check_content(paths[0]).is_file():
            return
    except OSError:
        pass
    raise ToolError("After `<` there must be one file of the repository.")


def _message_of(objection: Exception) -> str:
    return clip(storable(str(objection)), limits.ERROR_MESSAGE_BYTES)
