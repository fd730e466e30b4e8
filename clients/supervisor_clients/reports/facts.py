"""One job in words. What the agent claimed is kept apart from what the supervisor saw."""

from supervisor_clients.display.narration import describe_usage
from supervisor_clients.display.next_steps import on_state_file
from supervisor_clients.display.output import clock_time, short
from supervisor_clients.display.shapes import Json
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.records.actions import command_for
from supervisor_proto.runtime.records.job_json import job_json as shared_json
from supervisor_proto.runtime.records.job_json import resume_command, running_ms
from supervisor_proto.runtime.records.job_status import (
    SUCCEEDED,
    changed_nothing,
    describe_failure,
    describe_finding,
    describe_trial,
    failed_before,
    has_work_on_its_node,
    passed,
)
from supervisor_proto.runtime.text import one_line, visible
from supervisor_proto.runtime.words import count, format_age, some, spoken, word
from supervisor_proto.v1.git_pb2 import ChangeKind
from supervisor_proto.v1.jobs_pb2 import Job, JobStatus
from supervisor_proto.v1.proof_pb2 import TRIAL_KIND_WITHOUT_HUNK, Grade
from supervisor_proto.v1.pulls_pb2 import PULL_STATE_OPEN, PullState

_MOST_PATHS = 5
_LAST_LINES = 15


def job_json(job: Job) -> Json:
    return shared_json(job) | {"next": next_step(job) or None}


def fields(job: Job) -> list[tuple[str, str]]:
    """All that `job show` and the TUI say of it, with a label for each. Some are empty."""
    place = job.place
    return [
        ("job", f"{job.name} ({short(job.job_id)})" if job.spec.name else job.name),
        ("status", spoken(word(JobStatus, job.status))),
        ("grade", ", ".join([grade(job), *standing(job)])),
        ("why", job.reason),
        ("until", clock_time(job.paused_until_ms)),
        ("asked", one_line(job.spec.prompt, 300)),
        ("issue", visible(job.spec.issue.url)),
        ("agent says", claim(job)),
        ("set-up", set_up_output(job)),
        ("check", check(job)),
        ("tests", test_changes(job)),
        ("trials", "\n".join(trials(job))),
        ("findings", "\n".join(findings(job))),
        ("reviewer", opinion(job)),
        ("diff", diff_size(job)),
        ("look at", "\n".join(flags(job))),
        ("worked by", "\n".join(worked_by(job))),
        ("on the way", "\n".join(on_the_way(job))),
        ("spent", spend(job)),
        ("host", job.placement.host),
        ("branch", "" if job.is_cleaned else place.branch),
        ("pull request", pull_request(job)),
        ("worktree" if place.branch else "in place", "" if job.is_cleaned else place.root),
        ("by hand", resume_command(job)),
        ("next", next_step(job)),
    ]


def claim(job: Job) -> str:
    """Whole, since a caveat may be anywhere in it."""
    said = visible(job.claim.replace("\r\n", "\n").strip())
    if len(job.claim) < limits.JOB_CLAIM_CHARS:
        return said
    return f"[Its start is in `{on_state_file(f'agent-supervisor job log {job.handle}')}`.]\n\n{said}"


def pull_request(job: Job) -> str:
    publication, pull = job.publication, job.publication.pull
    state = "draft" if pull.is_draft and pull.state == PULL_STATE_OPEN else word(PullState, pull.state)
    lines = [f"{visible(pull.url)} ({state})"] if pull.number else []
    if publication.problem:
        lead = "Its work is not there yet, and is tried again." if publication.is_delayed else "Its work is not there."
        lines.append(on_state_file(f"{lead} {publication.problem}"))
    return "\n".join(lines)


def next_step(job: Job) -> str:
    return on_state_file(command_for(job.next))


def check(job: Job) -> str:
    if not job.spec.check:
        return "none was given"
    command = f"`{one_line(job.spec.check, 120)}`"
    if not job.HasField("check"):
        return f"{command} has not run on its work"
    outcome = "passed" if passed(job.check) else describe_failure(job.check)
    if job.check.tests.only_known_failures:
        outcome = f"passed, but for {count(job.check.tests.failed, 'known failure')}"
    stale = " on earlier files" if job.check.tree != job.changes.tree else ""
    before = " (it was not run before the work)"
    if failed_before(job):
        before = " (it failed before any work)"
    elif passed(job.check_before):
        before = " (it already passed before any work)" if passed(job.check) else " (it passed before any work)"
    return f"{command} {outcome}{stale}{before}"


def diff_size(job: Job) -> str:
    changes = job.changes
    if not job.place.repository:
        return "outside Git"
    if changed_nothing(job):
        return "no change"
    return f"{count(changes.file_count, 'file')} +{changes.insertions:,} -{changes.deletions:,}"


