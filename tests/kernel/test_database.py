import asyncio
import threading
import time

import pytest

from supervisor_kernel.db.database import Database
from supervisor_kernel.events import store as events
from supervisor_proto.runtime.errors import StorageError
from supervisor_proto.v1.events_pb2 import Event


def add(tx, subject):
    events.append(tx, Event(subject=subject))
    if subject == "bad":
        raise ValueError(subject)


def subjects(db):
    return [event.subject for event in events.page(db.read, "", 0)]


def test_waiting_changes_share_a_commit_and_a_failed_one_leaves_no_trace(tmp_path):
    async def scenario():
        db, commits = Database(tmp_path / "state.db"), []
        await db.write(lambda tx: tx._connection.set_commit_hook(lambda: bool(commits.append(True))))
        commits.clear()

        results = await asyncio.gather(
            *(db.write(add, subject) for subject in ["a", "bad", "b"]), return_exceptions=True
        )

        assert [type(result) for result in results] == [type(None), ValueError, type(None)]
        assert subjects(db) == ["a", "b"]
        assert len(commits) == 1
        modes = await db.write(lambda tx: (tx.value("PRAGMA journal_mode"), tx.value("PRAGMA synchronous")))
        assert modes == ("wal", 2)
        await db.close()

    asyncio.run(scenario())


def test_a_full_database_refuses_the_change_and_recovers_when_there_is_room(tmp_path):
    async def scenario():
        db = Database(tmp_path / "state.db")
        await db.write(lambda tx: tx.rows("PRAGMA max_page_count = 1"))
        with pytest.raises(StorageError, match="full"):
            await db.write(add, "x" * 100_000)
        await db.write(lambda tx: tx.rows("PRAGMA max_page_count = 1000000"))
        await db.write(add, "a")

        assert subjects(db) == ["a"]
        await db.close()

    asyncio.run(scenario())


def test_once_the_disk_has_been_slow_the_event_loop_does_not_wait_for_it(tmp_path):
    async def scenario():
        db, threads = Database(tmp_path / "state.db"), []

        def slow_disk():
            threads.append(threading.current_thread())
            time.sleep(0.01)
            return False

        await db.write(lambda tx: tx._connection.set_commit_hook(slow_disk))
        await db.write(add, "a")
        await db.write(add, "b")

        assert threads[-1] is not threading.current_thread()
        await db.close()

    asyncio.run(scenario())
