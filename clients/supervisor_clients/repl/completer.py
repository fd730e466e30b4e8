"""What Tab offers: commands and their arguments after a slash, and otherwise paths in the session's root."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator

from click.shell_completion import split_arg_string
from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document

from supervisor_clients.repl.slash import SlashCommands, is_command
from supervisor_proto.runtime import limits


class ReplCompleter(Completer):
    def __init__(self, commands: SlashCommands, root: Callable[[], str]) -> None:
        self._commands = commands
        self._in_root = PathCompleter(get_paths=lambda: [root()], expanduser=True)
        self._in_current_folder = PathCompleter(expanduser=True)

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterable[Completion]:
        text = document.text_before_cursor
        typed = re.split(r"\s", text[-limits.TOOL_LINE_CHARS :])[-1]
        if is_command(text) and text == typed:
            for name, about in self._commands.described(typed[1:]):
                yield Completion(name, -len(typed), display_meta=about)
        elif not complete_event.completion_requested:
            return
        elif is_command(text):
            for item in self._commands.completions(split_arg_string(text.removesuffix(typed)[1:]) or [""], typed):
                if item.type == "plain":
                    yield Completion(item.value, -len(typed), display_meta=item.help)
                else:
                    yield from _paths(self._in_current_folder, typed)
        else:
            yield from _paths(self._in_root, typed.lstrip("@`'\"("))


def _paths(completer: PathCompleter, typed: str) -> Iterator[Completion]:
    wants_hidden = typed.rpartition("/")[2].startswith(".")
    offered = (
        Completion(path.text + "/" * path.display_text.endswith("/"), display=path.display)
        for path in completer.get_completions(Document(typed), CompleteEvent())
        if path.display_text.isprintable() and (wants_hidden or not path.display_text.startswith("."))
    )
    return itertools.islice(offered, limits.PATH_COMPLETIONS)
