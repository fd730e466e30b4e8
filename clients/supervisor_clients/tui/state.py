"""What the TUI shows, and the bridge calls that change it. All of it can be read again from the bridge."""

from supervisor_clients.display.output import short
from supervisor_clients.display.shapes import Json
from supervisor_clients.tui.bridge import Bridge
from supervisor_clients.tui.transcript import Transcript
from supervisor_proto.runtime.text import one_line


class TuiState:
    def __init__(self, bridge: Bridge) -> None:
        self._bridge = bridge
        # None until they have been listed.
        self.sessions: list[Json] | None = None
        self.selected = 0
        # Of each session that was opened. A turn goes on while another session is on screen.
        self.transcripts: dict[str, Transcript] = {}
        self._shown = ""
        self.notice = ""

    @property
    def transcript(self) -> Transcript | None:
        """None while the picker is shown."""
        return self.transcripts.get(self._shown)

    @property
    def info(self) -> Json | None:
        """Of the session that is shown or selected."""
        if self.transcript:
            return self.transcript.info
        return self.sessions[self.selected] if self.sessions else None

    def select(self, step: int) -> None:
        self.selected = max(0, min(self.selected + step, len(self.sessions or []) - 1))

    async def show_picker(self) -> None:
        await self.refresh_list()
        self._shown = ""

    async def create(self) -> None:
        await self.show((await self._bridge.call("session.create"))["session_id"])

    async def show(self, name: str) -> None:
        if name not in self.transcripts or not self.transcripts[name].is_running:
            await self._load(name)
        self._shown = name

    async def submit(self, name: str, text: str) -> None:
        await self._bridge.call("prompt.submit", session_id=name, text=text)

    async def interrupt(self) -> None:
        await self._bridge.call("session.interrupt", session_id=self._shown)

    async def answer(self, approval_id: str, allow: bool) -> None:
        choice = "once" if allow else "deny"
        await self._bridge.call("approval.respond", session_id=self._shown, approval_id=approval_id, choice=choice)

    def take(self, kind: str, name: str, payload: Json) -> None:
        if transcript := self.transcripts.get(name):
            transcript.take(kind, payload)
        if kind == "delegation.complete":
            self.notice = (
                f"child {short(payload['delegation_id'])} ({one_line(payload['goal'], 60)}): {payload['status']}"
            )
        elif kind == "approval.request" and name != self._shown:
            self.notice = f"Session {name} is waiting for an approval."

    async def reload(self, name: str) -> None:
        """After a turn. What was streamed is dropped, since only the kernel knows what joined the conversation."""
        try:
            await self._load(name)
        finally:
            self.transcripts[name].is_running = False
        if not self._shown:
            await self.refresh_list()

    async def refresh_list(self) -> None:
        sessions = (await self._bridge.call("session.list"))["sessions"]
        chosen = self.info and self.info["session_id"]
        self.sessions = sessions
        self.selected = next((number for number, each in enumerate(sessions) if each["session_id"] == chosen), 0)

    async def _load(self, name: str) -> None:
        self.transcripts[name] = Transcript(await self._bridge.call("session.resume", session_id=name))
