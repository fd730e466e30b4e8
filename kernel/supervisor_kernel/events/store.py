"""The event log."""

from supervisor_kernel.db.transaction import Reader, Tx
from supervisor_proto.v1.events_pb2 import Event

TOPIC = "events"

_COLUMNS = ("seq", "at_ms", "kind", "subject", "task", "lane", "from_status", "to_status", "detail")
_PAGE = 1000
_OF_LANE = "? IN ('', lane)"


def append(tx: Tx, event: Event) -> None:
    values = (event.kind, event.subject, event.task, event.lane, event.from_status, event.to_status, event.detail)
    tx.execute("INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", tx.now_ms, *values)
    tx.topics.add(TOPIC)


def page(db: Reader, task: str, after_seq: int, lane: str = "") -> list[Event]:
    sql = f"SELECT * FROM events WHERE {of_task(task)} AND {_OF_LANE} AND seq > ? ORDER BY seq LIMIT {_PAGE}"
    return [Event(**dict(zip(_COLUMNS, row, strict=True))) for row in db.rows(sql, task, lane, after_seq)]


def seq_before_last(db: Reader, task: str, count: int, lane: str = "") -> int:
    sql = f"SELECT seq FROM events WHERE {of_task(task)} AND {_OF_LANE} ORDER BY seq DESC LIMIT 1 OFFSET ?"
    return db.value(sql, task, lane, count) or 0


def of_task(task: str) -> str:
    return "task = ?" if task else "? = ''"
