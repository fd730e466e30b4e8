"""The trailers that end a job's commit message, and say what was shown about it. Pure."""

import re
from collections.abc import Sequence

from supervisor_kernel.jobs import grading
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import InvalidArgument
from supervisor_proto.runtime.text import one_line
from supervisor_proto.runtime.words import count, word
from supervisor_proto.v1.jobs_pb2 import Job, JobStatus
from supervisor_proto.v1.proof_pb2 import GRADE_PASSES, GRADE_PROVEN, GRADE_SUSPECT, Grade

_OURS = re.compile(r"\s*(?:Evidence|Checked-with|Supervised-job)\s*:", re.IGNORECASE)
# Such as Signed-off-by and Change-Id.
_OF_OTHERS = re.compile(r"\s*[\w-]+-(?:by|id|with)\s*:", re.IGNORECASE)
# commitlint refuses a line of more than 100 characters.
_CHECK_CHARS = 80


def is_trailer(line: str) -> bool:
    return bool(re.match(r"[A-Za-z0-9-]+[ \t]*:(?!//)", line))


def is_reserved(line: str) -> bool:
    """It vouches for the commit, which is not an agent's to do."""
    return bool(_OURS.match(line) or _OF_OTHERS.match(line))


def check_message(message: str) -> None:
    if len(message.encode()) > limits.COMMIT_MESSAGE_BYTES:
        raise InvalidArgument(
            f"A commit message may be {limits.COMMIT_MESSAGE_BYTES:,} bytes at most.", field="message"
        )
    if "\0" in message or not _without_ours(message):
        raise InvalidArgument("The commit message is blank, or holds a null character.", field="message")


def evidence(job: Job, held: Sequence[Job], *, is_forced: bool, was_rewritten: bool) -> list[str]:
    """`held` land with it. `was_rewritten` means that a hook changed the files, which the trials have then not seen."""
    others = [f"Supervised-job: {each.name} (evidence: {word(Grade, grading.grade_of(each))})" for each in held]
    own = _own_evidence(job, is_forced=is_forced, was_rewritten=was_rewritten)
    return [*own, f"Supervised-job: {job.name}", *others]


def _own_evidence(job: Job, *, is_forced: bool, was_rewritten: bool) -> list[str]:
    if is_forced:
        return [f"Evidence: none; the job was {word(JobStatus, job.status)}, and a person forced the merge"]
    if not job.spec.check:
        return ["Evidence: none; the job had no check"]
    grade, fixed = grading.grade_of(job), len(job.proof.tests.fixed)
    if grade == GRADE_SUSPECT:
        shown = "suspect; the check passes, but there are findings against the work"
    elif was_rewritten:
        shown = "passes; the check passes on the files as a commit hook rewrote them"
    elif grade == GRADE_PROVEN:
        what = f"{count(fixed, 'test')} {'fails' if fixed == 1 else 'fail'}" if fixed else "the check fails"
        shown = f"proven; {what} without this change"
    else:
        shown = "passes; the check passes with this change" if grade == GRADE_PASSES else "none"
    return [f"Evidence: {shown}", f"Checked-with: {one_line(job.spec.check, _CHECK_CHARS)}"]


def with_trailers(message: str, trailers: Sequence[str]) -> str:
    """They replace any of the same names, and join a person's own, such as Signed-off-by."""
    text = _without_ours(message)
    *earlier, last_paragraph = text.split("\n\n")
    ends_in_trailers = earlier and all(map(is_trailer, last_paragraph.split("\n")))
    return text + ("\n" if ends_in_trailers else "\n\n") + "".join(f"{each}\n" for each in trailers)


def _without_ours(message: str) -> str:
    lines = [line.rstrip() for line in message.removeprefix("\ufeff").splitlines() if not _OURS.match(line)]
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip()
