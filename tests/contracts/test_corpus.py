import hashlib
import json
import shutil

import pytest

from supervisor_clients.contracts.pins import SHIPPED

CASES = [
    *("acp-turn", "cancellation", "codex-turn", "denied-tool", "malformed-arguments", "parallel-tools"),
    *("plain-answer", "provider-error", "truncated-reply", "unknown-tool"),
]


@pytest.fixture
def corpus(warm):
    return shutil.copytree(SHIPPED, warm.folder / "corpus")


def failures(world, *args):
    checks = world.json("contract", "check", *args, exit_code=1)["checks"]
    return {check["name"]: check for check in checks if check["status"] == "failed"}


def test_the_shipped_corpus_passes_and_leaves_no_record(world):
    result = world.json("contract", "check")

    assert [(each["name"], each["status"]) for each in result["checks"]] == [
        (name, "passed") for name in ["SHA256SUMS", *CASES]
    ]
    assert not world.state.exists()
    assert not list((world.folder / "tmp").iterdir())


def test_a_changed_byte_fails_with_a_diff(warm, corpus):
    (corpus / "workspace" / "notes.txt").write_text("jello\n")

    diff = failures(warm, corpus)["workspace/notes.txt"]["diff"]

    assert "-hello" in diff and "+jello" in diff


def test_missing_extra_and_resaved_files_are_each_named(warm, corpus):
    (corpus / "cases" / "cancellation.json").unlink()
    (corpus / "cases" / "mine.json").write_text("{}")
    (corpus / "workspace" / "notes.txt").write_bytes(b"hello\r\n")

    assert {name: check["detail"] for name, check in failures(warm, corpus).items()} == {
        "cases/cancellation.json": "It is pinned, and missing.",
        "cases/mine.json": "It is not pinned.",
        "workspace/notes.txt": "Its line endings or byte order mark have changed.",
    }


def test_a_changed_result_fails_with_a_diff(warm):
    corpus = warm.folder / "mine"
    (corpus / "cases").mkdir(parents=True)
    case = {"about": "A greeting.", "prompt": "Hi", "model": [{"text": "Hello."}]}
    (corpus / "cases" / "hi.json").write_text(json.dumps(case))
    warm.run("contract", "check", "--pin", corpus)
    # As if an earlier version had answered otherwise: the pins hold, and only the replay can tell.
    expected, pins = corpus / "expected" / "hi.json", corpus / "SHA256SUMS"
    old = expected.read_bytes()
    new = old.replace(b'"completed"', b'"failed"')
    expected.write_bytes(new)
    pins.write_text(pins.read_text().replace(hashlib.sha256(old).hexdigest(), hashlib.sha256(new).hexdigest()))

    diff = failures(warm, corpus)["hi"]["diff"]

    assert '-  "status": "failed"' in diff and '+  "status": "completed"' in diff


def test_a_folder_that_is_no_corpus_is_refused(warm):
    assert "is not a corpus" in warm.refusal("contract", "check", warm.root)
