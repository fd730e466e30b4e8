"""python -m supervisor_kernel.backups STATE_FILE [COPY]: put a copy, or else an empty record, in the record's place.

It is a process of its own, since no kernel can start on a damaged record. It prints one JSON object.

A copy is older than the world: whatever it shows as running or waiting may have been done since. So nothing in it goes
on by itself. Its jobs wait for a person, and the next kernel gives its running attempts an unknown outcome.
"""

import fcntl
import json
import sys
import time
import uuid
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import apsw

from supervisor_kernel.db import copies, schema
from supervisor_kernel.db.transaction import Tx
from supervisor_kernel.events import store as events
from supervisor_kernel.inbox import store as inbox
from supervisor_kernel.jobs import steps
from supervisor_kernel.jobs.transitions import Move
from supervisor_proto.runtime.client import Client
from supervisor_proto.runtime.errors import BadStateFile, Busy, SupervisorError
from supervisor_proto.runtime.records.job_status import NEEDS_YOU
from supervisor_proto.runtime.rpc.daemon import take_lock
from supervisor_proto.runtime.system.paths import StatePaths
from supervisor_proto.v1.events_pb2 import Event
from supervisor_proto.v1.jobs_pb2 import Need

_WAS_RESTORED = Move(
    NEEDS_YOU,
    "The record was restored from a copy, so this job may have got further since. Look before you resume it.",
    Need.NEED_LOOK,
    cause="restored",
)
# A waiter's cursor from the replaced record must not be ahead of the log, or it would hear nothing.
_EVENTS_SKIPPED = 10**9
_COMPANIONS = ("", "-wal", "-journal")


def restore(paths: StatePaths, source: Path | None) -> dict[str, object]:
    paths.create_folder()
    draft = paths.folder / f"restoring-{uuid.uuid4().hex}.db"
    with ExitStack() as held:
        held.callback(draft.unlink, missing_ok=True)
        as_of_ms = _prepare(source, draft)
        # While this is held, no client can start a kernel.
        fcntl.flock(held.enter_context((paths.folder / "start.lock").open("w")), fcntl.LOCK_EX)
        _stop_kernel(paths)
        take_lock(paths, "kernel")
        replaced = _set_aside(paths)
        copies.put_in_place(draft, paths.database)
    return {"restored": source and str(source), "as_of_ms": as_of_ms, "replaced": replaced and str(replaced)}


def _prepare(source: Path | None, draft: Path) -> int | None:
    """Make `draft` a record that is ready to be served. Returns the time of its last event."""
    if source:
        if not source.is_file():
            raise BadStateFile(f"There is no file {source}.")
        copies.copy(source, draft)
    try:
        writer = schema.open_writer(draft)
    except BadStateFile as error:
        raise BadStateFile(
            str(error).replace(str(draft), str(source)).replace(" Choose another --state.", "")
        ) from None
    with closing(writer), writer:
        tx = Tx(writer, time.time_ns() // 1_000_000, 0, 0)
        as_of_ms: int | None = tx.value("SELECT at_ms FROM events ORDER BY seq DESC LIMIT 1")
        if source and not as_of_ms:
            raise BadStateFile(
                f"{source} holds no record. If it was copied while the kernel ran, the record was in the -wal file "
                "beside it. Put that beside it too, and make copies with `agent-supervisor backup`."
            )
        for channel in (inbox.COMMAND, inbox.MESSAGES):
            inbox.mark_told(tx, channel, inbox.not_yet_told(tx, channel, tx.now_ms))
        events.append(tx, Event(kind="kernel", to_status="restored"))
        tx.execute("UPDATE sqlite_sequence SET seq = seq + ? WHERE name = 'events'", _EVENTS_SKIPPED)
        steps.mark_jobs_interrupted(tx, _WAS_RESTORED)
    return as_of_ms


def _stop_kernel(paths: StatePaths) -> None:
    with Client(paths.database, start=False) as client:
        kernel = client.kernel_status()
        if kernel and (kernel.busy.get("attempt") or kernel.busy.get("job")):
            raise Busy(
                "Jobs or turns are running, so nothing was restored. Wait, or run `agent-supervisor kernel stop`."
            )
        client.stop_kernel()


def _set_aside(paths: StatePaths) -> Path | None:
    """With its -wal file, which SQLite would otherwise apply to the record that takes its place."""
    present = [suffix for suffix in _COMPANIONS if Path(f"{paths.database}{suffix}").exists()]
    Path(f"{paths.database}-shm").unlink(missing_ok=True)
    if not present:
        return None
    replaced = copies.new_path(paths, copies.REPLACED)
    for suffix in present:
        Path(f"{paths.database}{suffix}").rename(f"{replaced}{suffix}")
    return replaced


if __name__ == "__main__":
    try:
        print(json.dumps(restore(StatePaths(Path(sys.argv[1])), Path(sys.argv[2]) if sys.argv[2:] else None)))
    except (SupervisorError, OSError, apsw.Error) as error:
        with suppress(BrokenPipeError):
            print(json.dumps({"error": str(error)}))
        sys.exit(2)
