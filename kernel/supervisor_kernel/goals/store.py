"""Each session's watch: its goal, its budget of nudges, and whether its stops are judged at all."""

from supervisor_kernel.db.transaction import Reader, Tx
from supervisor_kernel.events import store as events
from supervisor_kernel.goals import rules
from supervisor_kernel.sessions import store as sessions
from supervisor_proto.runtime.errors import AmbiguousId
from supervisor_proto.v1 import stops_pb2 as api
from supervisor_proto.v1.events_pb2 import Event

# The watch of this session holds the mode for all that have none of their own.
DEFAULT = ""
# Only an id this long may be shortened. "s1" names a session that is yet to stop, and not the "s10" that has.
_GENERATED_ID_CHARS = 20
_CANDIDATES = 20


def get(db: Reader, session: str) -> api.Watch:
    """With its mode and budget as they take effect."""
    watch = stored(db, session)
    watch.mode = watch.mode or stored(db, DEFAULT).mode or api.WATCH_MODE_ON
    watch.budget = rules.budget(watch)
    return watch


def full_name(db: Reader, prefix: str) -> str:
    if not prefix or stored(db, prefix).updated_ms or sessions.find_session(db, prefix):
        return prefix
    sql = "SELECT session FROM watches WHERE session > ? AND session < ? AND length(session) >= ? LIMIT 2"
    matches = [name for (name,) in db.rows(sql, prefix, prefix + "\U0010ffff", _GENERATED_ID_CHARS)]
    if len(matches) > 1:
        raise AmbiguousId(f"More than one session starts with {prefix!r}: {' and '.join(matches)}.")
    return matches[0] if matches and len(prefix) < _GENERATED_ID_CHARS else prefix


def has_goal(db: Reader, session: str) -> bool:
    return bool(rules.active_goal(stored(db, session)).status)


def at_work_in(db: Reader, directory: str, since_ms: int) -> list[api.Watch]:
    sql = (
        "SELECT session FROM watches WHERE updated_ms > ?2 AND directory != '' "
        "AND substr(?1 || '/', 1, length(directory) + 1) = directory || '/' ORDER BY updated_ms DESC LIMIT ?3"
    )
    return [get(db, session) for (session,) in db.rows(sql, directory, since_ms, _CANDIDATES)]


def update(tx: Tx, session: str, request: api.UpdateWatchRequest) -> api.Watch:
    if not tx.first_time(request.request_id, "watch", session):
        return get(tx, session)
    watch = stored(tx, session)
    watch.runtime = watch.runtime or request.runtime
    change = str(request.WhichOneof("change"))
    if change == "goal":
        watch.ClearField("goal")
        if request.goal.condition or request.goal.check:
            watch.goal.CopyFrom(request.goal)
            watch.goal.status, watch.goal.set_ms = api.GOAL_STATUS_ACTIVE, tx.now_ms
        del watch.nudged[:]
    elif change == "budget":
        watch.chosen_budget = request.budget
        if watch.goal.status == api.GOAL_STATUS_EXHAUSTED:
            watch.goal.status = api.GOAL_STATUS_ACTIVE
    else:
        watch.mode = request.mode
        if session == DEFAULT:
            _forget_own_modes(tx)
    save(tx, watch)
    events.append(tx, Event(kind="stop", subject=session, to_status=f"{change}_set"))
    return get(tx, session)


def stored(db: Reader, session: str) -> api.Watch:
    return db.load(api.Watch, "SELECT body FROM watches WHERE session = ?", session) or api.Watch(session=session)


def save(tx: Tx, watch: api.Watch) -> None:
    watch.updated_ms = tx.now_ms
    row = (watch.session, watch.directory, tx.now_ms, watch.SerializeToString())
    tx.execute("REPLACE INTO watches VALUES (?, ?, ?, ?)", *row)


def _forget_own_modes(tx: Tx) -> None:
    for watch in tx.load_all(api.Watch, "SELECT body FROM watches WHERE session != ''"):
        watch.ClearField("mode")
        tx.execute("UPDATE watches SET body = ? WHERE session = ?", watch.SerializeToString(), watch.session)
