"""Keeping an engine's compaction for later turns, so that a summary is paid for once."""

from supervisor_kernel.db.transaction import Tx
from supervisor_kernel.sessions import log, store
from supervisor_proto.v1.common_pb2 import Compaction
from supervisor_proto.v1.records_pb2 import LogEntry


def record(tx: Tx, attempt_id: str, compaction: Compaction) -> None:
    """The session takes what is true of its committed messages. The rest waits for the turn to complete."""
    attempt = store.fenced(tx, attempt_id, to_start_work=compaction.is_under_way)
    log.append(tx, attempt.session, attempt_id, LogEntry(compaction=compaction))
    if compaction.is_under_way:
        return
    session = store.get_session(tx, attempt.session)
    kept, committed = session.compaction, session.message_count
    if compaction.summarised_messages <= committed:
        kept.CopyFrom(compaction)
    kept.context_tokens, kept.model = compaction.context_tokens, compaction.model
    kept.messages_without_output = min(compaction.messages_without_output, committed)
    kept.messages_with_cut_output = min(kept.messages_with_cut_output, committed)
    store.save_session(tx, session)
