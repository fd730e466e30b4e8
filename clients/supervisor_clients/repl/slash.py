"""Slash commands: the CLI's own, and the few that only make sense in a REPL."""

import re
import shlex
from collections.abc import Iterator
from typing import cast

import click
from click.shell_completion import CompletionItem, ShellComplete

from supervisor_clients.display.output import complain, say
from supervisor_clients.repl.conversation import Conversation
from supervisor_clients.settings.options import TEXT, SuggestingGroup
from supervisor_clients.settings.suggestions import suggest
from supervisor_clients.settings.toml_file import nearest
from supervisor_proto.runtime.client import Client
from supervisor_proto.runtime.terminal.command_line import run
from supervisor_proto.runtime.turn import COMPACT, check_compactable

_PROGRAM = "agent-supervisor"
# Each would take over the terminal or the process.
_LEFT_OUT = {"repl", "tui", "gateway", "hook", "serve", "view", "completion"}
# Given no name, these are about the current session. Deleting one always takes its name.
_ABOUT_THIS_SESSION = [["session", verb] for verb in ("show", "log", "export", "interrupt")]
_KEYS = [
    ("Enter", "Send. During a turn, queue the message."),
    ("Alt-Enter", "A new line. So is \\ then Enter."),
    ("Tab", "Complete a command, a session or a path."),
    ("Up, Ctrl-R", "Recall or search what you typed before."),
    ("Ctrl-C", "Interrupt the turn, or clear the line."),
    ("Ctrl-D", "Leave. Background children run on."),
]


def is_command(text: str) -> bool:
    """`/etc/hosts is wrong` is a message, and so is anything after a space."""
    return bool(re.match(r"/[\w-]*(\s|$)", text))


class _OwnCommands(SuggestingGroup):
    def suggest(self, context: click.Context, parameter: click.Parameter, typed: str) -> list[CompletionItem]:
        return suggest(context, parameter, typed)


class SlashCommands:
    def __init__(self, client: Client, conversation: Conversation) -> None:
        self._client, self._conversation = client, conversation
        # The program that the REPL was started from.
        self._cli = cast(click.Group, click.get_current_context().find_root().command)
        self._context = click.Context(self._cli)
        self._state = ["--state", str(client.paths.database)]
        new, resume = (click.Argument(["session"], type=TEXT, required=required) for required in (False, True))
        self._own = _OwnCommands(
            params=[click.Option(["--state"], callback=lambda ctx, _, path: ctx.meta.update(state=path))],
            commands=[
                click.Command("new", callback=self._new, params=[new], help="Start a new session."),
                click.Command("resume", callback=self._resume, params=[resume], help="Go on with another session."),
                click.Command("compact", callback=self._compact, help="Summarise the conversation, to make room."),
                click.Command("help", callback=self._help, help="List the commands and keys."),
                click.Command("quit", callback=self._quit, help="Leave."),
                click.Command("exit", callback=self._quit, hidden=True),
            ],
        )
        self.wants_to_leave = False

    def run(self, line: str) -> None:
        try:
            name, *args = shlex.split(line.removeprefix("/")) or ["help"]
        except ValueError as error:
            return complain(f"{error}. Quote the arguments as you would in a shell.")
        if name in self._own.commands:
            run(self._own.commands[name], f"/{name}", args)
        elif name in self._names():
            run(self._cli, _PROGRAM, [*self._state, *self._with_session([name, *args])])
        elif name in _LEFT_OUT:
            complain(f"/{name} needs a terminal of its own. Run `{_PROGRAM} {name}` in a shell.")
        else:
            complain(f"There is no /{name}. {nearest(name, self._names())}\nTo send it as text, start with a space.")
        return None

    def described(self, start: str = "") -> Iterator[tuple[str, str]]:
        for name in self._names():
            command = name.startswith(start) and (
                self._own.commands.get(name) or self._cli.get_command(self._context, name)
            )
            if command and not command.hidden:
                yield f"/{name}", command.get_short_help_str(80)

    def completions(self, words: list[str], typed: str) -> list[CompletionItem]:
        """What a shell would offer after these words."""
        group = self._own if words[0] in self._own.commands else self._cli
        if words[0] not in self._names():
            return []
        return ShellComplete(group, {}, _PROGRAM, "").get_completions([*self._state, *words], typed)

    def _names(self) -> list[str]:
        return [
            *self._own.commands,
            *(name for name in self._cli.list_commands(self._context) if name not in _LEFT_OUT),
        ]

    def _with_session(self, words: list[str]) -> list[str]:
        """The session goes ahead of what was typed, so a typed --session wins."""
        session, command, depth = self._conversation.session.name, self._cli.get_command(self._context, words[0]), 1
        while isinstance(command, click.Group) and depth < len(words):
            command, depth = command.get_command(self._context, words[depth]), depth + 1
        path, rest = words[:depth], words[depth:]
        if command and any("--session" in parameter.opts for parameter in command.params):
            return [*path, "--session", session, *rest]
        if path in _ABOUT_THIS_SESSION and all(each.startswith("-") for each in rest):
            return [*words, session]
        return words

    def _new(self, session: str | None) -> None:
        if session and session in (each.name for each in self._client.list_sessions(all=True)):
            raise click.ClickException(f"There is already a session named {session}. Use /resume {session}.")
        self._conversation.open(session)

    def _resume(self, session: str) -> None:
        self._conversation.open(self._client.get_session(session).name)

    def _compact(self) -> None:
        check_compactable(self._conversation.session)
        self._conversation.send(COMPACT, is_on_screen=True)

    def _help(self) -> None:
        page = click.HelpFormatter(max_width=110)
        with page.section("Commands"):
            page.write_dl(list(self.described()))
            page.write_paragraph()
            page.write_text("Each takes --help, and is about this session unless you name another.")
        with page.section("Keys"):
            page.write_dl(_KEYS)
        say(page.getvalue(), nl=False)

    def _quit(self) -> None:
        self.wants_to_leave = True
