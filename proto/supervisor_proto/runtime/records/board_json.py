"""The JSON of the board, which the commands print and the HTTP API serves. Programs rely on these keys."""

from collections import Counter
from datetime import UTC, datetime
from itertools import groupby
from typing import Any

from supervisor_proto.runtime.records import board
from supervisor_proto.runtime.words import word
from supervisor_proto.v1.common_pb2 import Tier
from supervisor_proto.v1.events_pb2 import Event
from supervisor_proto.v1.lanes_pb2 import Advice, GetBoardResponse, Lane, LaneKind, LaneState, Severity, Transition

Json = dict[str, Any]

_TIMEOUT_EXIT = 3


def status_json(answer: GetBoardResponse) -> list[Json]:
    return [
        {"task": task, "slots": [lane_json(lane, answer.at_ms) for lane in lanes]}
        for task, lanes in groupby(answer.lanes, lambda lane: lane.task)
    ]


def lane_json(lane: Lane, now_ms: int) -> Json:
    doing = lane.seen.doing
    return {
        "lane": lane.lane,
        "state": word(LaneState, lane.state),
        "reason": lane.reason,
        "tier": word(Tier, lane.tier) or None,
        "pid": lane.worker.pid or None,
        "wrapper_pid": lane.wrapper.pid or None,
        "started": datetime.fromtimestamp(lane.started_ms / 1000, UTC).isoformat(timespec="seconds"),
        "age_s": _seconds(now_ms - lane.started_ms),
        "activity_s": _seconds(lane.silence_ms) if lane.HasField("silence_ms") else None,
        "exit_code": _exit_code(lane),
        "ended_s": _seconds(now_ms - lane.ended_ms) if lane.ended_ms else None,
        "channel": lane.channel or None,
        "report": lane.report or None,
        "last_event": doing.last_event or None,
        "phase": doing.phase or None,
        "last_tool": doing.last_tool or None,
        "kind": word(LaneKind, lane.kind),
        "run_id": lane.run_id,
        "session": lane.session or None,
        "job_status": lane.job_status or None,
        "job_grade": lane.job_grade or None,
        "program": lane.program,
        "launcher_cli_pid": lane.seen.launcher_cli_pid or None,
        "log": lane.output_file.decode(errors="backslashreplace") or None,
    }


def advice_json(advice: Advice) -> Json:
    def in_state(*states: LaneState.ValueType) -> list[Lane]:
        return [lane for lane in advice.lanes if lane.state in states]

    return {
        "v": 1,
        "ts": advice.at_ms / 1000,
        "task": advice.task,
        "cursor": advice.cursor,
        "severity": word(Severity, advice.severity),
        "reason": advice.reason,
        "wait_exit": _TIMEOUT_EXIT if advice.severity == Severity.SEVERITY_TIMEOUT else 0,
        "events": [transition_json(each) for each in advice.transitions],
        "counts": dict(Counter(word(LaneState, lane.state) for lane in advice.lanes)),
        "active": [lane.lane for lane in advice.lanes if lane.state not in board.TERMINAL],
        "newly_terminal": [
            {"lane": each.lane, "state": word(LaneState, each.to_state), "exit_code": _exit_code(each)}
            for each in advice.transitions
            if each.to_state in board.TERMINAL
        ],
        "refused": [{"lane": each.lane, "reason": each.refusal} for each in advice.transitions if each.refusal],
        "stalls": [
            {"lane": lane.lane, "activity_s": _seconds(lane.silence_ms), "reason": lane.reason}
            for lane in in_state(board.STALLED)
        ],
        "tree_orphans": [{"lane": lane.lane, "pid": lane.worker.pid} for lane in in_state(board.ORPHAN)],
        "next": list(advice.next),
        "do_not": list(advice.do_not),
        "all_terminal": advice.all_terminal,
        "gap": advice.gap,
        "changed_file": advice.changed_file or None,
    }


def transition_json(transition: Transition) -> Json:
    return {
        "seq": transition.seq,
        "ts": transition.at_ms / 1000,
        "task": transition.task,
        "event": "refuse" if transition.refusal else "lane",
        "lane": transition.lane,
        "from": word(LaneState, transition.from_state) or None,
        "to": word(LaneState, transition.to_state) or transition.refusal,
    }


def event_json(event: Event) -> Json:
    return {
        "seq": event.seq,
        "ts": event.at_ms / 1000,
        "task": event.task or None,
        "lane": event.lane or None,
        "event": event.kind,
        "id": event.subject,
        "from": event.from_status or None,
        "to": event.to_status or None,
        "detail": event.detail,
    }


def _seconds(duration_ms: int) -> float:
    return round(max(duration_ms, 0) / 1000, 1)


def _exit_code(record: Lane | Transition) -> int | None:
    return record.exit_code if record.HasField("exit_code") else None
