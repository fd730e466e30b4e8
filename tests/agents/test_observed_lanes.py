"""What the observer says of a lane's worker, from real processes and the files that they keep."""

import asyncio
import json
import subprocess
import sys

import psutil
import pytest

from supervisor_agents.observer.service import Observer
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.settings.observer_settings import observer_settings
from supervisor_proto.runtime.system.identity import identify
from supervisor_proto.v1.observer_pb2 import ActivitySource, ObserveLanesRequest, WatchedLane
from tests.support.transcripts import (
    append,
    called,
    claude_transcript,
    end,
    note_claude_session,
    returned,
    rollout,
    said,
    script,
    spawn,
    typed,
)
from tests.support.world import eventually


def watching(world, process, **more):
    """A function that looks at the lane once, always through the same new observer."""
    observer = Observer()
    lane = WatchedLane(key="run", worker=identify(process.pid), settings=observer_settings(world.env), **more)
    return lambda: asyncio.run(observer.ObserveLanes(ObserveLanesRequest(lanes=[lane]), None)).lanes[0]


@pytest.fixture
def claude(warm):
    process = spawn(warm, script(warm, "claude"), "-p", "go")
    note_claude_session(warm, process.pid)
    return process


def test_a_transcript_tells_the_phase_as_it_grows(warm, claude):
    look, path = watching(warm, claude), claude_transcript(warm)
    seen = []
    for record in (typed("go"), called("Bash"), returned(), called("AskUserQuestion"), returned(), said("Done.")):
        append(path, record)
        seen.append(look())

    assert [each.doing.phase for each in seen] == ["model", "tool", "model", "waiting_input", "model", "idle"]
    assert len({each.progress for each in seen}) == len(seen)
    assert (seen[1].doing.open_tool, seen[1].doing.last_tool, seen[1].harness) == (True, "Bash", "claude")
    assert (seen[-1].source, seen[-1].transcript_path) == (ActivitySource.ACTIVITY_SOURCE_TRANSCRIPT, bytes(path))
    assert look() == seen[-1] == watching(warm, claude)()


@pytest.mark.parametrize("folder", ["-my-app-v1-2", "------", "-very-long-3fa9c2"])
def test_a_transcript_is_found_however_its_folder_was_named(warm, claude, folder):
    path = append(claude_transcript(warm, folder=folder), typed("go"))
    assert watching(warm, claude)().transcript_path == bytes(path)


def test_a_resumed_session_is_seen_to_ask_though_its_note_came_after_the_first_look(warm):
    append(claude_transcript(warm), typed("go"), called("Bash"))
    process = spawn(warm, script(warm, "claude"), "--resume", "session")
    look = watching(warm, process)
    assert look().doing.phase == "tool"

    note_claude_session(warm, process.pid, status="waiting")

    assert look().doing.waiting_input


def test_a_subagents_work_is_progress(warm, claude):
    path, look = append(claude_transcript(warm), typed("go"), called("Agent")), watching(warm, claude)
    before = look()
    append(path.with_suffix("") / "subagents" / "agent-1.jsonl", said("Reading.") | {"isSidechain": True})
    assert look().progress != before.progress
    assert look().doing.open_tool


def test_a_damaged_transcript_costs_only_detail(warm, claude):
    path, look = claude_transcript(warm), watching(warm, claude)
    append(
        path, typed("go"), called("Read"), returned(output="x" * (2 * limits.TRANSCRIPT_END_BYTES)), [1], {"type": 3}
    )
    line = json.dumps(called("Bash")).encode()
    with path.open("ab", buffering=0) as file:
        file.write(b"\xff\xfe not json\r\n\r\n" + line[:40])
        assert not look().doing.open_tool
        file.write(line[40:] + b"\r\n")
        assert look().doing.last_tool == "Bash"

    path.write_text(json.dumps(typed("again")) + "\n")
    assert look().doing.phase == "model"
    path.unlink()
    assert look().source != ActivitySource.ACTIVITY_SOURCE_TRANSCRIPT


