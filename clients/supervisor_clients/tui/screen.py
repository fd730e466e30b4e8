"""The TUI's layout and keys."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from prompt_toolkit import Application
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.filters import Condition
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys
from prompt_toolkit.layout import ConditionalContainer, FormattedTextControl, HSplit, Layout, Window
from prompt_toolkit.widgets import Frame

from supervisor_clients.display.editor import Editor
from supervisor_clients.display.lines import Line, flowed, joined, wrapped
from supervisor_clients.display.narration import describe_usage
from supervisor_clients.display.shapes import Json
from supervisor_clients.tui.bridge import Bridge, Refused, started_bridge
from supervisor_clients.tui.jobs import JobsView
from supervisor_clients.tui.pager import Block, Pager
from supervisor_clients.tui.picker import Picker
from supervisor_clients.tui.state import TuiState
from supervisor_proto.runtime.errors import ServiceLost
from supervisor_proto.runtime.text import one_line
from supervisor_proto.v1.common_pb2 import Usage

_FRAME_S = 1 / 30
# How long Esc waits to see whether it is the start of another key.
_ESCAPE_S = 0.1
_JOBS_REFRESH_S = 2


class _Handover(NamedTuple):
    """From a screen whose bridge has died to the one that follows it."""

    why: str
    # Empty for the list.
    session: str
    had_a_turn: bool
    draft: str


async def run_tui(argv: list[str], settings_fd: int) -> None:
    handover = None
    with suppress(EOFError):  # The terminal has closed.
        while True:
            async with started_bridge(argv, settings_fd) as bridge:
                if not (handover := await Screen(bridge).run(handover)):
                    return


class Screen:
    def __init__(self, bridge: Bridge) -> None:
        self._bridge, self._state = bridge, TuiState(bridge)
        self._conversation = Pager(self._conversation_blocks, follows=True)
        self._question = Pager(self._question_blocks, follows=False)
        self._asked = ""
        self._picker = Window(Picker(self._state))
        self._jobs = JobsView(bridge)
        self._jobs_window = Window(self._jobs)
        self._in_jobs = Condition(lambda: self._jobs.is_shown)
        self._editor = Editor(Buffer(), self._on_message, lambda *answer: self._do(self._state.answer, *answer))
        self._in_session = Condition(lambda: bool(self._state.transcript))
        self._app: Application[_Handover | None] = Application(
            self._layout(), key_bindings=self._keys(), full_screen=True, min_redraw_interval=_FRAME_S
        )
        self._app.timeoutlen = self._app.ttimeoutlen = _ESCAPE_S
        self._is_opening = False

    async def run(self, handover: _Handover | None) -> _Handover | None:
        """None once the person leaves."""

        def start() -> None:
            self._app.create_background_task(self._listen())
            self._app.create_background_task(self._keep_jobs_current())
            if handover:
                self._editor.hand_back(handover.draft)
                self._open(self._take_over, handover)
            else:
                self._do(self._state.show_picker)

        return await self._app.run_async(pre_run=start)

    async def _take_over(self, handover: _Handover) -> None:
        self._state.notice = f"{handover.why} That interrupts any turn. A new bridge has been started."
        try:
            if handover.had_a_turn:
                # The kernel is ending it already. This waits for that, so that it is not shown as running.
                await self._bridge.call("session.interrupt", session_id=handover.session)
            if handover.session:
                await self._state.show(handover.session)
        except Refused:
            self._do(self._state.show_picker)
            raise
        await self._state.refresh_list()

    async def _listen(self) -> None:
        why, transcript = await self._bridge.listen(self._on_event), self._state.transcript
        if self._app.is_done:
            return
        # One that died before it had shown anything would only do so again.
        if self._state.sessions is None:
            self._app.exit(exception=ServiceLost(f"{why}\nSessions are kept. Run `agent-supervisor tui` to go on."))
            return
        self._editor.ask("")
        session, had_a_turn = (transcript.info["session_id"], transcript.is_running) if transcript else ("", False)
        self._app.exit(result=_Handover(why, session, had_a_turn, self._editor.buffer.text))

    async def _keep_jobs_current(self) -> None:
        while True:
            await asyncio.sleep(_JOBS_REFRESH_S)
            if self._jobs.is_shown:
                await self._do(self._jobs.refresh)

    def _on_event(self, kind: str, session: str, payload: Json) -> None:
        self._state.take(kind, session, payload)
        if kind == "message.complete":
            self._do(self._state.reload, session)
        self._update()

    def _do(self, action: Callable[..., Awaitable[None]], *args: object) -> asyncio.Task[None]:
        async def do() -> None:
            try:
                await action(*args)
            except Refused as refusal:
                self._state.notice = str(refusal)
            self._update()

        return self._app.create_background_task(do())

    def _update(self) -> None:
        transcript = self._state.transcript
        asked = transcript.question["approval_id"] if transcript and transcript.question else ""
        if asked != self._asked:
            self._asked = asked
            self._question.rewind()
            self._editor.ask(asked)
        listing = self._jobs_window if self._jobs.is_shown else self._picker
        self._app.layout.focus(self._editor.window if transcript else listing)
        self._app.invalidate()

    def _conversation_blocks(self) -> list[Block]:
        return self._state.transcript.blocks() if self._state.transcript else []

    def _question_blocks(self) -> list[Block]:
        return self._state.transcript.question_blocks if self._state.transcript else []

    def _layout(self) -> Layout:
        def text(lines: Callable[[int], list[Line]], style: str = "") -> Window:
            control = FormattedTextControl(lambda: joined(lines(self._app.output.get_size().columns)))
            return Window(control, dont_extend_height=True, style=style)

        def title() -> str:
            question = self._state.transcript and self._state.transcript.question
            return f"Approve {one_line(question['tool'], 30)}" if question else ""

        def notice(width: int) -> list[Line]:
            return wrapped(self._state.notice, width, "ansiyellow", first=" ", rest=" ")

        overlay = Frame(Window(self._question, dont_extend_height=True), title)
        is_asking = Condition(lambda: bool(self._asked))
        session = [
            Window(self._conversation),
            ConditionalContainer(overlay, is_asking),
            ConditionalContainer(Window(char="─", height=1, style="dim"), ~is_asking),
            self._editor.window,
        ]
        rows = [
            ConditionalContainer(self._picker, ~self._in_session & ~self._in_jobs),
            ConditionalContainer(self._jobs_window, self._in_jobs),
            ConditionalContainer(HSplit(session), self._in_session),
            ConditionalContainer(text(notice), Condition(lambda: bool(self._state.notice))),
            text(self._footer, "reverse"),
            text(self._key_help, "dim"),
        ]
        return Layout(HSplit(rows), focused_element=self._picker)

    def _footer(self, width: int) -> list[Line]:
        if self._jobs.is_shown:
            return flowed([("bold", "Jobs"), ("", "`agent-supervisor review` has their diffs, and merges them")], width)
        if not (info := self._state.info):
            return flowed([("bold", "Agent Supervisor")], width)
        transcript, agent = self._state.transcript, " ".join(filter(None, info["agent"].values()))
        doing = "needs approval" if self._asked else "working" if transcript and transcript.is_running else ""
        facts = [agent, info["tier"], describe_usage(Usage(**info["usage"]))]
        return flowed([("bold", info["session_id"]), *(("", fact) for fact in facts), ("bold", doing)], width)

    def _key_help(self, width: int) -> list[Line]:
        if self._jobs.opened:
            keys = ["↑↓ PgUp PgDn scroll", "Esc jobs", "q quit"]
        elif self._jobs.is_shown:
            keys = ["Enter evidence", "↑↓ select", "Esc sessions", "q quit"]
        elif not (transcript := self._state.transcript):
            keys = ["n new", "Enter resume", "↑↓ select", "j jobs", "q quit"]
        elif self._asked:
            keys = ["y allow once", "n deny", "↑↓ scroll", "Esc interrupt"]
        elif transcript.is_running:
            keys = ["Esc interrupt", "↑↓ PgUp PgDn scroll", "F2 sessions"]
        else:
            keys = ["Enter send", "↑↓ scroll", "F2 sessions", "Ctrl-D quit"]
        return flowed([("", key) for key in keys], width)

    def _keys(self) -> KeyBindings:
        keys, in_session, buffer = KeyBindings(), self._in_session, self._editor.buffer
        is_opening = Condition(lambda: self._is_opening)
        in_jobs = self._in_jobs
        keys.add("j", filter=~in_session & ~is_opening)(self._on_jobs)
        keys.add("enter", filter=in_jobs)(partial(self._in_jobs_do, self._jobs.open_selected))
        keys.add("escape", filter=in_jobs)(partial(self._in_jobs_do, self._jobs.go_back))
        keys.add("n", filter=~in_session & ~in_jobs & ~is_opening)(lambda _: self._open(self._state.create))
        keys.add("q", filter=~in_session & ~is_opening)(lambda event: event.app.exit())
        keys.add("enter", filter=~in_session & ~in_jobs)(self._on_resume)
        # What is typed while a session opens is the start of a message.
        keys.add(Keys.Any, filter=~in_session & is_opening)(lambda event: buffer.insert_text(event.data))
        keys.add("f2")(lambda _: self._open(self._state.show_picker))
        keys.add("escape", filter=in_session)(self._on_escape)
        keys.add("c-c")(self._on_ctrl_c)
        keys.add("c-d", filter=~in_session | Condition(lambda: not buffer.text))(lambda event: event.app.exit())
        # A terminal sends its wheel as these keys. In a draft of several lines they move the cursor.
        for key, step in {"up": -1, "down": 1}.items():
            keys.add(key, filter=~in_session | Condition(lambda: "\n" not in buffer.text))(partial(self._on_line, step))
        for key, step in {"pageup": -1, "pagedown": 1}.items():
            keys.add(key, eager=True)(partial(self._on_page, step))
        return keys

    def _open(self, action: Callable[..., Awaitable[None]], *args: object) -> None:
        """One at a time, or a key that is pressed twice would make two sessions."""

        def opened(_: object) -> None:
            self._is_opening = False
            self._conversation.rewind()

        if not self._is_opening:
            self._is_opening, self._state.notice = True, ""
            self._jobs.is_shown, self._jobs.opened = False, ""
            self._do(action, *args).add_done_callback(opened)

    def _on_jobs(self, _: KeyPressEvent) -> None:
        self._jobs.is_shown = True
        self._do(self._jobs.refresh)

    def _in_jobs_do(self, change: Callable[[], None], _: KeyPressEvent) -> None:
        change()
        self._do(self._jobs.refresh)

    def _on_resume(self, _: KeyPressEvent) -> None:
        if info := self._state.info:
            self._open(self._state.show, info["session_id"])

    def _on_message(self, text: str) -> bool:
        async def submit(name: str) -> None:
            try:
                await self._state.submit(name, text)
            except Refused:
                self._editor.hand_back(text)
                self._do(self._state.reload, name)
                raise

        if not (transcript := self._state.transcript) or transcript.is_running:
            self._state.notice = "A turn is running. Wait for it, or interrupt it with Esc."
            return False
        self._state.notice = ""
        transcript.begin_turn(text)
        self._conversation.rewind()
        self._do(submit, transcript.info["session_id"])
        return True

    def _on_escape(self, _: KeyPressEvent) -> None:
        if self._state.transcript and self._state.transcript.is_running:
            self._do(self._state.interrupt)

    def _on_ctrl_c(self, event: KeyPressEvent) -> None:
        if self._state.transcript and self._state.transcript.is_running:
            self._do(self._state.interrupt)
        elif self._state.transcript and self._editor.buffer.text:
            self._editor.buffer.reset()
        else:
            event.app.exit()

    def _on_line(self, step: int, _: KeyPressEvent) -> None:
        if self._state.transcript:
            self._pager().scroll(step)
        elif self._jobs.is_shown:
            self._jobs.move(step)
        else:
            self._state.select(step)

    def _on_page(self, step: int, event: KeyPressEvent) -> None:
        rows = self._pager().height if self._state.transcript else event.app.output.get_size().rows
        self._on_line(step * max(rows - 2, 1), event)

    def _pager(self) -> Pager:
        return self._question if self._asked else self._conversation
