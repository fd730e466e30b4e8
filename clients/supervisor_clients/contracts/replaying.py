"""Playing cases as real turns, on a kernel, a state file and workspaces that exist only for that."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
import threading
import uuid
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from supervisor_clients.contracts.cases import Case
from supervisor_clients.contracts.findings import Finding, diff_of, judged
from supervisor_clients.contracts.pins import Files
from supervisor_proto.runtime.client import Client, Turn
from supervisor_proto.runtime.errors import InvalidArgument
from supervisor_proto.runtime.records.json_form import to_json
from supervisor_proto.runtime.text import one_line
from supervisor_proto.runtime.words import format_duration
from supervisor_proto.v1.common_pb2 import AUTHORITY_READ_ONLY, Environment
from supervisor_proto.v1.records_pb2 import LogEntry
from supervisor_proto.v1.sessions_pb2 import OpenSessionRequest, RunTurnRequest, SessionSettings

# Enough for Python to find this package again. The user's keys and proxies would make results differ.
_VARIABLES = ("PATH", "HOME", "TMPDIR", "PYTHONPATH", "PYTHONUSERBASE")
# Ids and times are left out, since they differ from run to run.
_FIELDS = {
    "attempt": ("status", "tier", "text", "failure", "error", "usage"),
    "effect": ("tool", "arguments", "status", "result"),
    "approval": ("tool", "kind", "summary", "status", "answered_by"),
    "claim": ("title", "kind", "status", "arguments", "output"),
    "message": ("role", "text", "tool_calls", "call_id"),
}
# A field that is added to the record must not break the pins that users have made.
_USAGE_FIELDS = ("input_tokens", "output_tokens", "cached_input_tokens", "cost_microusd")


def replay(cases: dict[str, Case], files: Files, timeout_ms: int) -> Generator[tuple[str, str]]:
    """Each case's name, with its result as JSON text."""
    with tempfile.TemporaryDirectory(prefix="contract-") as temporary, Client(Path(temporary, "state.db")) as client:
        try:
            for number, (name, case) in enumerate(cases.items()):
                folder = client.paths.database.with_name(f"case-{number}")
                yield name, _play(client, folder, name, case, files, timeout_ms)
        finally:
            client.stop_kernel()


def expected_path(name: str) -> str:
    return f"expected/{name}.json"


def compare(name: str, result: str, files: Files) -> Finding:
    path = expected_path(name)
    diff = diff_of(files.get(path, b"").decode("utf-8-sig", errors="replace"), result, path, "replayed")
    return judged(name, diff and ("The result has changed." if path in files else "It has no expected result."), diff)


def _play(client: Client, folder: Path, name: str, case: Case, files: Files, timeout_ms: int) -> str:
    root = folder / "workspace"
    root.mkdir(parents=True)
    before = {folder / path: content for path, content in files.items() if path.startswith("workspace/")}
    for path, content in before.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)

    settings = SessionSettings(root=str(root), authority=AUTHORITY_READ_ONLY)
    settings.engine.kind = case.engine
    requests: list[Any] = []
    with ExitStack() as stand_ins:
        if case.engine == "hosted":
            settings.engine.base_url = stand_ins.enter_context(_scripted_model(folder, name, case, requests))
            settings.engine.model = "scripted"
        else:
            settings.worker.command = _replay_program(folder, case)
        result = _run_turn(client, folder.name, settings, case, timeout_ms)

    after = {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}
    result["changed_files"] = sorted(str(path) for path in before | after if before.get(path) != after.get(path))
    result["model_requests"] = [_what_the_model_saw(request["body"]) for request in requests]
    text = json.dumps(result, indent=2) + "\n"
    for varying, placeholder in [(settings.engine.base_url, "{model}"), (str(root), "{root}")]:
        text = text.replace(json.dumps(varying)[1:-1], placeholder) if varying else text
    return text


def _run_turn(client: Client, session: str, settings: SessionSettings, case: Case, timeout_ms: int) -> dict[str, Any]:
    environment = Environment(
        variables={name: os.fsencode(os.environ[name]) for name in _VARIABLES if name in os.environ}
    )
    client.sessions.OpenSession(OpenSessionRequest(name=session, settings=settings, environment=environment))
    request = RunTurnRequest(attempt_id=uuid.uuid4().hex, session=session, prompt=case.prompt, environment=environment)
    turn = Turn(client, request)
    deadline = threading.Timer(timeout_ms / 1000, turn.cancel)
    deadline.start()
    entries: list[LogEntry] = []
    said = ""
    try:
        for entry in turn:
            entries.append(entry)
            said += entry.text
            if entry.text and case.interrupt_after and case.interrupt_after in said:
                turn.interrupt()
    finally:
        deadline.cancel()
    if not turn.attempt.ended_ms:
        return {"error": f"The turn had not ended after {format_duration(timeout_ms)}.", "streamed": said}

    effects = {entry.effect.effect_id: entry.effect for entry in entries if entry.HasField("effect")}
    return _kept("attempt", turn.attempt) | {
        "agent": turn.attempt.agent.name,
        "streamed": said,
        "effects": [_kept("effect", effect) for effect in effects.values()],
        "approvals": [_kept("approval", entry.approval) for entry in entries if entry.HasField("approval")],
        "claims": [_kept("claim", entry.claim) for entry in entries if entry.HasField("claim")],
        "diagnostics": [entry.diagnostic for entry in entries if entry.diagnostic],
        "conversation": [_kept("message", message) for message in client.list_messages(session)],
    }


def _kept(kind: str, record: Any) -> dict[str, Any]:
    whole = to_json(record)
    if "usage" in whole:
        whole["usage"] = {name: whole["usage"][name] for name in _USAGE_FIELDS}
    return {field: whole[field] for field in _FIELDS[kind] if whole[field]}


def _what_the_model_saw(body: Any) -> dict[str, Any]:
    """Less the system prompt and the tools' descriptions, whose wording is no part of the contract."""
    return {
        "tools": " ".join(tool["function"]["name"] for tool in body.get("tools", [])),
        "messages": [message for message in body["messages"] if message["role"] != "system"],
    }


@contextmanager
def _scripted_model(folder: Path, name: str, case: Case, requests: list[Any]) -> Iterator[str]:
    """Yield its base URL. Afterwards `requests` has all that it was sent."""
    script = folder / "model.json"
    script.write_text(json.dumps(case.model))
    command = [sys.executable, "-P", "-m", "supervisor_agents.scripted", str(script)]
    pipe = subprocess.PIPE
    with (
        subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True, start_new_session=True) as model,
        ThreadPoolExecutor() as readers,
    ):
        assert model.stdin and model.stdout and model.stderr
        complaint = readers.submit(model.stderr.read)
        if not (base_url := model.stdout.readline().strip()):
            cause = complaint.result().rpartition(f"{script}: ")[2].partition("[type=")[0]
            raise InvalidArgument(f"The `model` of cases/{name}.json cannot be played: {one_line(cause, 300)}")
        lines = readers.submit(model.stdout.readlines)
        try:
            yield base_url
        finally:
            model.stdin.close()
        requests += map(json.loads, lines.result())


def _replay_program(folder: Path, case: Case) -> str:
    runs, program = folder / "agent.json", folder / "agent"
    runs.write_text(json.dumps([run.model_dump() for run in case.agent]))
    command = shlex.join([sys.executable, "-P", "-m", "supervisor_agents.scripted.replay", str(runs)])
    program.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    program.chmod(0o700)
    return str(program)
