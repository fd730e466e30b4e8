"""Seeing a turn through from a plain terminal: its entries, Ctrl-C, and approvals answered inline."""

import contextvars
import os
import queue
import select
import signal
import sys
import termios
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from supervisor_clients.display.narration import Narrator, how_to_answer
from supervisor_clients.display.output import say
from supervisor_proto.runtime.client import Client, Turn
from supervisor_proto.runtime.errors import Fenced, SupervisorError, WrongStatus
from supervisor_proto.v1.records_pb2 import APPROVAL_STATUS_PENDING, LogEntry

_BACKLOG = 1000


class Foreground:
    """Entries are read in a thread, so that an open question gives way when it is answered elsewhere."""

    def __init__(self, client: Client, turn: Turn, narrator: Narrator, *, can_ask: bool) -> None:
        self._client, self._turn, self._narrator, self._can_ask = client, turn, narrator, can_ask
        self._arrived: queue.Queue[LogEntry | Exception | None] = queue.Queue(_BACKLOG)
        self._wake_read, self._wake_write = os.pipe()
        self._questions: list[LogEntry] = []
        self._interrupts = 0

    def entries(self) -> Iterator[LogEntry]:
        """Narrate and yield each entry. A first Ctrl-C interrupts the turn; a second stops waiting for it."""
        threading.Thread(target=contextvars.copy_context().run, args=[self._read], daemon=True).start()
        with self._catching_ctrl_c():
            while True:
                watched = [self._wake_read, *([sys.stdin.fileno()] if self._questions else [])]
                if self._wake_read not in select.select(watched, [], [])[0]:
                    self._take_answer()
                    continue
                os.read(self._wake_read, 1)
                if (item := self._arrived.get()) is None:
                    return
                if isinstance(item, Exception):
                    raise item
                self._show(item)
                yield item

    def _read(self) -> None:
        try:
            for entry in self._turn:
                self._hand_over(entry)
        except Exception as error:
            self._hand_over(error)
        self._hand_over(None)

    def _hand_over(self, item: LogEntry | Exception | None) -> None:
        self._arrived.put(item)
        os.write(self._wake_write, b".")

    def _show(self, entry: LogEntry) -> None:
        approval = entry.approval
        if approval.status == APPROVAL_STATUS_PENDING and self._can_ask:
            self._questions.append(entry)
            if len(self._questions) == 1:
                self._ask()
            return
        was_asking = bool(self._questions) and self._questions[0].approval.approval_id == approval.approval_id
        self._questions = [each for each in self._questions if each.approval.approval_id != approval.approval_id]
        if was_asking:
            say(err=True)
        self._narrator.tell(entry)
        if approval.status == APPROVAL_STATUS_PENDING:
            self._narrator.line(how_to_answer(approval))
        if was_asking and self._questions:
            self._ask()

    def _ask(self) -> None:
        self._narrator.tell(self._questions[0])
        # What was typed before the question appeared is no answer to it.
        termios.tcflush(sys.stdin, termios.TCIFLUSH)
        say("Allow once? [y/N] ", err=True, nl=False, bold=True)

    def _take_answer(self) -> None:
        line = os.read(sys.stdin.fileno(), 4096)
        if not line.endswith(b"\n"):  # Ctrl-D
            say(err=True)
        typed = line.strip().lower()
        try:
            self._client.answer_approval(self._questions.pop(0).approval.approval_id, allow=typed in (b"y", b"yes"))
        except (WrongStatus, Fenced) as too_late:
            self._narrator.line(str(too_late), fg="yellow")
        if self._questions:
            self._ask()

    @contextmanager
    def _catching_ctrl_c(self) -> Iterator[None]:
        def on_ctrl_c(*_: object) -> None:
            self._interrupts += 1
            if self._interrupts > 1:
                raise KeyboardInterrupt
            threading.Thread(target=self._interrupt, daemon=True).start()

        previous = signal.signal(signal.SIGINT, on_ctrl_c)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, previous)
            self._turn.cancel()

    def _interrupt(self) -> None:
        # Any other failure is met by the reader too, which reports it.
        with suppress(SupervisorError):
            self._turn.stop()