def set_up_output(job: Job) -> str:
    """The end of it, if it failed."""
    has_failed = job.HasField("setup") and not passed(job.setup)
    return "\n".join(one_line(line, 200) for line in job.setup.output.splitlines()[-_LAST_LINES:]) if has_failed else ""


def worked_by(job: Job) -> list[str]:
    """Empty unless more than one engine had a hand in it."""
    lines = []
    for shift in job.shifts if len(job.shifts) > 1 else []:
        who = f"{shift.agent} ({shift.model})" if shift.model else shift.agent
        did = f"changed {some(shift.changed)}" if shift.changed else "changed nothing"
        then = f", and handed over: {one_line(shift.handed_over_because, 150)}" if shift.handed_over_because else ""
        lines.append(f"{who} {did}{then}")
    return lines


def on_the_way(job: Job) -> list[str]:
    """Each time that it was sent back or stopped, before it came to where it is."""
    earlier = [each for each in job.timeline if each.reason != job.reason and each.status not in SUCCEEDED]
    return [f"{clock_time(each.at_ms)} {one_line(each.reason, 200)}" for each in earlier]


def spend(job: Job) -> str:
    took = format_age(running_ms(job)) if running_ms(job) else ""
    parts = [count(job.attempts, "attempt"), job.nudges and count(job.nudges, "nudge"), describe_usage(job.usage), took]
    return ", ".join(map(str, filter(None, parts)))


def spend_and_host(job: Job) -> str:
    return f"{spend(job)}, on {job.placement.host}" if job.placement.host else spend(job)


def grade(job: Job) -> str:
    return word(Grade, job.proof.grade)


def findings(job: Job) -> list[str]:
    """Other than one that its reason has quoted."""
    unsaid = [each for each in job.proof.findings if each.detail not in job.reason]
    return [visible(describe_finding(each)) for each in unsaid]


def test_changes(job: Job) -> str:
    tests = job.proof.tests
    lists = {name: getattr(tests, name) for name in ("fixed", "added", "broken", "skipped", "gone", "flaky")}
    more = {name: "+" if len(names) == limits.PROOF_LISTED else "" for name, names in lists.items()}
    changes = [f"{len(names):,}{more[name]} {name}" for name, names in lists.items() if names]
    return ", ".join([f"{tests.passed:,} pass", *changes]) if job.proof.HasField("tests") else ""


def trials(job: Job) -> list[str]:
    lines = []
    for trial in job.proof.trials:
        if trial.commit and trial.kind != TRIAL_KIND_WITHOUT_HUNK:
            what = "set-up" if trial.set_up_failed else "check"
            outcome = f"exit code {trial.exit_code}" if trial.HasField("exit_code") else "timed out"
            outcome += ", killed" if trial.was_killed else ""
            lines.append(f"{describe_trial(trial.kind)}: {what} {outcome} (effect {short(trial.effect_id)})")
    return lines


def opinion(job: Job) -> str:
    review = job.proof.review
    if not review.is_over or (review.findings and not review.summary):
        return ""
    return f"{review.reviewer}, as an opinion: {review.summary or 'No objection.'}"


def standing(job: Job) -> list[str]:
    return [f"ranks {job.rank} of {len(job.rivals) + 1} candidates"] if job.rivals else []


def flags(job: Job) -> list[str]:
    """What a reviewer should look at before trusting it."""
    found = [f"protected path changed: {one_line(path)}" for path in job.changes.protected[:_MOST_PATHS]]
    # Work that has been graded has findings about its tests.
    if not job.proof.HasField("outline"):
        tests = job.changes.tests
        found += [f"test {word(ChangeKind, each.kind)}: {one_line(each.path)}" for each in tests[:_MOST_PATHS]]
        found += [f"{count(len(tests) - _MOST_PATHS, 'more test file')} changed"] if len(tests) > _MOST_PATHS else []
    found += [f"made or edited, but not on the branch: {one_line(path)}" for path in job.changes.strays[:_MOST_PATHS]]
    if job.settled and has_work_on_its_node(job):
        found.append(f"some of its work is only on the node {job.placement.host}")
    if job.changes.withheld:
        found.append(f"left out, as changed by the set-up or Git's settings: {some(job.changes.withheld)}")
    found += map(visible, job.changes.remarks)
    found += [
        f"--{each.setting} was changed from `{one_line(each.before)}` to `{one_line(each.after)}`"
        for each in job.amendments
    ]
    if job.landing.forced_from:
        found.append(f"merged by force while {spoken(word(JobStatus, job.landing.forced_from))}")
    for each in job.refusals:
        what = f"the sandbox refused to {each.summary}" if each.HasField("block") else f"refused `{each.summary}`"
        found.append(f"{what}, which {each.flag} would allow")
    return found
