"""What a store function is given: a `Reader` to look, or a `Tx` to change."""

import hashlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing
from typing import Any, TypeVar

import apsw
from google.protobuf.message import Message

from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import AmbiguousId, IdReused, InvalidArgument, NotFound
from supervisor_proto.runtime.text import one_line

M = TypeVar("M", bound=Message)
Value = str | bytes | int | float | None

_REQUEST_MEMORY_MS = 7 * 86_400_000


class Reader:
    """No method leaves a cursor open, because a half-read one blocks checkpoints."""

    def __init__(self, connection: apsw.Connection) -> None:
        self._connection = connection

    def snapshot(self) -> AbstractContextManager[object]:
        """All that is read inside is from one moment. Never await there."""
        return self._connection

    def rows(self, sql: str, *args: Value) -> list[Any]:
        return self._connection.execute(sql, args).fetchall()

    def value(self, sql: str, *args: Value) -> Any:
        rows = self.rows(sql, *args)
        return rows[0][0] if rows else None

    def load(self, kind: type[M], sql: str, *args: Value) -> M | None:
        body = self.value(sql, *args)
        return None if body is None else kind.FromString(body)

    def load_all(self, kind: type[M], sql: str, *args: Value) -> list[M]:
        return [kind.FromString(body) for (body,) in self.rows(sql, *args)]

    def page(self, kind: type[M], sql: str, *args: Value) -> dict[int, M]:
        """The first `limits.BATCH_BYTES` of a query for (key, body)."""
        page: dict[int, M] = {}
        size = 0
        cursor: Any = self._connection.execute(sql, args)
        with closing(cursor):
            for key, body in cursor:
                size += len(body)
                if page and size > limits.BATCH_BYTES:
                    break
                page[key] = kind.FromString(body)
        return page

    def pages(self, kind: type[M], table: str, key: str = "seq", **equal: str | bool) -> Iterator[list[M]]:
        """A table's bodies in order of `key`. A condition that is empty or false is left out."""
        # A flag is written bare, so that its partial index applies.
        conditions = [column if value is True else f"{column} = ?" for column, value in equal.items() if value]
        values = [value for value in equal.values() if value and value is not True]
        sql = f"SELECT {key}, body FROM {table} WHERE {' AND '.join([*conditions, f'{key} > ?'])} ORDER BY {key}"
        after = -1
        while page := self.page(kind, sql, *values, after):
            yield list(page.values())
            after = max(page)

    def load_by_prefix(self, kind: type[M], noun: str, prefix: str) -> M:
        """From the table `<noun>s`, by its column `<noun>_id`."""
        if not prefix:
            raise InvalidArgument(f"No {noun} id was given.", field=f"{noun}_id")
        sql = f"SELECT {noun}_id, body FROM {noun}s WHERE {noun}_id >= ? AND {noun}_id < ? ORDER BY 1 LIMIT 2"
        matches = self.rows(sql, prefix, prefix + "\U0010ffff")
        if not matches:
            raise NotFound(f"There is no {noun} with the id {one_line(prefix)!r}.")
        if len(matches) > 1 and matches[0][0] != prefix:
            raise AmbiguousId(f"More than one {noun} starts with {prefix!r}: {matches[0][0]} and {matches[1][0]}.")
        return kind.FromString(matches[0][1])

    def has_applied(self, request_id: str, *content: str) -> bool:
        """Whether a change with this client-made id is already on record. `content` says what was asked."""
        digest = self.value("SELECT digest FROM requests WHERE request_id = ?", request_id)
        if digest is not None and digest != _digest(content):
            raise IdReused(f"The id {one_line(request_id)} was already used for a different request. Make a new one.")
        return digest is not None


class Tx(Reader):
    """One atomic change, at one instant.

    `now_ms` is the time of day. `awake_ms` only measures intervals, and stands still while the machine sleeps.
    `lease_clock_ms` also stands still while the disk is full or the kernel is frozen.
    """

    def __init__(self, connection: apsw.Connection, now_ms: int, awake_ms: int, lease_clock_ms: int) -> None:
        super().__init__(connection)
        self.now_ms = now_ms
        self.awake_ms = awake_ms
        self.lease_clock_ms = lease_clock_ms
        # Whoever waits on one of these is woken after the commit.
        self.topics: set[str] = set()

    def execute(self, sql: str, *args: Value) -> None:
        self._connection.execute(sql, args)

    def first_time(self, request_id: str, *content: str) -> bool:
        """Record a client-made id. False means that this is a retry, and the change must not be made again."""
        if self.has_applied(request_id, *content):
            return False
        if request_id:
            self.execute("INSERT INTO requests VALUES (?, ?, ?)", request_id, _digest(content), self.now_ms)
        return True

    def forget_old_requests(self) -> None:
        self.execute("DELETE FROM requests WHERE at_ms < ?", self.now_ms - _REQUEST_MEMORY_MS)


def _digest(content: tuple[str, ...]) -> bytes:
    return hashlib.sha256("\0".join(content).encode()).digest()
