"""A real pseudo-terminal, with an emulator that says what a person would see on it."""

import time

import pexpect
import pyte

from tests.support.world import BIN, PATIENCE_S

ENTER, TAB, ESCAPE, CTRL_C, CTRL_D = "\r", "\t", "\x1b", "\x03", "\x04"
UP, DOWN, PAGE_UP, PAGE_DOWN, F2 = "\x1b[A", "\x1b[B", "\x1b[5~", "\x1b[6~", "\x1bOQ"
# It would set the window's title, and hide the text that follows.
HOSTILE = "\x1b]0;retitled\x07\x1b[8m"


class Terminal:
    def __init__(self, world, *args, program="agent-supervisor", rows=40, columns=100):
        self.screen = pyte.Screen(columns, rows)
        self.raw = b""
        self._stream = pyte.ByteStream(self.screen)
        self.child = pexpect.spawn(
            str(BIN / program),
            [str(arg) for arg in args],
            cwd=world.root,
            env=world.env | {"TERM": "xterm-256color"},
            dimensions=(rows, columns),
        )
        # Programs ask the terminal where its cursor is.
        self.screen.write_process_input = self.child.send
        world.cleanup.callback(self.child.close, force=True)

    @property
    def text(self):
        # Not `screen.display`, which fails on a wide character that was half overwritten.
        rows = (self.screen.buffer[y] for y in range(self.screen.lines))
        return "\n".join("".join(row[x].data for x in range(self.screen.columns)).rstrip() for row in rows)

    def type(self, keys):
        self.child.send(keys)

    def resize(self, rows, columns):
        self.screen.resize(rows, columns)
        self.child.setwinsize(rows, columns)

    def wait_for(self, wanted):
        """Until the screen shows this text, or this function of the screen's text is true."""
        deadline = time.monotonic() + PATIENCE_S
        while not (wanted(self.text) if callable(wanted) else wanted in self.text):
            assert self._read() and time.monotonic() < deadline, f"never saw {wanted!r} on:\n{self.text}"
        return self.text

    def assert_unharmed(self):
        """`HOSTILE` was shown, and not obeyed."""
        assert b"retitled" in self.raw
        assert b"\x1b]" not in self.raw and b"\x1b[8m" not in self.raw

    def exit_code(self):
        deadline = time.monotonic() + PATIENCE_S
        while self._read():
            assert time.monotonic() < deadline, f"still running:\n{self.text}"
        self.child.wait()
        return self.child.exitstatus if self.child.signalstatus is None else 128 + self.child.signalstatus

    def _read(self):
        try:
            data = self.child.read_nonblocking(65536, timeout=0.2)
        except pexpect.TIMEOUT:
            return True
        except pexpect.EOF:
            return False
        self.raw += data
        self._stream.feed(data)
        return True
