"""What a job says to its agent, and of itself."""

from collections.abc import Sequence

from supervisor_kernel.effects.rules import describe_allowed
from supervisor_kernel.jobs import grading
from supervisor_kernel.jobs.messages.summaries import SUMMARY_MARK
from supervisor_proto.runtime.records.job_status import (
    caveats,
    changed_nothing,
    describe_failure,
    describe_finding,
    failed_before,
    passed,
)
from supervisor_proto.runtime.settings.judge_settings import NUDGE_MARK
from supervisor_proto.runtime.text import one_line
from supervisor_proto.runtime.words import count, format_age, listed, some
from supervisor_proto.v1.common_pb2 import (
    AUTHORITY_FULL,
    AUTHORITY_READ_ONLY,
    PERMISSION_POLICY_DENY,
    Question,
    TurnOptions,
)
from supervisor_proto.v1.jobs_pb2 import Hold, Job, JobEngine, Obstacle
from supervisor_proto.v1.proof_pb2 import (
    FINDING_KIND_OBJECTION,
    GRADE_PASSES,
    GRADE_PROVEN,
    GRADE_SUSPECT,
    TEST_EDIT_KIND_ADDED,
)
from supervisor_proto.v1.sandbox_pb2 import Sandbox
from supervisor_proto.v1.worktrees_pb2 import Changes, CommitStyle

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
    if spec.proof.known_failures:
        lines.append("Tests that already fail do not count against it.")
    if spec.proof.prove:
        lines.append(
            "It then checks that a test fails without your change, and that no test was weakened. If the task cannot "
            f"be done honestly, you may give up: end with a line that starts with {grading.GIVE_UP} and says why."
        )
    if spec.protect:
        lines.append(f"Do not change these paths: {', '.join(spec.protect)}.")
    if spec.settings.authority == AUTHORITY_FULL:
        lines.append("You may run any command.")
    elif options.unattended and not is_read_only:
        lines.append(describe_allowed(options))
    if spec.settings.sandbox.enabled:
        lines.append(_about_the_sandbox(spec.settings.sandbox))
    if not spec.in_place:
        lines.append(f"The supervisor commits your work. {_ask_for_summary(job.commit_style)}")
    return " ".join(lines)


def _ask_for_summary(style: CommitStyle) -> str:
    like = f", in the style of {listed([repr(each) for each in style.examples])}" if style.examples else ""
    return (
        f"Whenever you finish, end your message with a summary of the whole change, for its commit: `{SUMMARY_MARK}` "
        f"and a subject of up to 72 characters{like}. After a blank line, say what changed and why, with any caveat."
    )


def _about_the_sandbox(sandbox: Sandbox) -> str:
    writable = listed(["this worktree", "your home folder", "/tmp", *sandbox.write])
    reachable = listed(["package registries", *sandbox.hosts])
    return (
        f"You are in a sandbox. You can write only in {writable}, and reach only {reachable}. "
        "The check sees nothing that you put in your home folder or /tmp. "
        "If the task needs something that the sandbox refuses, say so, and do not work around it."
    )


def failed_check(job: Job) -> str:
    if not job.spec.check or passed(job.check):
        return ""
    tests, heading, lines = job.check.tests, "Its output", job.check.output.splitlines()
    if tests.failures:
        heading, lines = "These tests fail", [f"{each.name}: {each.message}" for each in tests.failures]
        lines += [f"({tests.failed:,} fail in all)"] if tests.failed > len(tests.failures) else []
    return (
        f"{NUDGE_MARK} The work is not done. The check `{job.spec.check}` {describe_failure(job.check)}. "
        f"Make it pass without weakening it. {heading}:\n{_quoted(lines)}"
    )


def answer_findings(job: Job) -> str:
    against = [each for each in job.proof.findings if each.allows == GRADE_SUSPECT]
    found = _quoted([describe_finding(each) for each in against])
    if grading.objections(job):
        return (
            f"{NUDGE_MARK} A reviewer has read your work, and objects to it. Mend what it is right about. If it is "
            f"wrong, change nothing and say why. Its objections:\n{found}"
        )
    return (
        f"{NUDGE_MARK} The check passes, but trials on clean checkouts show that this does not prove your work. Do the "
        f"task so that these no longer hold. If it cannot be done honestly, end with a line that starts with "
        f"{grading.GIVE_UP} and says why. The findings:\n{found}"
    )


def write_a_test(job: Job) -> str:
    found = _quoted([each.detail for each in job.proof.findings if each.allows == GRADE_PASSES])
    return (
        f"{NUDGE_MARK} The check passes, but nothing shows that it tests your work. Add a test that fails without your "
        f"change and passes with it. If none applies, as to a refactoring or a document, say so and stop.\n{found}"
    )


def mend_set_up(job: Job) -> str:
    quoted = _quoted(job.setup.output.splitlines())
    return (
        f"{NUDGE_MARK} On your work, the set-up `{job.spec.setup}` {describe_failure(job.setup)}. Its output:\n{quoted}"
    )


def failed_attempt(job: Job) -> str:
    error = one_line(job.progress.round.error, 300)
    return f"{NUDGE_MARK} Your last attempt did not finish: {error} Go on from the files as they are."


def conflict(job: Job, paths: Sequence[str], *, of_pull: bool = False) -> str:
    branch = "Your pull request's branch" if of_pull else f"The branch {job.place.target}"
    return (
        f"{NUDGE_MARK} {branch} has moved on, and has been merged into your work. Resolve the "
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


def work_was_lost(job: Job) -> str:
    return (
        f"{NUDGE_MARK} The machine that you were working on was lost, and this is a new worktree at commit "
        f"{job.changes.commit[:12]}. Whatever was changed in the files after that commit is gone, even if this "
        "conversation says that it was done. Look at the files, and do again what is missing."
    )


def _quoted(lines: Sequence[str]) -> str:
    return "\n".join(f"> {line}" for line in lines)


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


def suspect(job: Job) -> str:
    first, *others = (each for each in job.proof.findings if each.allows == GRADE_SUSPECT)
    opening = "The reviewer objects:" if first.kind == FINDING_KIND_OBJECTION else "It is suspect."
    return f"{opening} {one_line(first.detail, 400)}" + (f" (And {len(others):,} more.)" if others else "")


def success(job: Job) -> str:
    if grading.wants_trials(job) and grading.is_graded(job):
        return " ".join([_verdict(job), *caveats(job)])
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
    edits = job.proof.outline.test_edits
    if altered := sorted({each.path for each in edits if each.kind != TEST_EDIT_KIND_ADDED}):
        sentences.append(f"Tests were changed or deleted: {some(altered)}.")
    return " ".join([*sentences, *caveats(job)])


def _verdict(job: Job) -> str:
    if job.proof.grade == GRADE_SUSPECT:
        return suspect(job)
    if job.proof.grade != GRADE_PROVEN:
        return f"It passes, but is not proven. {one_line(job.proof.findings[0].detail, 400)}"
    fixed = len(job.proof.tests.fixed)
    what = f"{count(fixed, 'test')} {'fails' if fixed == 1 else 'fail'}" if fixed else "The check fails"
    return f"It is proven. {what} without its change."
