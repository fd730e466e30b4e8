"""The REPL's screen: a few live rows at the bottom, with all that is finished printed above them."""

from contextlib import suppress

from prompt_toolkit import Application
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import ThreadedCompleter
from prompt_toolkit.filters import Condition, is_searching
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys
from prompt_toolkit.layout import AnyContainer, CompletionsMenu, FormattedTextControl, HSplit, Layout, Window
from prompt_toolkit.output import create_output
from prompt_toolkit.output.vt100 import Vt100_Output

from supervisor_clients.display.editor import Editor
from supervisor_clients.display.lines import joined
from supervisor_clients.display.narration import describe_always
from supervisor_clients.display.next_steps import on_state_file
from supervisor_clients.repl.completer import ReplCompleter
from supervisor_clients.repl.conversation import Conversation
from supervisor_clients.repl.history import History
from supervisor_clients.repl.screen_queue import ScreenQueue
from supervisor_clients.repl.scrollback import Scrollback
from supervisor_clients.repl.slash import SlashCommands, is_command
from supervisor_clients.repl.toolbar import toolbar
from supervisor_clients.settings.engine_flags import EngineChoice
from supervisor_proto.runtime.client import Client
from supervisor_proto.runtime.errors import SupervisorError
from supervisor_proto.v1.records_pb2 import Approval

_FRAME_S = 1 / 30
_MENU_ROWS = 8


class Repl:
    def __init__(self, client: Client, choice: EngineChoice, session: str | None) -> None:
        self._output = create_output()
        if isinstance(self._output, Vt100_Output):
            # Nothing here needs the cursor's row, and an answer that arrives after more has been printed is wrong.
            self._output.enable_cpr = False
        self._scrollback = Scrollback(self._width)
        self._screen_queue = ScreenQueue(self._scrollback.complain)
        self._conversation = conversation = Conversation(client, choice, self._scrollback, self._screen_queue)
        self._scrollback.line("/help lists the commands and keys.", dim=True)
        conversation.open(session)
        self._commands = SlashCommands(client, conversation)
        buffer = Buffer(
            history=History(client.paths, conversation.session.worker.api_key_env),
            completer=ThreadedCompleter(ReplCompleter(self._commands, lambda: conversation.session.manifest.root)),
            complete_while_typing=Condition(lambda: is_command(buffer.text) and " " not in buffer.text),
        )
        self._editor: Editor = Editor(buffer, self._on_message, conversation.answer)
        self._app: Application[str] = Application(
            self._layout(),
            key_bindings=self._keys(),
            output=self._output,
            erase_when_done=True,
            min_redraw_interval=_FRAME_S,
        )

    def run(self) -> None:
        """The screen runs until a slash command, which then has the terminal to itself as it would in a shell."""
        while not self._commands.wants_to_leave and (line := self._edit()):
            with suppress(KeyboardInterrupt):
                self._scrollback.prompt(line)
                self._print_finished()
                self._commands.run(line)
                self._conversation.refresh()
        self._scrollback.end_line()
        if self._conversation.turn:
            self._scrollback.line("Leaving interrupts the turn.", fg="yellow")
        if not self._conversation.discard_if_unused():
            resume = on_state_file(f"agent-supervisor repl --session {self._conversation.session.name}")
            self._scrollback.line(f"To go on: {resume}", dim=True)
        self._print_finished()

    def _edit(self) -> str:
        """A slash command, or nothing once the person leaves or the terminal closes."""
        self._print_finished()
        try:
            return self._app.run(pre_run=self._start_following)
        except EOFError:
            return ""

    def _start_following(self) -> None:
        async def follow() -> None:
            async for callbacks in self._screen_queue.batches():
                for callback in callbacks:
                    try:
                        callback()
                    except SupervisorError as error:
                        self._scrollback.complain(error)
                self._update()

        self._app.create_background_task(follow())

    def _update(self) -> None:
        question = next(iter(self._conversation.questions.values()), Approval())
        self._editor.ask(question.approval_id, self._conversation.allow_always if describe_always(question) else None)
        while self._conversation.unsent:
            self._editor.hand_back(self._conversation.unsent.pop())
        self._print_finished()
        self._app.invalidate()

    def _print_finished(self) -> None:
        """Not by `run_in_terminal`, which would echo any key pressed meanwhile."""
        if lines := self._scrollback.take_finished():
            self._app.renderer.erase()
            self._app.print_text(joined([*lines, []]))

    def _width(self) -> int:
        return self._output.get_size().columns

    def _layout(self) -> Layout:
        def arriving() -> StyleAndTextTuples:
            rows = max(self._output.get_size().rows - 8, 1)
            return joined([*self._scrollback.arriving()[-rows:], []])

        def facts() -> StyleAndTextTuples:
            return joined(toolbar(self._conversation, self._width()))

        rows: list[AnyContainer] = [
            Window(FormattedTextControl(arriving), dont_extend_height=True),
            self._editor.window,
            self._editor.search_bar,
            CompletionsMenu(max_height=_MENU_ROWS, scroll_offset=1),
            Window(char="─", height=1, style="dim"),
            Window(FormattedTextControl(facts), dont_extend_height=True),
        ]
        return Layout(HSplit(rows), focused_element=self._editor.window)

    def _keys(self) -> KeyBindings:
        keys = KeyBindings()
        keys.add("c-c", filter=~is_searching)(self._on_ctrl_c)
        keys.add(Keys.SIGINT)(self._on_ctrl_c)
        keys.add("c-d", filter=Condition(lambda: not self._editor.buffer.text))(lambda event: event.app.exit(result=""))
        keys.add("c-z")(lambda event: event.app.suspend_to_background())
        return keys

    def _on_ctrl_c(self, _: KeyPressEvent) -> None:
        if self._conversation.turn:
            self._conversation.interrupt()
        elif self._editor.buffer.text:
            self._editor.buffer.reset()
        else:
            self._scrollback.line("No turn is running. Ctrl-D leaves.", dim=True)
        self._update()

    def _on_message(self, text: str) -> bool:
        if is_command(text):
            self._app.exit(result=text)
            return True
        try:
            self._conversation.send(text)
        except SupervisorError as error:
            self._scrollback.complain(error)
            return False
        finally:
            self._print_finished()
        return True
