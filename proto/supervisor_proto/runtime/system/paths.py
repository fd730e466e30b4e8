"""Where a state file and its companions are."""

import os
import re
import stat
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from supervisor_proto.runtime.errors import BadStateFile, InvalidArgument
from supervisor_proto.runtime.text import one_line

_DEFAULT_ROOT = "~/.agent-supervisor"
# macOS allows 103 bytes and Linux 107.
_SOCKET_PATH_BYTES = 103
# Leaves room in a file name for what is put around it.
_FLEET_NAME_BYTES = 200


@dataclass(frozen=True)
class StatePaths:
    database: Path

    @classmethod
    def locate(cls, given: str | os.PathLike[str] | None = None) -> "StatePaths":
        fleet_root = os.environ.get("AGENT_SWITCHBOARD_ROOT")
        chosen = (
            given or os.environ.get("AGENT_SUPERVISOR_STATE") or os.path.join(fleet_root or _DEFAULT_ROOT, "state.db")
        )
        return cls(Path(os.path.realpath(os.path.expanduser(chosen))))

    @property
    def is_default(self) -> bool:
        """Whether a command finds it with no flag and no variable."""
        return self == self.locate(f"{_DEFAULT_ROOT}/state.db")

    @property
    def folder(self) -> Path:
        return self.database.with_name(self.database.name + ".d")

    @property
    def log(self) -> Path:
        return self.folder / "log"

    @property
    def spool(self) -> Path:
        return self.folder / "spool"

    @property
    def backups(self) -> Path:
        return self.folder / "backups"

    @property
    def record_mark(self) -> Path:
        """There once the state file has held a record, so that an emptied one can be told from a new one."""
        return self.folder / "has-record"

    @property
    def worktrees(self) -> Path:
        return self.database.with_name("worktrees")

    def lock(self, name: str) -> Path:
        """Held by the server of this name for as long as it runs."""
        return self.folder / f"{name}.lock"

    def exit_record(self, run_id: str) -> Path:
        return self.spool / f"{run_id}.json"

    def task_folder(self, task: str) -> Path:
        """Beside the state file. It holds a task's advice, logs and reap confirmations."""
        check_fleet_name(task, "task")
        folder = self.database.parent / task
        if folder in self.private or task.startswith("agents.jsonl"):
            raise InvalidArgument(f"{task!r} cannot name a task: it is a file of the supervisor's.", field="task")
        return folder

    @property
    def private(self) -> list[Path]:
        return [self.folder, *(Path(f"{self.database}{suffix}") for suffix in ("", "-wal", "-shm", "-journal"))]

    def create_folder(self) -> None:
        if self.database.is_dir():
            raise BadStateFile(f"{self.database} is a folder. Name a file, such as {self.database / 'state.db'}.")
        try:
            if not self.folder.exists():
                _refuse_if_not_ours(self.database)
            self.database.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.folder.mkdir(mode=0o700, exist_ok=True)
            # The folder's mode is all that keeps other users from the sockets.
            self.folder.chmod(0o700)
        except OSError as error:
            raise BadStateFile(f"Cannot use {error.filename}: {error.strerror}. Choose another --state.") from None

    def socket(self, name: str) -> Path:
        """A path to the named socket that is short enough to bind, however deep the folder is."""
        path = self.folder / f"{name}.sock"
        return path if len(os.fsencode(path)) <= _SOCKET_PATH_BYTES else _short_alias(self.folder) / path.name

    def address(self, name: str) -> str:
        # gRPC reads a target as a URI, so "#", "?" and "%" need quoting.
        return "unix://" + quote(os.fsencode(self.socket(name)))


def check_fleet_name(name: str, noun: str) -> None:
    """A task's or lane's name becomes part of a path."""
    if not re.fullmatch(r"[\w.-]+", name) or not name.strip(".") or len(name.encode()) > _FLEET_NAME_BYTES:
        raise InvalidArgument(
            f"{one_line(name)!r} cannot name a {noun}. Use letters, digits, '-', '_' and '.', "
            f"in up to {_FLEET_NAME_BYTES} bytes.",
            field=noun,
        )


def not_ours(database: Path, *, is_database: bool) -> BadStateFile:
    what = "another program's database" if is_database else "not a database"
    return BadStateFile(f"{database} is {what}, and was left as it is. Choose another --state.")


def _refuse_if_not_ours(database: Path) -> None:
    """As far as SQLite's header tells, so that nothing is left beside a file that was named by mistake.

    Not for a file that is being served: closing it would drop the locks that this process has on it.
    """
    if not database.exists():
        return
    if not database.is_file():
        raise not_ours(database, is_database=False)
    with database.open("rb") as file:
        header = file.read(100)
    is_database = header.startswith(b"SQLite format 3\0")
    has_schema, has_owner = any(header[40:44]), any(header[68:72])
    if header and (not is_database or (has_schema and not has_owner)):
        raise not_ours(database, is_database=is_database)


def _short_alias(folder: Path) -> Path:
    aliases = Path(f"/tmp/agent-supervisor-{os.getuid()}")
    aliases.mkdir(mode=0o700, exist_ok=True)
    found = aliases.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise BadStateFile(f"{aliases} is not a private folder of yours. Remove it, or choose a shorter --state.")
    # Imported here, since every command would pay for it.
    import hashlib

    alias = aliases / hashlib.sha256(os.fsencode(folder)).hexdigest()[:24]
    with suppress(FileExistsError):
        alias.symlink_to(folder)
    return alias


def user_folder(variables: Mapping[str, str] = os.environ) -> Path:
    return config_home(variables) / "agent-supervisor"


def notify_folder(variables: Mapping[str, str] = os.environ) -> Path:
    """It holds the URLs that messages go to, which are secrets."""
    return user_folder(variables) / "notify"


def config_home(variables: Mapping[str, str]) -> Path:
    chosen = variables.get("XDG_CONFIG_HOME", "")
    return Path(chosen) if os.path.isabs(chosen) else Path(variables.get("HOME") or Path.home()) / ".config"