def test_the_note_of_a_killed_claude_is_not_taken_for_that_of_its_pids_next_owner(warm, claude):
    append(claude_transcript(warm), typed("go"))
    subprocess.run(["touch", "-t", "202001010000", warm.home / f".claude/sessions/{claude.pid}.json"], check=True)
    assert watching(warm, claude)().transcript_path == b""


def test_an_agent_inside_a_script_is_followed_through_the_file_that_it_holds_open(warm):
    path = (
        warm.home / ".codex/sessions/2026/01/02/rollout-2026-01-02T03-04-05-01a2acdd-be06-7590-95d3-741c07128b62.jsonl"
    )
    append(path, rollout("session_meta"), rollout("response_item", type="function_call", name="shell", call_id="1"))
    script(warm, "codex", f"exec 3>>{path}; sleep 600")
    look = watching(warm, spawn(warm, script(warm, "nightly", "codex exec go")))

    assert eventually(lambda: look().doing.last_tool) == "shell"
    assert look().harness == "codex"


def test_a_channel_leads_to_its_session_and_its_log(warm):
    warm.env["AGENT_SWITCHBOARD_CHANNEL_DIR"] = str(warm.home / "channels")
    append(warm.home / "channels" / "review.json", {"sessionId": "abc"})
    events = append(warm.home / ".grok/sessions/%2Fproject/abc/events.jsonl", {"type": "turn_started"})
    look = watching(warm, spawn(warm, script(warm, "grok-ask"), "-c", "review"), channel="review")
    phases = []
    for kind in ("tool_started", "permission_requested", "permission_resolved", "tool_completed", "turn_ended"):
        append(events, {"type": kind, "tool_name": "write"})
        phases.append(look().doing.phase)
    assert phases == ["tool", "waiting_input", "tool", "model", "idle"]

    before = look().progress
    append(warm.home / "cursor-bridge/logs/review-2.log", "another channel")
    assert look().progress == before
    append(warm.home / "cursor-bridge/logs/review.log", "a line")
    assert look().progress != before


def test_output_is_progress(warm):
    log = warm.folder / "log"
    with log.open("wb") as file:
        process = spawn(warm, "cat", stdin=subprocess.PIPE, stdout=file, bufsize=0)
    look = watching(warm, process, output_paths=[bytes(log)])
    before = look()
    process.stdin.write(b"a line\n")

    eventually(lambda: look().progress != before.progress)
    assert (before.source, before.harness, before.interactive) == (ActivitySource.ACTIVITY_SOURCE_OUTPUT, "", False)


def test_cpu_time_is_no_progress_and_a_childs_writing_is(warm):
    process = spawn(warm, "sh", "-c", "exec 3<&0; cat <&3 & while :; do :; done", stdin=subprocess.PIPE, bufsize=0)
    look, spinner = watching(warm, process), psutil.Process(process.pid)
    before, spent = look(), spinner.cpu_times().user
    eventually(lambda: spinner.cpu_times().user > spent + 0.05)
    assert look().progress == before.progress

    process.stdin.write(b"a line\n")
    if sys.platform == "linux":
        eventually(lambda: look().progress != before.progress)
    else:
        assert look().source == ActivitySource.ACTIVITY_SOURCE_UNSPECIFIED


def test_the_launcher_is_named_while_it_lives(warm, claude):
    look = watching(warm, spawn(warm, "sleep", 600), ancestors=[identify(1), identify(claude.pid)])
    assert look().launcher_cli_pid == claude.pid
    end(claude)
    assert look().launcher_cli_pid == 0


def test_a_recycled_pid_shows_nothing(warm, claude):
    append(claude_transcript(warm), typed("go"))
    lane = WatchedLane(key="run", worker=identify(claude.pid), settings=observer_settings(warm.env))
    lane.worker.start_ticks -= 1
    (seen,) = asyncio.run(Observer().ObserveLanes(ObserveLanesRequest(lanes=[lane]), None)).lanes
    assert (seen.harness, seen.source) == ("", ActivitySource.ACTIVITY_SOURCE_UNSPECIFIED)
