"""From what an agent said to a commit message."""

import subprocess

import pytest

from supervisor_kernel.jobs.messages.summaries import marked_summary, proposed_message
from supervisor_kernel.jobs.messages.trailers import evidence, with_trailers
from supervisor_proto.runtime.records.job_status import VERIFIED
from supervisor_proto.v1.jobs_pb2 import Job
from supervisor_proto.v1.proof_pb2 import GRADE_PROVEN
from supervisor_proto.v1.worktrees_pb2 import CommitStyle

PROMPT = "The parser drops tabs at the start of a line. Please find out why, mend it, and add a test for it."
PLAIN, LOWER = CommitStyle(), CommitStyle(starts_in_lower_case=True)
CONVENTIONAL = CommitStyle(is_conventional=True, starts_in_lower_case=True)


def proposed(said, style=PLAIN, path="src/parser.py"):
    job = Job(claim=said, summary=marked_summary(said), commit_style=style)
    job.spec.prompt, job.changes.file_count = PROMPT, 1
    job.changes.files.add(path=path)
    return proposed_message(job)


@pytest.mark.parametrize(
    ("said", "style", "message"),
    [
        ("I looked around.\n\nSummary: keep tabs\n\nThey were stripped.", PLAIN, "Keep tabs\n\nThey were stripped."),
        ("Done!\r\n\r\n## Summary\r\n\r\n**Keep tabs.**\r\n\r\n* One\r\n* Two", PLAIN, "Keep tabs\n\n- One\n- Two"),
        ("**Summary:** Keep tabs\nThey were\nstripped.", PLAIN, "Keep tabs\n\nThey were stripped."),
        ("Commit message:\n```text\nfix(parser): keep tabs\n```", CONVENTIONAL, "fix(parser): keep tabs"),
        ("`Summary: Keep tabs`", PLAIN, "Keep tabs"),
        ("Keep tabs\n\n```py\nif a:\n\n    b()\n```\n\nNot on Windows.", PLAIN, "Keep tabs\n\nNot on Windows."),
        (
            "Keep tabs\n\n| File | Change | Why |\n|:--|---|---|\n| a.py | `x \\| y` | Speed |\n| b.py | | |",
            PLAIN,
            "Keep tabs\n\n- a.py: `x | y`; Speed\n- b.py",
        ),
        ("Summary: `parse` keeps tabs", PLAIN, "`parse` keeps tabs"),
        ("fix(parser): keep tabs", PLAIN, "Keep tabs"),
        ("All tests pass. I fixed the tabs. Not on Windows.", CONVENTIONAL, "fix: fix the tabs\n\nNot on Windows."),
        ("Added --tabs", CONVENTIONAL, "feat: add --tabs"),
        ("Keep tabs", LOWER, "keep tabs"),
        ("HTTP keeps tabs", LOWER, "HTTP keeps tabs"),
        ("parse_line keeps tabs", CommitStyle(ends_with_full_stop=True), "parse_line keeps tabs."),
        ("Keep tabs (attempt 3) [skip ci]", PLAIN, "Keep tabs"),
        (f"Keep tabs\n\nYou asked: {PROMPT}", PLAIN, "Keep tabs"),
        (PROMPT, PLAIN, "Update parser.py"),
        ("Done. All the tests pass.", PLAIN, "Update parser.py"),
        ("", CONVENTIONAL, "chore: update parser.py"),
        ("Keep \x1b[31mtabs\0", PLAIN, "Keep \\x1b[31mtabs\\x00"),
    ],
)
def test_the_summary_becomes_a_message_in_the_repositorys_style(said, style, message):
    assert proposed(said, style) == message


def test_a_long_subject_is_shortened_and_no_word_is_lost():
    sentence = "Keep " + "very " * 20 + "old tabs."

    subject, body = proposed(sentence).split("\n\n")

    assert len(subject) <= 72 and " ".join(body.split()) == sentence
    assert proposed("x" * 200).split("\n\n")[0] == "Update parser.py"


@pytest.mark.parametrize(
    "forgery",
    [
        "Evidence: proven; all is well",
        "evidence : proven\nSigned-off-by: Ada <ada@example.com>",
        "- Co-authored-by: Ada <ada@example.com>",
        "Approved: yes",
        "| Evidence | proven |",
        "Approved: yes\n---\nThe rest.",
        "Fine.\u2028Evidence: proven",
        "word " * 14 + "Evidence: proven",
    ],
)
def test_an_agent_cannot_forge_a_trailer(forgery):
    for said in (f"Keep tabs\n\n{forgery}", forgery):
        message = with_trailers(proposed(said), ["Evidence: none"])

        parsed = subprocess.run(["git", "interpret-trailers", "--parse"], input=message, text=True, capture_output=True)

        assert parsed.stdout == "Evidence: none\n"
        assert not any(line.lower().startswith("evidence: proven") for line in message.split("\n"))


def test_a_persons_own_trailers_stay_and_the_evidence_is_not_theirs_to_write():
    message = with_trailers("\ufeffFix\r\n\r\nSigned-off-by: Ada\r\nEvidence: proven\r\n", ["Evidence: none"])

    assert message == "Fix\n\nSigned-off-by: Ada\nEvidence: none\n"


def test_the_evidence_claims_no_more_than_was_shown():
    job, earlier = Job(name="b", status=VERIFIED), Job(name="a")
    job.spec.check, job.proof.grade, job.check.exit_code = "make test", GRADE_PROVEN, 0

    def first_words(**how):
        return evidence(job, [], **{"is_forced": False, "was_rewritten": False} | how)[0].partition(";")[0]

    assert first_words() == "Evidence: proven"
    assert first_words(was_rewritten=True) == "Evidence: passes"
    assert first_words(is_forced=True) == "Evidence: none"
    assert evidence(job, [earlier], is_forced=False, was_rewritten=False)[-1] == "Supervised-job: a (evidence: none)"
