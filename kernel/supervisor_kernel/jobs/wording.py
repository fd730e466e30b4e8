"""What a job says to its agent, and of itself."""

from collections.abc import Sequence

from supervisor_kernel.effects.rules import describe_allowed
from supervisor_proto.runtime.job_status import describe_failure, passed
from supervisor_proto.runtime.judge_settings import NUDGE_MARK
from supervisor_proto.runtime.text import one_line
from supervisor_proto.runtime.words import count
from supervisor_proto.v1.common_pb2 import AUTHORITY_FULL
from supervisor_proto.v1.git_pb2 import CHANGE_KIND_ADDED
from supervisor_proto.v1.jobs_pb2 import CommandRun, Job, JobSpec

CARRY_ON = "Carry on with the task."

_NAMED = 3


def some(paths: Sequence[str]) -> str:
    more = f" and {len(paths) - _NAMED:,} more" if len(paths) > _NAMED else ""
    return ", ".join(map(one_line, paths[:_NAMED])) + more


def last_words(run: CommandRun) -> str:
    # The very last line is the tool host's own, with the exit code.
    said = [line for line in run.output.splitlines()[:-1] if line.strip()]
    return f"It ended with: {one_line(said[-1], 200)}" if said else ""


def brief(spec: JobSpec) -> str:
    """It follows the prompt."""
    lines = [f"{NUDGE_MARK} You are working unattended. Ask only if you cannot go on without a person's decision."]
    if spec.check:
        lines.append(f"When you stop, the supervisor runs `{spec.check}`, which must exit 0.")
    if spec.protect:
        lines.append(f"Do not change these paths: {', '.join(spec.protect)}.")
    if spec.options.unattended and spec.settings.authority != AUTHORITY_FULL:
        lines.append(describe_allowed(spec.options))
    return " ".join([*lines, *([] if spec.in_place else ["The supervisor commits your work."])])


def failed_check(job: Job) -> str:
    if not job.spec.check or passed(job.check):
        return ""
    quoted = "\n".join(f"> {line}" for line in job.check.output.splitlines())
    return (
        f"{NUDGE_MARK} The work is not done. The check `{job.spec.check}` {describe_failure(job.check)}. "
        f"Make it pass without weakening it. Its output:\n{quoted}"
    )


def failed_attempt(job: Job) -> str:
    error = one_line(job.round.error, 300)
    return f"{NUDGE_MARK} Your last attempt did not finish: {error} Go on from the files as they are."


def conflict(job: Job, paths: Sequence[str]) -> str:
    return (
        f"{NUDGE_MARK} The branch {job.place.target} has moved on, and has been merged into your work. Resolve the "
        "conflicts, keeping what both sides meant, and remove the markers. A file with no markers is binary, or "
        f"one side deleted it and the other changed it. They are in: {', '.join(paths)}"
    )


def protected(job: Job) -> str:
    return f"{NUDGE_MARK} These paths are protected, and must be as they were: {', '.join(job.changes.protected)}"


def question(job: Job) -> str:
    paragraphs = job.claim.strip().split("\n\n")
    asked = next((each for each in reversed(paragraphs) if "?" in each), "")
    return f"The agent asks: {one_line(asked, 300)}" if asked else f"The agent is waiting. {job.round.judgement.reason}"


def success(job: Job) -> str:
    if not job.spec.check:
        sentences = ["The agent finished, and there is no check to prove it."]
    elif passed(job.check_before):
        sentences = ["The check passes, but it was already passing before any work."]
    else:
        sentences = [f"The check passed after {count(job.attempts, 'attempt')}."]
    if job.place.repository and not job.changes.file_count:
        sentences.append("Nothing was changed.")
    if altered := [each.path for each in job.changes.tests if each.kind != CHANGE_KIND_ADDED]:
        sentences.append(f"Tests were changed or deleted: {some(altered)}.")
    return " ".join(sentences) + lacking(job)


def lacking(job: Job) -> str:
    """A sentence to put after others, if the check saw work that no commit holds."""
    strays = job.changes.strays
    return f" Its branch lacks {some(strays)}, which the agent made or edited and Git leaves out." if strays else ""
