"""Turns, put together from entries: every one of a history, or the last one of a transcript of any size."""

import re
from collections.abc import Iterable, Iterator

from supervisor_agents.files.polling import blocks_from_the_end
from supervisor_agents.frames import parse_frame
from supervisor_agents.harnesses.entries import Entry, Kind
from supervisor_agents.harnesses.harness import Parser
from supervisor_proto.runtime import limits
from supervisor_proto.v1.judge_pb2 import AgentStop


def turns(entries: Iterable[Entry]) -> Iterator[tuple[AgentStop, Entry | None]]:
    """How each turn ended, with the prompt that came next. The last has none."""
    stop, nudged, plan_mode = AgentStop(), False, False
    for entry in entries:
        plan_mode = plan_mode if entry.plan_mode is None else entry.plan_mode
        stop.directory = entry.directory or stop.directory
        match entry.kind:
            case Kind.PROMPT:
                yield stop, entry
                earlier = [*stop.earlier_requests, stop.request][-limits.JUDGE_EARLIER_REQUESTS :]
                stop = AgentStop(request=entry.text, request_id=entry.id, directory=stop.directory, plan_mode=plan_mode)
                stop.earlier_requests.extend(filter(None, earlier))
                nudged = False
            case Kind.NUDGE:
                stop.final_message, stop.tool_calls_since_nudge, nudged = "", 0, True
            case Kind.NOTICE:
                stop.final_message = ""
            case Kind.MESSAGE:
                stop.final_message = f"{stop.final_message}\n\n{entry.text}".lstrip()
                stop.errored = False
            case Kind.TOOL_CALL:
                stop.tools_used.append(entry.text)
                stop.tool_calls_since_nudge += nudged
                # The agent has gone on since, so neither is how the turn ended.
                stop.final_message, stop.interrupted, stop.errored = "", False, False
            case Kind.INTERRUPT:
                stop.interrupted = True
            case Kind.ERROR:
                stop.errored = True
    yield stop, None


def last_turn(path: str, parse: Parser, prompt_line: re.Pattern[bytes]) -> AgentStop:
    """How a transcript's last turn ended. Raises OSError.

    A transcript can be huge and a hook must be quick, so it is read backwards. Near the end, every line of the last
    turn is parsed. Further back, only the lines that `prompt_line` matches are, to find the earlier requests.
    """
    backwards: list[Entry] = []
    prompts, parsed, distance, furthest = 0, 0, 0, limits.TRANSCRIPT_SEARCH_BYTES
    for block in blocks_from_the_end(path):
        is_end = distance < limits.TRANSCRIPT_END_BYTES and parsed < limits.TRANSCRIPT_END_RECORDS
        for line in reversed(block.split(b"\n") if is_end or prompt_line.search(block) else []):
            # The mode of a turn may be in a short line before its prompt.
            of_last_turn = not prompts or (prompts == 1 and len(line) < limits.KIB)
            if (is_end and of_last_turn) or prompt_line.search(line):
                entries = list(parse(parse_frame(line) or {}))
                backwards += reversed(entries)
                parsed += 1
                prompts += any(entry.kind is Kind.PROMPT for entry in entries)
            if prompts > limits.JUDGE_EARLIER_REQUESTS:
                break
        distance += len(block)
        if prompts:
            furthest = min(furthest, distance + limits.TRANSCRIPT_END_BYTES)
        if prompts > limits.JUDGE_EARLIER_REQUESTS or distance >= furthest:
            break
    *_, (stop, _) = turns(reversed(backwards))
    return stop
