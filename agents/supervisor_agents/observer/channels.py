"""What a bridge script, such as `grok-ask` or `cursor-ask`, keeps about one of its channels."""

import os
import re
from dataclasses import dataclass

from supervisor_agents.files.polling import is_file_name, paths_in, read_small
from supervisor_agents.frames import text_at
from supervisor_agents.harnesses.harness import RunningAgent, Session
from supervisor_agents.vendors import registry
from supervisor_proto.v1.observer_pb2 import ObserverSettings


@dataclass(frozen=True)
class Channel:
    name: str
    settings: ObserverSettings

    def session_id(self) -> str:
        return text_at(self._state(), "sessionId")

    def model(self) -> str:
        return text_at(self._state(), "model")

    def open_session(self) -> Session | None:
        key, running = self.session_id(), RunningAgent(self.settings)
        return (
            next(filter(None, (harness.open(key, running) for harness in registry.harnesses())), None) if key else None
        )

    def logs(self) -> list[str]:
        """Named after the channel, perhaps with a date."""
        own = re.compile(rf"{re.escape(self.name)}([._-]\d{{4}}[\dTZ._:-]*)?\.\w+")
        return [
            path for path in paths_in(os.fsdecode(self.settings.cursor_logs)) if own.fullmatch(os.path.basename(path))
        ]

    def _state(self) -> object:
        folders = self.settings.channel_dirs if is_file_name(self.name) else []
        return next(filter(None, (read_small(f"{os.fsdecode(folder)}/{self.name}.json") for folder in folders)), None)
