"""The JSON of the agents' forest and ledger, which the commands print and the HTTP API serves."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Any

from supervisor_proto.runtime import limits
from supervisor_proto.runtime.records import board
from supervisor_proto.runtime.records.json_form import to_json
from supervisor_proto.runtime.settings.observer_settings import observer_settings
from supervisor_proto.runtime.words import duration_variable, word
from supervisor_proto.v1.agents_pb2 import ListAgentsRequest, ListAgentsResponse
from supervisor_proto.v1.observer_pb2 import AgentNode, AgentStatus, EndedSource

Json = dict[str, Any]

WRAPPER_KIND = "agent_dispatch"
# Scripts read these totals without asking whether they are there.
_NONE_LIVE = {"claude": 0, "grok": 0, "cursor": 0}


def process_id(pid: int, started_ms: int) -> str:
    # `ctime` is what `ps -o lstart=` prints.
    return f"p:{pid}:{'-'.join(time.ctime(started_ms // 1000).split())}"


def forest_request() -> ListAgentsRequest:
    """What to ask for `forest_json`, as this process's environment says."""
    max_age_ms = duration_variable("AGENT_SWITCHBOARD_CLI_CACHE_TTL")
    return ListAgentsRequest(
        settings=observer_settings(),
        ended_within_ms=board.kernel_retention().done_expire_ms or limits.KEEP_MS,
        max_age_ms=limits.AGENTS_CACHE_MS if max_age_ms is None else max_age_ms,
    )


def forest_json(answer: ListAgentsResponse) -> Json:
    """Live and ended agents, each under the nearest of its parents that is there."""
    roots: list[Json] = []
    open_lists = [roots]
    for depth, node in walk([*answer.live, *answer.ended]):
        children: list[Json] = []
        open_lists[depth].append(node_json(node) | {"children": children})
        open_lists[depth + 1 :] = [children]
    families = _NONE_LIVE | live_by_family(answer.live)
    counts = {
        "totals": families | {"live": sum(families.values())},
        "grok_subagents": sum(node.kind == "grok-sub" for node in answer.live),
        "wrappers": sum(node.kind == WRAPPER_KIND for node in answer.live),
        "ended": len(answer.ended),
    }
    return {"observed_at": _time(answer.observed_ms), "roots": roots, "counts": counts, "truncated": answer.truncated}


def ledger_json(answer: ListAgentsResponse) -> Json:
    return {
        "running": [node_json(node) for node in answer.live],
        "ended": [{"start": start_json(node), "end": end_json(node)} for node in answer.ended],
        "counts": {"running": len(answer.live), "ended": len(answer.ended)},
        "truncated": answer.truncated,
    }


def live_by_family(live: Iterable[AgentNode]) -> dict[str, int]:
    """A subagent counts for its harness. One with nothing live is left out."""
    return dict(Counter(node.kind.removesuffix("-sub") for node in live if node.kind != WRAPPER_KIND))


def walk(nodes: Iterable[AgentNode]) -> Iterator[tuple[int, AgentNode]]:
    """Each node once, with its depth, after its parent."""
    by_id = {node.id: node for node in nodes}
    children: dict[str, list[AgentNode]] = {}
    for node in by_id.values():
        children.setdefault(next((each for each in node.parents if each in by_id), ""), []).append(node)

    def descend(node: AgentNode, depth: int) -> Iterator[tuple[int, AgentNode]]:
        if by_id.pop(node.id, None):
            yield depth, node
            for child in children.get(node.id, []) if depth < limits.AGENT_PARENTS else []:
                yield from descend(child, depth + 1)

    # Reported parents may form a ring, or too long a chain. What the roots do not reach becomes a root.
    for node in [*children.get("", []), *by_id.values()]:
        yield from descend(node, 0)


def node_json(node: AgentNode) -> Json:
    return _description(node) | {
        "status": word(AgentStatus, node.status),
        "virtual": node.virtual,
        "interactive": node.interactive,
        "session_id": node.session_id or None,
        "phase": node.doing.phase or None,
        "last_tool": node.doing.last_tool or None,
        "usage": to_json(node.usage) if node.HasField("usage") else None,
        "started": _time(node.started_ms),
        "ended": _time(node.ended_ms),
        "ended_source": word(EndedSource, node.ended_source) or None,
        "observed_at": _time(node.observed_ms),
    }


def start_json(node: AgentNode) -> Json:
    observed = "posthoc" if node.posthoc else "live"
    return {"ev": "start", "ts": _time(node.started_ms), **_description(node), "observed": observed}


def end_json(node: AgentNode) -> Json:
    return {
        "ev": "end",
        "ts": _time(node.ended_ms),
        "id": node.id,
        "status": word(AgentStatus, node.status),
        "ended_source": word(EndedSource, node.ended_source),
        "usage": to_json(node.usage) if node.HasField("usage") else None,
    }


def _description(node: AgentNode) -> Json:
    words = {name: getattr(node, name) or None for name in ("channel", "label", "role", "model", "cwd", "task", "lane")}
    pid = None if node.virtual else node.process.pid
    return {"id": node.id, "kind": node.kind, "pid": pid, "parents": list(node.parents), **words}


def _time(at_ms: int) -> str | None:
    return datetime.fromtimestamp(at_ms / 1000, UTC).isoformat(timespec="milliseconds") if at_ms else None
