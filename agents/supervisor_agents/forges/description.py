"""The words of a pull request, and of its commit status. What the agent says is kept apart from what was seen."""

import hashlib
import re
from collections.abc import Iterator, Sequence

from supervisor_agents.forges.public_text import PublicText
from supervisor_proto.runtime.records.job_status import (
    describe_failure,
    describe_finding,
    failed_before,
    fails_its_check,
)
from supervisor_proto.runtime.words import count, word
from supervisor_proto.v1.forges_pb2 import CommitStatus, PullText, StatusState
from supervisor_proto.v1.jobs_pb2 import Job
from supervisor_proto.v1.proof_pb2 import FINDING_KIND_UNTESTED, TEST_EDIT_KIND_ADDED, CodeHunk, Grade
from supervisor_proto.v1.pulls_pb2 import Push

_BEGIN, _END = "<!-- agent-supervisor {} -->", "<!-- /agent-supervisor -->"
_OUR_PART = re.compile(rf"{_BEGIN.format('([0-9a-f]+)')}.*?{_END}", re.DOTALL)
_ITEMS_LISTED = 15
_FINDING_CHARS = 1000
_SUMMARY_CHARS = 8000

_GRADES = {
    Grade.GRADE_PROVEN: (StatusState.STATUS_STATE_SUCCESS, "the check passes, and fails without this change"),
    Grade.GRADE_PASSES: (StatusState.STATUS_STATE_SUCCESS, "the check passes, but the change is not proven"),
    Grade.GRADE_SUSPECT: (StatusState.STATUS_STATE_FAILURE, "the check passes, but there are findings against it"),
}
_NO_GRADE = (StatusState.STATUS_STATE_NO_RESULT, "no check was run")
_FAILS = (StatusState.STATUS_STATE_FAILURE, "the check fails")


def status_of(job: Job, commit: str) -> CommitStatus:
    state, meaning = _standing(job)
    return CommitStatus(commit=commit, state=state, text=f"{word(Grade, job.proof.grade)}: {meaning}")


def describe(job: Job, pushes: Sequence[Push], earlier: Sequence[Job], public: PublicText) -> PullText:
    """`pushes` ends with the commit that the evidence is about."""
    first, *later = [push.summary for push in pushes if push.summary] or [f"Job {job.name}"]
    summary = public.markdown(first)[:_SUMMARY_CHARS]
    parts = ["### Summary", "In the agent's words:", "\n".join(f"> {line}".rstrip() for line in summary.split("\n"))]
    if later:
        subjects = [f"- {public.markdown(each.splitlines()[0])}" for each in later[-_ITEMS_LISTED:]]
        parts += ["Since then:", "\n".join(subjects)]
    if job.spec.issue.number:
        parts.append(f"Closes #{job.spec.issue.number}")
    for each in earlier:
        source = each.publication.pull.url or f"the job {public.code(each.name)}"
        parts.append(f"It builds on {source}, and holds any of that work that is not merged yet.")
    parts += ["### Evidence", f"From commands that Agent Supervisor ran itself, on the files of {pushes[-1].commit}."]
    parts.append("\n".join(_evidence(job, public)))

    text = "\n\n".join(parts)
    digest = hashlib.sha256(text.encode()).hexdigest()[:16]
    title = public.plain(first.partition("\n")[0])
    return PullText(title=title, part=f"{_BEGIN.format(digest)}\n\n{text}\n\n{_END}", digest=digest)


def digest_in(body: str) -> str:
    found = _OUR_PART.search(body)
    return found[1] if found else ""


def with_part(body: str, part: str) -> str:
    """People tick a template's boxes and add notes, so only our own part of a description is replaced."""
    if found := _OUR_PART.search(body):
        return body[: found.start()] + part + body[found.end() :]
    return f"{part}\n\n{body}".strip()


def _standing(job: Job) -> tuple[StatusState.ValueType, str]:
    return _FAILS if fails_its_check(job) else _GRADES.get(job.proof.grade, _NO_GRADE)


def _evidence(job: Job, public: PublicText) -> Iterator[str]:
    proof = job.proof
    _, meaning = _standing(job)
    yield f"- **Grade:** {word(Grade, proof.grade)} ({meaning})"
    if job.spec.check:
        yield f"- **Check:** {public.code(job.spec.check)} {_check_outcome(job)}"
    added = proof.tests.added or [
        "::".join(filter(None, [edit.path, edit.name]))
        for edit in proof.outline.test_edits
        if edit.kind == TEST_EDIT_KIND_ADDED
    ]
    findings = [describe_finding(each) for each in proof.findings if each.kind != FINDING_KIND_UNTESTED]
    if proof.HasField("tests"):
        yield from _listed("Tests fixed", [public.code(each) for each in proof.tests.fixed])
    yield from _listed("Tests added", [public.code(each) for each in added])
    yield from _listed("Findings", [public.markdown(" ".join(each.split()))[:_FINDING_CHARS] for each in findings])
    if proof.untested or (proof.has_searched and proof.change_is_needed and not proof.untried_hunks):
        yield from _listed("Untested hunks", [public.code(_place_of(each)) for each in proof.untested])
    else:
        yield "- **Untested hunks:** not searched for"
    if proof.untested and proof.untried_hunks:
        yield f"  - The search ended with {count(proof.untried_hunks, 'hunk')} not tried."


def _check_outcome(job: Job) -> str:
    if fails_its_check(job):
        return f"{describe_failure(job.check)}."
    outcome = "passed"
    if job.check.tests.only_known_failures:
        outcome = f"passed, but for {count(job.check.tests.failed, 'known failure')}"
    return f"{outcome}. It failed before any work." if failed_before(job) else f"{outcome}."


def _listed(label: str, items: Sequence[str]) -> Iterator[str]:
    yield f"- **{label}:**" if items else f"- **{label}:** none"
    yield from (f"  - {item}" for item in items[:_ITEMS_LISTED])
    if len(items) > _ITEMS_LISTED:
        yield f"  - and {len(items) - _ITEMS_LISTED:,} more"


def _place_of(hunk: CodeHunk) -> str:
    last_line = f"-{hunk.line + hunk.line_count - 1}" if hunk.line_count > 1 else ""
    return f"{hunk.path}:{hunk.line}{last_line}"
