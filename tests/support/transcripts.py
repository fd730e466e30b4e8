"""Records in the forms that the agents write them, and programs that look like agents in the process table."""

import json
import os
import signal
import subprocess
import uuid
from contextlib import suppress
from datetime import UTC, datetime

import psutil

from tests.support.world import eventually


def append(path, *records):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.writelines(json.dumps(record) + "\n" for record in records)
    return path


def now():
    return datetime.now(UTC).isoformat()


def typed(text, **more):
    return {
        "type": "user",
        "message": {"role": "user", "content": text},
        "uuid": uuid.uuid4().hex,
        "timestamp": now(),
    } | more


def said(text, message_id=None, stop_reason="end_turn"):
    return _assistant({"type": "text", "text": text}, message_id, stop_reason)


def called(tool, call_id="call", message_id=None):
    return _assistant({"type": "tool_use", "id": call_id, "name": tool, "input": {}}, message_id, "tool_use")


def returned(call_id="call", output="ok", **more):
    return typed([{"tool_use_id": call_id, "type": "tool_result", "content": output} | more])


def _assistant(block, message_id, stop_reason):
    usage = {"input_tokens": 100, "cache_read_input_tokens": 40, "output_tokens": 10}
    message = {"id": message_id or uuid.uuid4().hex, "role": "assistant", "model": "claude-test", "content": [block]}
    return {"type": "assistant", "message": message | {"stop_reason": stop_reason, "usage": usage}}


def rollout(kind, **payload):
    return {"timestamp": now(), "type": kind, "payload": payload}


def rollout_message(role, text):
    content = [{"type": "input_text", "text": text}]
    return rollout("response_item", type="message", id=uuid.uuid4().hex, role=role, content=content)


def claude_transcript(world, session="session", folder="-project"):
    return world.home / ".claude" / "projects" / folder / f"{session}.jsonl"


def note_claude_session(world, pid, session="session", status="busy"):
    path = world.home / ".claude" / "sessions" / f"{pid}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"pid": pid, "sessionId": session, "status": status}))


def script(world, name, body="sleep 600"):
    """A shell script on the world's PATH. The process table cannot tell it from the agent of that name."""
    path = world.bin / name
    path.write_text(f"#!/bin/sh\n{body}\nexit\n")
    path.chmod(0o755)
    return path


def spawn(world, *argv, **options):
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "cwd": world.root} | options
    process = subprocess.Popen(list(map(str, argv)), env=world.env, start_new_session=True, **options)
    world.cleanup.callback(end, process)
    eventually(psutil.Process(process.pid).cmdline, "its command line")
    return process


def end(process):
    if process.returncode is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
