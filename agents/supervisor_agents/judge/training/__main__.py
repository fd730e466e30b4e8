"""`train`. Stdin has the verdicts that were marked wrong, one to a line, in protobuf's JSON form."""

import argparse
import difflib
import os
import sys
from datetime import UTC, datetime
from pathlib import Path

from google.protobuf import json_format

from supervisor_agents.frames import merged
from supervisor_agents.judge.patterns import Document, Patterns, load_patterns, read_document, to_text
from supervisor_agents.judge.redaction import secrets_in
from supervisor_agents.judge.subcommand import emit, run_for_client
from supervisor_agents.judge.training import saving
from supervisor_agents.judge.training.labelling import from_mark, from_reply
from supervisor_agents.judge.training.learning import learn
from supervisor_agents.judge.training.mining import mine
from supervisor_proto.runtime.errors import InvalidArgument
from supervisor_proto.runtime.settings.judge_settings import PATTERNS_FILE, project_folder
from supervisor_proto.runtime.settings.observer_settings import observer_settings
from supervisor_proto.runtime.system.environment import own_environment
from supervisor_proto.runtime.system.paths import user_folder
from supervisor_proto.v1.stops_pb2 import Verdict


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--since-ms", type=int, required=True)
    parser.add_argument("--scope", choices=["user", "project"], required=True)
    parser.add_argument("--dry-run", action="store_true")
    parser.add_argument("--push-to", default="")
    arguments = parser.parse_args()
    folders = [user_folder(), project_folder(os.getcwd())] if arguments.scope == "project" else [user_folder()]
    target = folders[-1] / PATTERNS_FILE
    if arguments.scope == "project":
        saving.refuse_links(target.parent)
    patterns = _patterns([str(folder / PATTERNS_FILE) for folder in folders])

    marked = list(filter(None, (from_mark(json_format.Parse(line, Verdict())) for line in sys.stdin)))
    secrets = secrets_in(own_environment())
    pairs = mine(observer_settings(), arguments.since_ms, secrets, lambda done, total: emit("progress", [done, total]))
    labels = [from_reply(pair, patterns) for pair in pairs]
    mined = list(filter(None, labels))
    training = learn(mined, marked, patterns)

    old = read_document(target) or {}
    provenance = {"trained": datetime.now(UTC).date().isoformat(), "replies": len(mined), "marks": len(marked)}
    new = merged(old, training.changes | {"provenance": provenance}) if training.outcome == "learned" else old
    result = {
        "pairs": len(pairs),
        "sessions": len({pair.session for pair in pairs}),
        "labelled": len(mined),
        "premature": sum(example.premature for example in mined),
        "marked_wrong": len(marked),
        "before": training.before.rates(),
        "after": training.after.rates(),
        "outcome": training.outcome,
        "diff": _diff(old, new, target),
        "patterns": str(target),
        **dict.fromkeys(["revert", "dataset", "pushed_to"]),
    }
    if pairs and not arguments.dry_run:
        dataset = saving.save_dataset(user_folder() / ".dataset", zip(pairs, labels, strict=True))
        result["dataset"] = str(dataset)
        # First, so that a push that fails leaves the patterns as they were.
        if arguments.push_to:
            saving.push(dataset, arguments.push_to)
            result["pushed_to"] = arguments.push_to
    if training.outcome == "learned" and not arguments.dry_run:
        if arguments.scope == "project":
            saving.keep_out_of_git(target.parent)
        result["revert"] = saving.save_patterns(target, to_text(new))
    emit("result", result)


def _patterns(paths: list[str]) -> Patterns:
    patterns = load_patterns(paths)
    if patterns.warnings:
        raise InvalidArgument(f"{patterns.warnings[0]}\nMend or remove it before training.")
    return patterns


def _diff(old: Document, new: Document, path: Path) -> str:
    before, after = (to_text(document).splitlines(keepends=True) for document in (old, new))
    return "".join(difflib.unified_diff(before, after, str(path), str(path)))


if __name__ == "__main__":
    run_for_client(main)
