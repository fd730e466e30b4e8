"""What a job says to its agent, and of itself."""

from collections.abc import Sequence

from supervisor_kernel.effects.rules import describe_allowed
from supervisor_proto.runtime.records.job_status import (
    caveats,
    changed_nothing,
    describe_failure,
    failed_before,
    passed,
)
from supervisor_proto.runtime.settings.judge_settings import NUDGE_MARK
from supervisor_proto.runtime.text import one_line
from supervisor_proto.runtime.words import count, format_age, some
from supervisor_proto.v1.common_pb2 import (
    AUTHORITY_FULL,
    AUTHORITY_READ_ONLY,
    PERMISSION_POLICY_DENY,
    Question,
    TurnOptions,
)
from supervisor_proto.v1.git_pb2 import CHANGE_KIND_ADDED
from supervisor_proto.v1.jobs_pb2 import Hold, Job, JobEngine, Obstacle
from supervisor_proto.v1.worktrees_pb2 import Changes

CARRY_ON = "Carry on with the task."

_OBSTACLES = {
    Obstacle.OBSTACLE_USAGE_LIMIT: "A usage limit",
    Obstacle.OBSTACLE_OUTAGE: "An outage",
    Obstacle.OBSTACLE_FULL_DISK: "A full disk",
    Obstacle.OBSTACLE_NO_NETWORK: "A lost network",
}
_LAST_LINES = 3

# To the agent.


def brief(job: Job, check: str, options: TurnOptions) -> str:
    """It follows the prompt. `check` is the job's, as it is run in the worktree."""
    spec = job.spec
    denies_all = job.engines[job.current_engine].worker.permissions == PERMISSION_POLICY_DENY
    is_read_only = denies_all or spec.settings.authority == AUTHORITY_READ_ONLY
    lines = [f"{NUDGE_MARK} You are working unattended. Ask only if you cannot go on without a person's decision."]
    if job.amendments and job.shifts:
        lines.append("The job's settings have changed, and these replace what you were told before.")
    if check:
        lines.append(f"When you stop, the supervisor runs `{check}`, which must exit 0.")
    if spec.protect:
        lines.append(f"Do not change these paths: {', '.join(spec.protect)}.")
    if spec.settings.authority == AUTHORITY_FULL:
        lines.append("You may run any command.")
    elif options.unattended and not is_read_only:
        lines.append(describe_allowed(options))
    if not spec.in_place:
        lines.append("The supervisor commits your work.")
    return " ".join(lines)


def failed_check(job: Job) -> str:
    if not job.spec.check or passed(job.check):
        return ""
    quoted = "\n".join(f"> {line}" for line in job.check.output.splitlines())
    return (
        f"{NUDGE_MARK} The work is not done. The check `{job.spec.check}` {describe_failure(job.check)}. "
        f"Make it pass without weakening it. Its output:\n{quoted}"
    )


def mend_set_up(job: Job) -> str:
    quoted = "\n".join(f"> {line}" for line in job.setup.output.splitlines())
    return (
        f"{NUDGE_MARK} On your work, the set-up `{job.spec.setup}` {describe_failure(job.setup)}. Its output:\n{quoted}"
    )


def failed_attempt(job: Job) -> str:
    error = one_line(job.progress.round.error, 300)
    return f"{NUDGE_MARK} Your last attempt did not finish: {error} Go on from the files as they are."


def conflict(job: Job, paths: Sequence[str]) -> str:
    return (
        f"{NUDGE_MARK} The branch {job.place.target} has moved on, and has been merged into your work. Resolve the "
        "conflicts, keeping what both sides meant, and remove the markers. A file with no markers is binary, or "
        f"one side deleted it and the other changed it. They are in: {', '.join(paths)}"
    )


def finish_git_work(job: Job) -> str:
    changes = job.changes
    lines = [f"{NUDGE_MARK} Your work cannot be committed yet."]
    if changes.half_done:
        lines.append(f"A `git {changes.half_done}` is half done. Finish it, or abort it.")
    if changes.unresolved:
        lines.append(
            "Resolve the conflicts, keeping what both sides meant, and remove the markers. If you began the merge "
            "yourself, `git add` the files too. A file that is meant to hold such markers needs a "
            f"conflict-marker-size in .gitattributes. They are in: {', '.join(changes.unresolved)}"
        )
    return " ".join(lines)


def undo_protected(job: Job) -> str:
    original = f" `git show {job.place.base[:12]}:PATH` prints one as it was." if job.place.repository else ""
    return (
        f"{NUDGE_MARK} These paths are protected, and must be as they were: {', '.join(job.changes.protected)}. "
        f"Undo your changes to them, and do the task without.{original}"
    )


# Of itself.


def paused(hold: Hold, now_ms: int) -> str:
    how_long = f" for {format_age(hold.retry_at_ms - now_ms)}" if hold.is_stated else ""
    return f"{_OBSTACLES[hold.obstacle]} has paused it{how_long}, and it will go on by itself. {hold.detail}"


def waiting(hold: Hold) -> str:
    return f"{_OBSTACLES[hold.obstacle]} holds the queue, which will go on by itself."


def name_of(engine: JobEngine) -> str:
    model, is_own_loop = engine.engine.model, not engine.worker.command
    if model and is_own_loop:
        return model
    return f"{engine.agent} ({model})" if model else engine.agent


def failed_set_up(job: Job) -> str:
    # The very last line is the tool host's own, with the exit code.
    said = [line for line in job.setup.output.splitlines()[:-1] if line.strip()]
    ending = " | ".join(one_line(line, 150) for line in said[-_LAST_LINES:])
    when = "" if job.attempts else " before any attempt"
    return f"The set-up {describe_failure(job.setup)}{when}." + (f" It ended with: {ending}" if said else "")


def half_done(changes: Changes) -> str:
    sentences = [f"A `git {changes.half_done}` is half done."] if changes.half_done else []
    sentences += [f"A conflict is unresolved in {some(changes.unresolved)}."] if changes.unresolved else []
    return " ".join(sentences)


def asked(questions: Sequence[Question]) -> str:
    shown = [f"{each.text} ({' / '.join(each.options)})" if each.options else each.text for each in questions]
    return f"The agent asks: {one_line(' '.join(shown), 500)}"


def question(job: Job) -> str:
    paragraphs = job.claim.strip().split("\n\n")
    last = next((each for each in reversed(paragraphs) if "?" in each), "")
    if last:
        return f"The agent asks: {one_line(last, 300)}"
    return f"The agent is waiting. {job.progress.round.judgement.reason}"


def success(job: Job) -> str:
    sentences = ["It changed nothing."] if changed_nothing(job) else []
    if not job.spec.check:
        sentences.append("The agent finished, and there is no check to prove it.")
    elif passed(job.check_before):
        sentences.append("The check passes, but it was already passing before any work.")
    elif failed_before(job):
        sentences.append(f"The check passed after {count(job.attempts, 'attempt')}.")
    else:
        sentences.append("The check passes.")
    if any(each.setting == "check" for each in job.amendments):
        sentences.append("The check was changed after the job was queued.")
    if altered := [each.path for each in job.changes.tests if each.kind != CHANGE_KIND_ADDED]:
        sentences.append(f"Tests were changed or deleted: {some(altered)}.")
    return " ".join([*sentences, *caveats(job)])
