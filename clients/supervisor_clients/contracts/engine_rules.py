"""The rules of v1/engine.proto, each judged from what a probe heard."""

from itertools import pairwise

from supervisor_clients.contracts.engine_probe import HELD_LEASES, Probe
from supervisor_clients.contracts.findings import Finding, judged
from supervisor_proto.runtime.text import one_line
from supervisor_proto.runtime.words import format_duration, word
from supervisor_proto.v1.common_pb2 import ROLE_ASSISTANT, ROLE_TOOL, TIER_EXTERNAL, Role, Tier

_BEATS_PER_LEASE = 3


def identify(turn: Probe) -> Finding:
    count = len(turn.of_kind("identify"))
    if early := [each for each in turn.heard if each.is_work and not each.may_work]:
        return judged("identify", f"It sent `{early[0].kind}` before `identify` was {'answered' if count else 'sent'}.")
    if count > 1:
        return judged("identify", f"It sent `identify` {count} times.")
    if turn.answered:
        return judged("identify", "")
    if any(each.response.end.HasField("completed") for each in turn.heard):
        return judged("identify", "It completed the turn without an answer to `identify`.")
    return Finding("identify", "skipped", "The turn ended before that.")


def heartbeats(turn: Probe) -> Finding:
    lease_s, lease = turn.start.options.lease_ms / 1000, format_duration(turn.start.options.lease_ms)
    end_s = next((each.at_s for each in turn.of_kind("end")), turn.ended_s)
    beats = [each.at_s for each in turn.of_kind("heartbeat") if each.at_s <= end_s]
    silence_s = max(later - earlier for earlier, later in pairwise([turn.opened_s, *beats, end_s]))
    if silence_s >= lease_s:
        return judged("heartbeats", f"It sent none for {silence_s:.1f}s, so a lease of {lease} would have expired.")
    if not turn.answered:
        return Finding("heartbeats", "skipped", "The turn ended before they could be counted.")
    since_s = turn.of_kind("identify")[0].at_s
    count = sum(since_s <= at_s <= since_s + HELD_LEASES * lease_s for at_s in beats)
    # One may fall just outside the window.
    too_few = count < HELD_LEASES * _BEATS_PER_LEASE - 1
    flaw = f"It sent {count} in {HELD_LEASES} leases of {lease}, and owes {_BEATS_PER_LEASE} in each."
    return judged("heartbeats", flaw if too_few else "")


def end_last(turn: Probe) -> Finding:
    kinds = [each.kind for each in turn.heard]
    if "end" not in kinds:
        return judged("end-last", turn.fault or "It ended the stream without `end`.")
    after = kinds[kinds.index("end") + 1 :]
    return judged("end-last", f"It sent `{after[0]}` after `end`." if after else turn.fault)


def completes(turn: Probe) -> Finding:
    """To fail a turn is within the protocol, but it leaves most of the protocol untried."""
    if not (ends := turn.of_kind("end")):
        return Finding("completes", "skipped", "There was no `end`.")
    end = ends[0].response.end
    cause = one_line(end.failed.message or end.lost, 500) or "Its `end` gave no outcome or no cause."
    return judged("completes", "" if end.HasField("completed") else f"The turn did not complete. {cause}")


def whole_pairs(turn: Probe) -> Finding:
    if not any(each.response.end.HasField("completed") for each in turn.heard):
        return Finding("whole-pairs", "skipped", "The turn did not complete.")
    messages = [each.response.message for each in turn.of_kind("message")]
    waiting: list[str] = []
    for message in messages:
        if message.role == ROLE_TOOL:
            if message.call_id not in waiting:
                return judged("whole-pairs", f"It sent a result for {one_line(message.call_id)!r}, which is not open.")
            waiting.remove(message.call_id)
        elif message.role != ROLE_ASSISTANT:
            return judged("whole-pairs", f"It sent a message in the role {word(Role, message.role)!r}, not its own.")
        elif waiting:
            break
        else:
            waiting = [call.call_id for call in message.tool_calls]
    if waiting:
        return judged("whole-pairs", f"No result followed the tool call {one_line(waiting[0])!r}.")
    if not any(message.tool_calls for message in messages):
        return Finding("whole-pairs", "skipped", "Its messages held no tool call.")
    return judged("whole-pairs", "")


def keeps_tier(probes: list[Probe], tier: Tier.ValueType) -> Finding:
    own_acts = [each.kind for probe in probes for each in probe.of_kind("claim", "permission")]
    if own_acts and tier != TIER_EXTERNAL:
        return judged("tier", f"It sent `{own_acts[0]}`, which only an external engine may, and is {word(Tier, tier)}.")
    return judged("tier", "")


def stops(probes: list[Probe]) -> Finding:
    for probe in probes:
        if probe.outstayed:
            return judged("stops", f"{probe.fault} That was {probe.plan.value}.")
    if faults := [probe.fault for probe in probes if probe.fault and not probe.heard]:
        return Finding("stops", "skipped", faults[0])
    return judged("stops", "")
