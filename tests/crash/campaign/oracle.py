"""Checks the guarantees against what the product cannot rewrite: the model's requests, marks, and the process table."""

from collections import Counter
from contextlib import suppress

import psutil

from supervisor_proto.runtime.records import board
from supervisor_proto.v1.common_pb2 import ROLE_ASSISTANT, ROLE_USER
from supervisor_proto.v1.jobs_pb2 import ListJobsRequest
from supervisor_proto.v1.lanes_pb2 import BOARD_VIEW_ALL
from supervisor_proto.v1.records_pb2 import (
    APPROVAL_STATUS_ALLOWED,
    APPROVAL_STATUS_DENIED,
    ATTEMPT_STATUS_COMPLETED,
    EFFECT_STATUS_RESOLVED_APPLIED,
    EFFECT_STATUS_RESOLVED_NOT_APPLIED,
    EFFECT_STATUS_SUCCEEDED,
)
from tests.support.world import KEY, is_alive


def breaches(load):
    """Each starts with the guarantee's name. The kernel must be running, with nothing left to do."""
    with load.world.client as client:
        sessions = {each.name: client.list_attempts(each.name) for each in client.list_sessions(all=True)}
        marks = load.marks()
        yield from _effects(load, client, marks)
        yield from _model_calls(load, sessions)
        yield from _conversations(load, client, sessions)
        yield from _lanes(load, client, [name for name, *_ in marks])
        yield from _jobs(client)
        yield from _acts(load, client, sessions, [name for name, *_ in marks])
    if KEY.encode() in b"".join(path.read_bytes() for path in load.world.state.parent.rglob("*") if path.is_file()):
        yield "secrets stay in memory: the key is in the state folder"


def processes_of(world):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("HOME") == str(world.home) and is_alive(process):
                found.append(process)
    return found


def _effects(load, client, marks):
    effects = {each.effect_id: each for each in client.list_effects()}
    for name, times in Counter(name for name, *_ in marks).items():
        if times > 1:
            yield f"never twice: {name} ran {times} times"
        if name in load.forbidden:
            yield f"{'fenced' if name == 'late' else 'authority'}: {name} ran"
    ran = {mark[1] for mark in marks if len(mark) > 1}
    for effect_id in ran:
        if effect_id not in effects or not effects[effect_id].dispatched_ms:
            yield f"journal first: effect {effect_id} ran, and is not on record as dispatched"
    written = load.world.root / "written.txt"
    for effect in effects.values():
        if effect.tool == "terminal" and effect.status == EFFECT_STATUS_SUCCEEDED and effect.effect_id not in ran:
            yield f"claims are not evidence: effect {effect.effect_id} is recorded as run, and left no mark"
        says = {
            EFFECT_STATUS_SUCCEEDED: True,
            EFFECT_STATUS_RESOLVED_APPLIED: True,
            EFFECT_STATUS_RESOLVED_NOT_APPLIED: False,
        }
        if effect.write.path == written.name and says.get(effect.status, written.exists()) != written.exists():
            yield "claims are not evidence: the record of a write disagrees with the disk"
    if written.exists() and written.read_text() != "whole\n" * 1000:
        yield "atomic writes: the file is torn"
    approvals = {each.approval_id: each.status for each in client.list_approvals(all=True)}
    for approval_id, allowed in load.answers.items():
        if approvals.get(approval_id) != (APPROVAL_STATUS_ALLOWED if allowed else APPROVAL_STATUS_DENIED):
            yield f"nothing acknowledged is lost: the answer to approval {approval_id}"


def _model_calls(load, sessions):
    for text, times in Counter(request.text for request in load.world.model.requests).items():
        if times > 1 + sum(resumes for name, resumes in load.resumes.items() if f"<{name}>" in text):
            yield f"never twice: the model was sent one request {times} times"
    for name in load.chats:
        if any(f"<{name}>" in request.text for request in load.world.model.requests) and not sessions.get(name):
            yield f"journal first: the model was called for {name}, which has no attempt"


def _conversations(load, client, sessions):
    for name, attempts in sessions.items():
        if any(not attempt.ended_ms for attempt in attempts):
            yield f"no silent death: {name} still has a running attempt"
        messages = client.list_messages(name)
        turns = [each for each in attempts if not (each.is_own_command or each.retry_of)]
        completed = [each for each in turns if each.status == ATTEMPT_STATUS_COMPLETED]
        answers = sum(each.role == ROLE_ASSISTANT and not each.tool_calls for each in messages)
        prompts = sum(each.role == ROLE_USER for each in messages)
        if answers != len(completed) or prompts != sum(not each.turn_id for each in completed):
            yield f"whole turns: {name} has {prompts} prompts and {answers} answers from {len(completed)} attempts"
    for name, chat in load.chats.items():
        was_told = chat.process.returncode in (0, 1) and chat.stdout and chat.json["status"] == "completed"
        if was_told and chat.json["text"] not in [each.text for each in client.list_messages(name)]:
            yield f"nothing acknowledged is lost: the turn of {name}"
    last = next((each for each in reversed(load.world.model.requests) if "<again-1>" in each.text), None)
    children = [each for each in client.list_delegations() if each.background]
    if last and (times := last.text.count("Delegated task")) != len(children):
        yield f"delivered once: {len(children)} children, and the parent's model was given {times} results"


def _lanes(load, client, marked):
    lanes = {each.lane: each for each in client.board("fleet", view=BOARD_VIEW_ALL).lanes}
    for name, dispatch in load.lanes.items():
        lane, code = lanes.get(name), dispatch.process.returncode
        if name in marked and not lane:
            yield f"journal first: {name} ran, and is not on the board"
        elif lane and lane.state not in board.TERMINAL:
            yield f"no silent death: {name} has ended, and is shown as live"
        elif lane and name in marked and code >= 0 and (not lane.HasField("exit_code") or lane.exit_code != code):
            yield f"nothing acknowledged is lost: {name} exited with {code}, and the board has {lane.reason}"


def _jobs(client):
    for page in client.jobs.ListJobs(ListJobsRequest()):
        for job in page.jobs:
            if not job.settled:
                yield f"no silent death: job {job.name} is stuck: {job.reason}"


def _acts(load, client, sessions, marked):
    yield from (f"a fault of ours: {each}" for each in load.failed_acts)
    if "interrupt" in load.acts and sum("<stopped>" in each.text for each in load.world.model.requests) > 1:
        yield "a person's stop wins: the model was called again after an interrupt"
    lost = client.list_effects(session="lost") if "lost" in sessions else []
    if "resolve" in load.acts and lost[0].resolved_by != "person":
        yield "nothing acknowledged is lost: an effect's resolution"
    if len(lost) > 2 or ("retry" in load.acts and sum(name.startswith("lost") for name in marked) != 2):
        yield f"never twice: one command and one retry made {len(lost)} effects"
    if "ack" in load.acts and client.board("fleet").lanes:
        yield "nothing acknowledged is lost: lanes are back on the board after `ack`"
    if "delete" in load.acts and "deleted" in sessions:
        yield "nothing acknowledged is lost: a deleted session is back"
