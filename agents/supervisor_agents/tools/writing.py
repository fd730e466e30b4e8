"""write_file and edit_file. A file holds all of the old content or all of the new, whenever the host dies.

Writing in place could leave half a file. So the content goes to a temporary file beside it, which is synced and then
renamed over the old one. The kernel has journaled the plan by then, with the file's hash before and after. After a
crash `inspect` gives the hash that the file has now, which tells the kernel whether the write happened, with no need
to repeat it.

The plan is worked out again just before the write. If it differs, the file has changed since the plan was approved, and
nothing is written.
"""

import codecs
import hashlib
import os
import stat
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from supervisor_agents.files.allowed import AllowedPaths, ToolError, open_regular
from supervisor_agents.files.diffs import unified_diff
from supervisor_agents.files.opening import opened_folder
from supervisor_agents.tools import disk
from supervisor_agents.tools.arguments import EditFile, WriteFile
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.system.crash_points import crash_point
from supervisor_proto.runtime.system.secrets import REDACTION_MARK
from supervisor_proto.runtime.text import visible
from supervisor_proto.v1.records_pb2 import Effect, WritePlan


@dataclass(frozen=True)
class Change:
    path: Path
    name: str
    before: bytes | None
    after: bytes

    def plan(self) -> WritePlan:
        return WritePlan(path=self.name, sha256_before=_sha256(self.before), sha256_intended=_sha256(self.after))

    def summary(self) -> str:
        # Where CRLF is kept, showing it on every line would only hide a stray CR.
        newline = "\r\n" if self.before and _uses_crlf(self.before) else "\n"

        def readable(content: bytes) -> str:
            return content.decode("utf-8-sig", errors="backslashreplace").replace(newline, "\n")

        diff = unified_diff(self.name, None if self.before is None else readable(self.before), readable(self.after))
        # A byte that is spelled out takes four, and a message that gRPC refused would end every attempt's tools.
        if len(diff) > limits.DIFF_BYTES or len(visible(diff).encode()) > limits.DIFF_BYTES:
            raise ToolError(
                f"The change to {self.name} is too long to show for approval: "
                f"its diff is over {limits.DIFF_BYTES // limits.MIB} MiB. Nothing was written."
            )
        return diff


def prepare(allowed: AllowedPaths, call: WriteFile | EditFile) -> Change:
    if call.path.endswith("/"):
        raise ToolError(f"{call.path} names a folder. Write a file in it, and the folder is made too.")
    path = allowed.resolve(call.path)
    name = disk.name_to_record(allowed, path)
    before = _content(path)
    if before is not None and not os.access(path, os.W_OK):
        raise ToolError(f"{name} is read-only.")
    after = _replaced(before, call) if isinstance(call, WriteFile) else _edited(before, call)
    if len(after) > limits.TOOL_FILE_BYTES:
        raise ToolError(f"{name} would be over the limit of {limits.TOOL_FILE_BYTES // limits.MIB} MiB.")
    if before and after.count(REDACTION_MARK.encode()) > before.count(REDACTION_MARK.encode()):
        raise ToolError(f"That would put a redaction mark in place of a secret in {name}. Edit around that line.")
    return Change(path, name, before, after)


def write(allowed: AllowedPaths, call: WriteFile | EditFile, effect: Effect, umask: int) -> str:
    with disk.locked(allowed.resolve(call.path)):
        change = prepare(allowed, call)
        if change.plan() != effect.write:
            raise ToolError(
                f"{change.name} changed after this write was planned, so nothing was written. Read it again."
            )
        _replace(change, _temporary(change.path, effect.effect_id).name, umask)
    return f"{'Created' if change.before is None else 'Updated'} {change.name} ({len(change.after):,} bytes)."


def inspect(allowed: AllowedPaths, effect_id: str, name: str, destination: str = "") -> str | None:
    """The fingerprint of what is now at `name`, after a write, deletion or move. None if that would prove nothing."""
    path = allowed.resolve_itself(name)
    _temporary(path, effect_id).unlink(missing_ok=True)
    found = disk.fingerprint(path)
    # A move leaves the file in exactly one of its two places. Anything else is someone else's doing.
    if destination and bool(found) == os.path.lexists(allowed.resolve_itself(destination)):
        return None
    return found


def _replaced(before: bytes | None, call: WriteFile) -> bytes:
    if not before:
        return call.content.encode()
    mark = codecs.BOM_UTF8 if before.startswith(codecs.BOM_UTF8) else b""
    return mark + _in_style_of(before, call.content).removeprefix(mark)


def _edited(before: bytes | None, call: EditFile) -> bytes:
    if before is None:
        raise ToolError(f"{call.path} does not exist. Use write_file to create it.")
    # The model reads every line ending as LF, and a file may mix them.
    as_lf = call.old_text.replace("\r\n", "\n").encode()
    spellings = (_in_style_of(before, call.old_text), as_lf, as_lf.replace(b"\n", b"\r\n"))
    old = next((spelling for spelling in spellings if spelling in before), None)
    if old is None:
        raise ToolError(f"old_text was not found in {call.path}. Read the file, and copy the text exactly.")
    if before.find(old) != before.rfind(old):
        raise ToolError(f"old_text occurs more than once in {call.path}. Include more of the text around it.")
    return before.replace(old, _in_style_of(old if b"\n" in old else before, call.new_text))


def _uses_crlf(content: bytes) -> bool:
    return 2 * content.count(b"\r\n") > content.count(b"\n")


def _in_style_of(content: bytes, text: str) -> bytes:
    if b"\n" not in content:
        return text.encode()
    return text.replace("\r\n", "\n").replace("\n", "\r\n" if _uses_crlf(content) else "\n").encode()


def _content(path: Path) -> bytes | None:
    try:
        with open_regular(path) as file:
            content = file.read(limits.TOOL_FILE_BYTES + 1)
    except FileNotFoundError:
        return None
    if len(content) > limits.TOOL_FILE_BYTES:
        raise ToolError(f"{path.name} is over the limit of {limits.TOOL_FILE_BYTES // limits.MIB} MiB.")
    return content


def _sha256(content: bytes | None) -> str:
    return "" if content is None else hashlib.sha256(content).hexdigest()


def _temporary(path: Path, effect_id: str) -> Path:
    return path.with_name(f".agent-supervisor-{effect_id}.tmp")


def _replace(change: Change, temporary: str, umask: int) -> None:
    name = change.path.name
    with opened_folder(change.path.parent, make_with_umask=umask) as folder:
        try:
            with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder), "wb") as file:
                file.write(change.after)
                file.flush()
                mode = 0o666 & ~umask
                if change.before is not None:
                    old = os.lstat(name, dir_fd=folder)
                    mode = stat.S_IMODE(old.st_mode)
                    with suppress(PermissionError):
                        os.fchown(file.fileno(), old.st_uid, old.st_gid)
                os.fchmod(file.fileno(), mode)
                os.fsync(file.fileno())
            crash_point("before_rename")
            os.replace(temporary, name, src_dir_fd=folder, dst_dir_fd=folder)
        except OSError as error:
            with suppress(FileNotFoundError):
                os.unlink(temporary, dir_fd=folder)
            raise OSError(error.errno, error.strerror, str(change.path)) from None
    crash_point("after_rename")
    disk.sync_folder(change.path.parent)
