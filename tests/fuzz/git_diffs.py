"""Our readers of Git's diffs, on what real Git prints for odd names and odd lines."""

import functools
import os
import re
import tempfile
from pathlib import Path

from supervisor_agents.git.hunks import hunks_between
from supervisor_agents.git.runner import Git
from supervisor_agents.proof import diffs
from supervisor_proto.v1.common_pb2 import Environment
from supervisor_proto.v1.tool_host_pb2 import Workspace

LINES = ["a\n", "b\n", "\n", "c", "\r\n", "\x0c", "@@ -1 +1 @@\n", "diff --git a/x b/x\n", "--- a\n", "+", "\\ No\n"]
NAME_PARTS = ["a", "b", " ", "\t", "\n", '"', "\\", "é", "\udcff", "-", ":", "*", "1\t1\t", "\n@@ ", " b", "=>"]


def git_diffs(choices):
    """Each file's patch leads from its old text to its new, and has as many lines as were counted."""
    git = _repository()
    names = sorted({choices.text(NAME_PARTS, 3) + "x" for _ in range(3)})
    texts = [choices.text(LINES, 12) for _ in range(4)]
    blobs = [git.text("hash-object", "-w", "--stdin", stdin=text.encode()) for text in texts]
    text_of = dict(zip(blobs, texts, strict=True))
    # A file may be absent, edited, renamed, or turned into a link.
    entries = [None, *(f"100644 blob {blob}" for blob in blobs), f"120000 blob {blobs[0]}"]
    before, after = ({name: choices.one_of(entries) for name in names} for _ in range(2))
    old, new = _tree(git, before), _tree(git, after)

    changed = diffs._list_changes(git, old, new, "--find-renames")
    assert set(diffs._pathspecs(changed)) == {name for name in names if before[name] != after[name]}
    counts = diffs._line_counts(git, old, new, "--find-renames", changed)
    for each, patch in diffs._patches(git, old, new, [each for each in changed if any(counts[each.path])]):
        if each.old.exists and each.new.exists and each.old.mode != each.new.mode:
            continue
        assert applied(patch.decode(), text_of.get(each.old.object_id, "")) == text_of.get(each.new.object_id, "")
        marks = [line[:1] for line in patch.split(b"\n")]
        assert counts[each.path] == (marks.count(b"+"), marks.count(b"-"))

    lines = [line.encode() for line in _lines(texts[0])]
    for hunk in reversed(hunks_between(git, blobs[0], blobs[1])):
        lines[hunk.start : hunk.end] = hunk.lines
    assert b"".join(lines).decode() == texts[1]


def applied(hunks, text):
    old, new, position = _lines(text), [], 0
    for line in re.findall(r"[^\n]*\n(?:\\ No newline at end of file\n)?", hunks):
        line = line.removesuffix("\n\\ No newline at end of file\n")
        if header := re.match(r"@@ -(\d+)(?:,(\d+))?", line):
            start = int(header[1]) - (header[2] != "0")
            new, position = new + old[position:start], start
            continue
        if line[0] != "+":
            assert old[position] == line[1:]
            position += 1
        if line[0] != "-":
            new.append(line[1:])
    return "".join(new + old[position:])


def _lines(text):
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def _tree(git, entries):
    listed = "".join(f"{entry}\t{name}\0" for name, entry in entries.items() if entry)
    return git.text("mktree", "-z", stdin=os.fsencode(listed))


@functools.cache
def _scratch():
    return tempfile.TemporaryDirectory()


@functools.cache
def _repository():
    environment = Environment(variables={"PATH": os.environb[b"PATH"], "GIT_CONFIG_NOSYSTEM": b"1"})
    git = Git(Workspace(environment=environment), Path(_scratch().name))
    git.output("init", "--quiet")
    return git
