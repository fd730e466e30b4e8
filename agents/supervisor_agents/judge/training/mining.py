"""Pairs from the agents' histories: how a turn ended, and the next thing that a person typed."""

import heapq
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from supervisor_agents.harnesses.turns import turns
from supervisor_agents.judge.redaction import both_ends, make_storable
from supervisor_agents.vendors import registry
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.system.secrets import Secrets
from supervisor_proto.v1.judge_pb2 import AgentStop
from supervisor_proto.v1.observer_pb2 import ObserverSettings

_REPLY_CHARS = 600


@dataclass(frozen=True)
class Pair:
    stop: AgentStop
    reply: str
    replied_ms: int
    harness: str
    session: str


def mine(
    settings: ObserverSettings, since_ms: int, secrets: Secrets, progress: Callable[[int, int], None]
) -> list[Pair]:
    """The most recent pairs, in the order of time, with credentials redacted."""
    pairs = _pairs(settings, since_ms, secrets, progress)
    return heapq.nlargest(limits.TRAIN_PAIRS, pairs, key=lambda pair: pair.replied_ms)[::-1]


def _pairs(
    settings: ObserverSettings, since_ms: int, secrets: Secrets, progress: Callable[[int, int], None]
) -> Iterator[Pair]:
    histories = [
        (harness.name, each) for harness in registry.harnesses() for each in harness.histories(settings, since_ms)
    ]
    seen: set[int] = set()
    for done, (harness, history) in enumerate(histories, 1):
        for stop, reply in turns(history()):
            if not reply or not stop.final_message or stop.interrupted or stop.errored or 0 < reply.at_ms < since_ms:
                continue
            # A resumed or forked session repeats the records of the one that it came from.
            key = hash((reply.id, reply.at_ms, stop.final_message, reply.text))
            if reply.id and key in seen:
                continue
            seen.add(key)
            words = both_ends(reply.text, secrets, _REPLY_CHARS)
            yield Pair(make_storable(stop, secrets), words, reply.at_ms, harness, f"{harness}:{done}")
        progress(done, len(histories))
