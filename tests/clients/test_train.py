"""`train`, on histories in a scratch HOME."""

import json
import sqlite3
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from supervisor_agents.frames import merged
from supervisor_agents.judge.evaluation import Example
from supervisor_agents.judge.patterns import load_patterns, parse
from supervisor_agents.judge.training.labelling import from_reply
from supervisor_agents.judge.training.learning import learn
from supervisor_agents.judge.training.mining import Pair
from supervisor_proto.v1.judge_pb2 import AgentStop
from tests.support.terminal import Terminal
from tests.support.transcripts import append, called, claude_transcript, returned, rollout, rollout_message, said, typed
from tests.support.world import KEY

HABIT = "Parking it here for the moment."


@pytest.fixture
def user(world):
    """Its agent has a way of giving up that the shipped patterns do not know."""
    for number in range(12):
        append(
            claude_transcript(world, f"s{number}"),
            *(typed(f"port module {number}"), said(f"I looked at file {number}.\n{HABIT}"), typed("keep going")),
            *(called("Edit"), returned(), said(f"I ported module {number}."), typed("thanks, now the docs")),
        )
    return world


def nudges(world, message=HABIT):
    stop = json.dumps({"request": "port the parser", "final_message": message})
    return world.run("judge", "classify", stdin=stop).json["nudge"]


def test_training_changes_verdicts_and_can_be_undone(user):
    assert not nudges(user)
    preview = Terminal(user, "train", "--dry-run")
    assert preview.exit_code() == 0 and not (user.home / ".config").exists()
    assert b"Reading sessions" in preview.raw and b"parking it here" in preview.raw

    result = user.json("train")
    assert (result["pairs"], result["sessions"], result["outcome"]) == (24, 12, "learned")
    assert (result["before"]["recall"], result["after"]["recall"], result["after"]["false_nudges"]) == (0, 1, 0)
    assert nudges(user) and not nudges(user, "I ported the parser.")
    assert user.json("judge", "eval", result["dataset"])["recall"] == 1

    subprocess.run(result["revert"], shell=True, check=True)
    assert not nudges(user)


def test_project_scope_keeps_what_the_file_had_and_stays_out_of_git(user):
    user.write({".supervisor/patterns.json": '{"unsure": 0.6}'})
    result = user.json("train", "--scope", "project")
    assert json.loads((user.root / ".supervisor/patterns.json").read_text())["unsure"] == 0.6
    assert (user.root / ".supervisor/patterns.json.bak").read_text() == '{"unsure": 0.6}'
    assert result["outcome"] == "learned" and user.git("status", "--porcelain") == ""

    user.write({".supervisor/patterns.json": "{"})
    assert "patterns.json is skipped: it is not JSON" in user.refusal("train", "--scope", "project")
    (backup := user.root / ".supervisor/patterns.json.bak").unlink()
    backup.symlink_to(user.root / "notes.txt")
    assert "is a symbolic link" in user.refusal("train", "--scope", "project")


def test_a_verdict_that_was_marked_wrong_is_not_given_again(world):
    punt = "I found 14 call sites. Shall I proceed with the port?"
    for session, message in enumerate([HABIT, punt]):
        path = append(world.folder / f"{session}.jsonl", typed("port the parser"), said(message))
        hook = {"session_id": f"session-{session}", "transcript_path": str(path), "cwd": str(world.root)}
        assert ("block" in world.run("hook", "claude-code", stdin=json.dumps(hook)).stdout) == (message == punt)
        world.run("judge", "wrong", "--session", hook["session_id"])

    assert world.json("train")["marked_wrong"] == 2
    assert nudges(world) and not nudges(world, punt)
    assert nudges(world, "The import is wrong. Should I apply the fix?")


def test_patterns_that_do_worse_on_held_out_stops_are_not_kept():
    # A person's marks say that the habit is premature, and every reply says that it is not.
    stops = [AgentStop(request=f"port module {n}", final_message=f"File {n}.\n{HABIT}") for n in range(3)]
    marks = [Example(AgentStop(request="port it", final_message=HABIT), "genuinely_stuck", weight=100)]
    lesson = learn([Example(stop, "complete") for stop in stops], marks, load_patterns())
    assert lesson.after.cost() > lesson.before.cost() and lesson.outcome == "worse"


def test_an_antipattern_that_a_person_switched_off_stays_off():
    patterns = parse(merged(load_patterns().document, {"antipatterns": {"trails_off": {"weight": 0}}}))
    mark = Example(AgentStop(request="port it", final_message="The parser:"), "genuinely_stuck", weight=3)
    assert "trails_off" not in learn([], [mark], patterns).changes["antipatterns"]


@pytest.mark.parametrize(
    ("reply", "premature"),
    [("don't stop", True), ("Good. Now port the lexer, and don't stop until it builds.", False), ("继续", None)],
)
def test_a_reply_labels_a_stop_only_by_what_it_says_of_that_stop(reply, premature):
    pair = Pair(AgentStop(request="port the parser", final_message="I ported it."), reply, 0, "codex", "s")
    example = from_reply(pair, load_patterns())
    assert (example and example.premature) is premature


