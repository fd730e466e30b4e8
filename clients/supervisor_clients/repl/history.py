"""What was typed before, kept beside the state file."""

from collections.abc import Iterable
from contextlib import suppress

from prompt_toolkit.history import FileHistory

from supervisor_proto.runtime import limits
from supervisor_proto.runtime.system.environment import own_environment
from supervisor_proto.runtime.system.paths import StatePaths
from supervisor_proto.runtime.system.secrets import Secrets
from supervisor_proto.runtime.text import storable


class History(FileHistory):
    """A convenience, so a file that cannot be read or written never stops a message."""

    def __init__(self, paths: StatePaths, key_variable: str) -> None:
        super().__init__(paths.folder / "history")
        self._secrets = Secrets(own_environment(), key_variable)

    def load_history_strings(self) -> Iterable[str]:
        with suppress(OSError):
            return super().load_history_strings()
        return []

    def store_string(self, string: str) -> None:
        if len(string) <= limits.HISTORY_ENTRY_CHARS:
            with suppress(OSError):
                super().store_string(self._secrets.redact(storable(string)))
