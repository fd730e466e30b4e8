"""Tells the web server when a Claude Code session or subagent starts and ends. A sweep alone could miss a short one."""

import json
import os
from contextlib import suppress
from http.client import HTTPException
from typing import Any

import psutil

from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import SupervisorError
from supervisor_proto.runtime.records.agent_tree import process_id
from supervisor_proto.runtime.settings.web_address import WebAddress
from supervisor_proto.runtime.system.psutil_errors import UNSEEN
from supervisor_proto.runtime.words import duration_variable

_EVENTS = {"SessionStart": "start", "SessionEnd": "end", "SubagentStart": "start", "SubagentStop": "end"}
# After these the process goes on with another conversation.
_NOT_AN_EXIT = ("clear", "resume")


def report(payload: dict[str, Any]) -> None:
    """Never fails and never prints: the agent is waiting, and most of the time there is no server."""
    with suppress(OSError, HTTPException, SupervisorError):
        if body := _body(payload):
            timeout_ms = duration_variable("AGENT_SWITCHBOARD_REPORT_TIMEOUT") or limits.REPORT_TIMEOUT_MS
            with WebAddress.locate().connection(timeout_ms / 1000) as connection:
                connection.request("POST", "/v1/report", json.dumps(body), {"Content-Type": "application/json"})
                # The agent must still be alive when its identity is checked.
                connection.getresponse()


def _body(payload: dict[str, Any]) -> dict[str, Any] | None:
    hook, session, process = str(payload.get("hook_event_name")), payload.get("session_id"), _claude_process()
    if hook not in _EVENTS or not session:
        return None
    body = {"event": _EVENTS[hook], "session_id": session, "cwd": payload.get("cwd"), **process}
    if hook.startswith("Subagent") and (agent := payload.get("agent_id")):
        return body | {"id": f"cs:{session}:{agent}", "role": payload.get("agent_type") or "subagent"}
    if hook.startswith("Session") and process and payload.get("reason") not in _NOT_AN_EXIT:
        return body | {"role": "session"}
    return None


def _claude_process() -> dict[str, Any]:
    """Empty if Claude Code does not say which it is."""
    try:
        process = psutil.Process(int(os.environ["CLAUDE_PID"]))
        identifier = process_id(process.pid, int(process.create_time() * 1000))
    except (KeyError, ValueError, OverflowError, *UNSEEN):
        return {}
    return {"id": identifier, "pid": process.pid, "lstart": identifier.split(":", 2)[2]}