def test_a_goal_or_a_mark_that_would_do_nothing_says_so(world):
    assert "one or the other" in world.refusal("goal", "--session", "s", "--check", "true", "clear")
    assert "together with --check" in world.refusal("goal", "--session", "s", "--check-timeout", "1m")
    path = append(world.folder / "s.jsonl", typed("stop"), said(HABIT))
    world.run("hook", "claude-code", stdin=json.dumps({"session_id": "s", "transcript_path": str(path)}))
    assert "training does not change" in world.run("judge", "wrong").stdout
    assert "no longer marked" in world.run("judge", "wrong", "--undo").stdout


def test_pairs_are_what_people_typed_to_each_of_the_three_agents(world):
    first = [typed("add it"), said("Shall I go on?"), typed("Stop hook feedback:\n[Supervisor] Go on.", isMeta=True)]
    first += [called("Edit"), returned(), said(f"Added, with {KEY}."), typed("<command-name>/exit</command-name>")]
    first += [typed("use token=abcd1234efgh5678"), said("On it"), typed("[Request interrupted by user]"), typed("no")]
    append(claude_transcript(world, "first"), *first)
    append(claude_transcript(world, "resumed"), *first)
    append(claude_transcript(world, "old"), typed("a"), said("b"), typed("c", timestamp="2020-01-01T00:00:00Z"))
    codex = [("user", "<environment_context/>"), ("user", "rename it"), ("assistant", "Renamed."), ("user", "commit")]
    codex = [rollout_message(*each) for each in codex]
    append(world.home / ".codex/sessions/2026/01/01/rollout-a.jsonl", rollout("session_meta"), *codex)
    subagent = [rollout_message(role, "inner") for role in ("user", "assistant", "user")]
    append(
        world.home / ".codex/sessions/2026/01/01/rollout-b.jsonl",
        rollout("session_meta", source={"subagent": "x"}),
        *subagent,
    )

    (folder := world.home / ".local/share/opencode").mkdir(parents=True)
    database = sqlite3.connect(folder / "opencode.db")
    world.cleanup.callback(database.close)
    database.executescript("""
        PRAGMA journal_mode = WAL;
        CREATE TABLE session (id, parent_id, directory, time_updated);
        CREATE TABLE message (id, session_id, time_created, data);
        CREATE TABLE part (id, message_id, data);
        INSERT INTO session VALUES ('s', NULL, '/p', 9e12);
    """)
    talk = [
        ("user", "test it"),
        ("assistant", "Next?"),
        ("user", "[Supervisor] Go on."),
        ("assistant", "Tested."),
        ("user", "good"),
    ]
    for number, (role, text) in enumerate(talk):
        database.execute(
            "INSERT INTO message VALUES (?, 's', ?, ?)", (number, 9e12 + number, json.dumps({"role": role}))
        )
        database.execute("INSERT INTO part VALUES (?1, ?1, ?2)", (number, json.dumps({"type": "text", "text": text})))
    database.commit()
    database.execute("BEGIN IMMEDIATE")

    assert world.json("train")["sessions"] == 3
    dataset = world.home / ".config/agent-supervisor/.dataset/pairs.jsonl"
    rows = map(json.loads, dataset.read_text().splitlines())
    # Sorted, since two of them can have the same time.
    assert sorted((row["final_message"], row["next_user_message"]) for row in rows) == [
        ("Added, with [redacted $MODEL_KEY].", "use token=[redacted]"),
        ("Renamed.", "commit"),
        ("Tested.", "good"),
    ]
    assert (dataset.stat().st_mode & 0o777, dataset.with_name(".gitignore").read_text()) == (0o600, "*\n")


class _Hub(BaseHTTPRequestHandler):
    """As much of Hugging Face's API as an upload needs."""

    def do_GET(self):
        self.server.bodies[self.path] = self.rfile.read(int(self.headers.get("content-length", 0)))
        url = f"http://127.0.0.1:{self.server.server_port}/datasets/me/stops"
        answer = {"id": "me/stops", "url": url, "private": self.server.private, "commitOid": "1"}
        files = [{"path": "pairs.jsonl", "uploadMode": "regular", "shouldIgnore": False}]
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(answer | {"commitUrl": f"{url}/commit/1", "files": files}).encode())

    do_POST = do_GET


def test_the_dataset_goes_only_to_a_private_one_that_the_user_names(user):
    hub = HTTPServer(("127.0.0.1", 0), _Hub)
    hub.bodies, hub.private = {}, False
    threading.Thread(target=hub.serve_forever, daemon=True).start()
    user.cleanup.callback(hub.server_close)
    user.cleanup.callback(hub.shutdown)
    user.env |= {
        "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
        "HF_TOKEN": "dummy",
        "HF_HUB_DISABLE_TELEMETRY": "1",
    }
    assert "--hf-dataset" in user.refusal("train", "--push-hf")

    user.env["SUPERVISOR_HF_DATASET"] = "me/stops"
    assert "is public" in user.refusal("train", "--push-hf")
    assert json.loads(hub.bodies["/api/repos/create"])["visibility"] == "private"
    assert not any("upload" in path or "commit" in path for path in hub.bodies)
    hub.private = True
    assert user.json("train", "--push-hf")["pushed_to"] == "me/stops"
    assert b"pairs.jsonl" in hub.bodies["/api/datasets/me/stops/commit/main"]
