"""A job's next step, the queue's moves and the back-off, as tables."""

import itertools

import pytest
from google.protobuf.text_format import Merge

from supervisor_kernel.jobs import excuses, first_release, holds, queue, transitions
from supervisor_kernel.jobs.holds import Setback
from supervisor_kernel.jobs.rules import Step, next_step
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import WrongStatus
from supervisor_proto.runtime.words import word
from supervisor_proto.v1.jobs_pb2 import OBSTACLE_OUTAGE, CommandRun, Hold, Job, JobStatus, Need, Obstacle

NOW = 1_000_000
# Each is part of a job's record, in protobuf's text format. Later parts are laid over earlier ones.
NEW = 'job_id: "j" status: JOB_STATUS_RUNNING engines {key: "first" login_key: "a"} place {repository: "/r"}'
READY = 'is_prepared: true spec {check: "test"} check_before {exit_code: 1} changes {tree: "t"}'
WORKED = 'attempts: 1 changes {file_count: 1} progress {round {attempt_id: "a" status: ATTEMPT_STATUS_COMPLETED}}'
COMMITTED = "progress {round {committed: true}}"
PASSES = 'progress {round {checks: 1}} check {exit_code: 0 tree: "t"}'
FAILS = 'progress {round {checks: 1}} check {exit_code: 1 tree: "t"}'
JUDGED = "progress {round {judgement {}}}"
GRADED = 'proof {tree: "t" grade: GRADE_PASSES findings {kind: FINDING_KIND_FLAKY allows: GRADE_PASSES}}'
SUSPECT = 'proof {tree: "t" grade: GRADE_SUSPECT findings {kind: FINDING_KIND_WEAKENED allows: GRADE_SUSPECT}}'
PROVES = "spec {proof {prove: true}}"
REVIEWED = "spec {reviewer {}}"
DONE = [READY, WORKED, COMMITTED]
FALLBACK = 'engines {key: "second" login_key: "b"}'
ASKS_FOR_PR = "spec {pull_request: true}"
SHOWN_AS_PROVEN = 'changes {commit: "c"} publication {pull {number: 1} pushes {work_commit: "c"} grade: "proven"}'
PROTECTED = 'changes {protected: "tests/a"}'


def failure(kind):
    return f"progress {{round {{status: ATTEMPT_STATUS_FAILED failure: FAILURE_KIND_{kind}}}}}"


def job_of(*parts):
    job = Job()
    for part in [NEW, *parts]:
        Merge(part, job)
    return job


def held(*keys, **facts):
    return {key: Hold(key=key, obstacle=OBSTACLE_OUTAGE, **{"retry_at_ms": NOW + 1, **facts}) for key in keys}


def in_words(outcome):
    if isinstance(outcome, Step):
        return outcome.name
    move = getattr(outcome, "move", outcome)
    return " ".join(filter(None, [word(JobStatus, move.status), word(Need, move.need)]))


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ([], "PREPARE"),
        (['progress {fault: "No."}'], "failed"),
        ([READY, 'progress {fault: "No."}'], "needs_you look"),
        ([READY, 'spec {setup: "make"}'], "SET_UP"),
        ([READY, 'spec {setup: "make"} setup {exit_code: 2}'], "failed"),
        (['is_prepared: true spec {check: "test"}'], "CHECK_BEFORE"),
        (['is_prepared: true spec {check: "new"} changes {file_count: 1}'], "ATTEMPT"),
        ([READY], "ATTEMPT"),
        ([READY, "progress {session_is_stale: true}"], "CHANGE_ENGINE"),
        ([READY, "wishes {rebase: true}"], "REBASE"),
        ([READY, "scheduling {due_ms: 5}"], "over_budget"),
        ([READY, "usage {input_tokens: 9} spec {budgets {allowance {max_tokens: 8}}}"], "over_budget"),
        ([READY, f"scheduling {{setbacks: {limits.JOB_SETBACKS}}}"], "needs_you look"),
        ([READY, 'progress {round {attempt_id: "a"}}'], "COLLECT"),
        ([READY, WORKED, "wishes {cancel: true}"], "COMMIT"),
        ([*DONE, "wishes {cancel: true}"], "cancelled"),
        (DONE, "CHECK"),
        ([*DONE, PASSES, JUDGED, GRADED, ASKS_FOR_PR], "PUBLISH"),
        ([*DONE, PASSES, JUDGED, GRADED, ASKS_FOR_PR, "spec {issue {is_confidential: true}}"], "verified"),
        ([*DONE, PASSES, JUDGED, SUSPECT, PROVES, SHOWN_AS_PROVEN, "progress {round {only_proving: true}}"], "PUBLISH"),
        ([*DONE, 'spec {setup: "make"} setup {exit_code: 0} progress {set_up_is_stale: true}'], "SET_UP"),
        ([*DONE, "progress {set_up_is_stale: true round {broke_set_up: true}}"], "running"),
        ([*DONE, PASSES], "PROVE"),
        ([*DONE, PASSES, GRADED], "verified"),
        ([*DONE, PASSES, GRADED, 'proof {tree: "older"}'], "PROVE"),
        ([*DONE, PASSES, "scheduling {due_ms: 5}"], "PROVE"),
        ([*DONE, PASSES, GRADED, "scheduling {due_ms: 5}"], "verified"),
        ([*DONE, PASSES, PROVES, "scheduling {due_ms: 5}"], "over_budget"),
        ([*DONE, PASSES, PROVES, 'spec {proof {junit: "r.xml"}} place {base: "b"}'], "TRY_BASE"),
        ([*DONE, PASSES, PROVES, GRADED], "FIND_UNTESTED"),
        ([*DONE, PASSES, PROVES, GRADED, "proof {has_searched: true}"], "verified"),
        ([*DONE, PASSES, SUSPECT], "verified"),
        ([*DONE, PASSES, PROVES, SUSPECT], "running"),
        ([*DONE, PASSES, PROVES, SUSPECT, "attempts: 5"], "needs_you look"),
        ([*DONE, PASSES, GRADED, REVIEWED], "REVIEW"),
        ([*DONE, PASSES, 'changes {tree: "reformatted"}'], "CHECK"),
        ([*DONE, PASSES, 'changes {tree: "again"} progress {round {checks: 2}}'], "failed"),
        ([*DONE, PASSES, 'wishes {replies: "More."}'], "running"),
        ([*DONE, PASSES, 'progress {round {questions {text: "Which?"}}}'], "needs_you answer"),
        ([*DONE, PASSES, 'changes {half_done: "rebase"}'], "running"),
        ([*DONE, PASSES, 'changes {unresolved: "a"} progress {unchanged_in_a_row: 2}'], "failed"),
        ([*DONE, PASSES, PROTECTED], "running"),
        ([*DONE, PASSES, PROTECTED, "progress {was_told_of_protected: true}"], "failed"),
        ([*DONE, FAILS, PROTECTED, "spec {budgets {max_attempts: 1}}"], "failed"),
        ([*DONE, PASSES, "check_before {exit_code: 0}"], "JUDGE"),
        ([*DONE, PASSES, "check_before {exit_code: 0}", JUDGED, GRADED], "verified"),
        ([*DONE, 'spec {check: ""}', JUDGED, GRADED], "unverified"),
        ([*DONE, 'spec {check: ""} progress {round {judgement {feedback: "Go on."}}}'], "running"),
        ([*DONE, 'spec {check: ""} progress {round {judgement {unfinished: true}}}'], "needs_you answer"),
        ([*DONE, FAILS, JUDGED], "running"),
        ([*DONE, FAILS, JUDGED, "progress {unchanged_in_a_row: 2}"], "failed"),
        ([*DONE, FAILS, JUDGED, "attempts: 5"], "over_budget"),
        ([*DONE, FAILS, JUDGED, "attempts: 5 progress {attempts_before: 4}"], "running"),
        ([*DONE, FAILS, JUDGED, "attempts: 5 progress {round {disk_was_full: true}}"], "running"),
        ([*DONE, "progress {round {status: ATTEMPT_STATUS_OUTCOME_UNKNOWN}}"], "needs_you resume"),
        ([*DONE, "progress {round {status: ATTEMPT_STATUS_OUTCOME_UNKNOWN resumed: true}}"], "running"),
        ([*DONE, "progress {round {status: ATTEMPT_STATUS_INTERRUPTED}}"], "needs_you look"),
        ([*DONE, failure("AUTHENTICATION")], "needs_you login"),
        ([*DONE, failure("OUTAGE"), "attempts: 5"], "running"),
        ([*DONE, FAILS, failure("CONTEXT_OVERFLOW")], "running"),
        ([*DONE, failure("PROTOCOL")], "failed"),
        ([*DONE, FAILS, failure("IDLE")], "running"),
    ],
)
def test_next_step(parts, expected):
    assert in_words(next_step(job_of(*parts), {}, NOW)) == expected


@pytest.mark.parametrize(
    ("parts", "ruled_out", "held_keys", "expected"),
    [
        ([READY], [], ["first"], "paused"),
        ([READY, FALLBACK], [], ["first"], "CHANGE_ENGINE"),
        ([READY, FALLBACK], [], ["first", "second"], "paused"),
        ([READY, FALLBACK, "current_engine: 1"], [], ["second"], "CHANGE_ENGINE"),
        ([READY, FALLBACK], [0], ["second"], "paused"),
        (DONE, [], ["first"], "CHECK"),
        ([READY, WORKED], [], ["disk"], "paused"),
        ([READY, WORKED, "wishes {cancel: true}"], [], ["disk"], "cancelled"),
        ([*DONE, failure("OUT_OF_CREDIT")], [0], [], "needs_you credit"),
        (
            [*DONE, failure("OUT_OF_CREDIT"), FALLBACK, "progress {round {engine_was_ruled_out: true}}"],
            [0],
            [],
            "running",
        ),
        ([*DONE, failure("UNREACHABLE"), "progress {round {nothing_at_address: true}}"], [0], [], "failed"),
    ],
)
def test_next_step_when_something_is_down(parts, ruled_out, held_keys, expected):
    job = job_of(*parts)
    for position in ruled_out:
        job.engines[position].ruled_out_because = "No credit."

    assert in_words(next_step(job, held(*held_keys), NOW)) == expected


def queue_of(*entries):
    """Each entry is a status, then any more of the job's record. The jobs are named a, b, c and so on."""
    jobs = []
    for name, entry in zip("abcdef", entries, strict=False):
        status, _, more = entry.partition(" ")
        own = f'job_id: "{name}" name: "{name}" place {{worktree: "/{name}"}} spec {{parallel: 2}}'
        jobs.append(job_of(own, f"status: JOB_STATUS_{status}", more))
    return jobs


AFTER_A = 'QUEUED spec {after: "a"}'
PAUSED = "PAUSED is_prepared: true"


@pytest.mark.parametrize(
    ("entries", "holding", "expected"),
    [
        (["QUEUED", "QUEUED", "QUEUED"], {}, ["running", "running", "queued"]),
        (["RUNNING", "NEEDS_YOU need: NEED_APPROVAL", "QUEUED"], {}, ["", "", "running"]),
        (["RUNNING", 'QUEUED place {worktree: "/a"}'], {}, ["", "queued"]),
        (["RUNNING", AFTER_A], {}, ["", "queued"]),
        (["VERIFIED", AFTER_A], {}, ["", "running"]),
        (["FAILED", AFTER_A], {}, ["", "cancelled"]),
        (["NEEDS_YOU need: NEED_ANSWER settled: true", AFTER_A], {}, ["", "queued other_job"]),
        (["NEEDS_YOU need: NEED_LOGIN", "QUEUED"], {}, ["", "queued other_job"]),
        (["NEEDS_YOU need: NEED_LOGIN", "QUEUED scheduling {environment_ms: 5}"], {}, ["", "running"]),
        (["NEEDS_YOU need: NEED_CREDIT", "QUEUED", f"QUEUED {FALLBACK}"], {}, ["", "queued other_job", "running"]),
        ([PAUSED, PAUSED, "QUEUED"], held("first"), ["", "", "queued"]),
        ([PAUSED, PAUSED, "QUEUED"], {}, ["running", "running", "queued"]),
        # One probes: the one that has waited longest, of those that have a worktree.
        (
            ["QUEUED", f"{PAUSED} status_ms: 9", PAUSED],
            held("first", retry_at_ms=NOW, failures=1),
            ["queued", "", "running"],
        ),
        (["QUEUED", f"{PAUSED} status_ms: 9"], held("first", retry_at_ms=NOW, failures=4), ["running", ""]),
        (["RUNNING progress {round {}}", PAUSED], held("first", retry_at_ms=NOW, probe_job_id="a"), ["", ""]),
        (["RUNNING", PAUSED], held("first", retry_at_ms=NOW, probe_job_id="a"), ["", "running"]),
        ([PAUSED, f"QUEUED {FALLBACK}"], held("first"), ["", "running"]),
        ([PAUSED, f"QUEUED {FALLBACK}"], held("disk"), ["", "queued"]),
        ([f"{PAUSED} scheduling {{due_ms: 5}}"], held("first"), ["running"]),
        ([f"{PAUSED} scheduling {{not_before_ms: {NOW + 1}}}"], {}, [""]),
    ],
)
def test_the_queues_moves(entries, holding, expected):
    jobs = queue_of(*entries)
    ended = {job.job_id: job for job in jobs if word(JobStatus, job.status) in ("verified", "failed")}

    moves = queue.plan([job for job in jobs if job.job_id not in ended], ended, holding, NOW).moves

    assert [in_words(moves[job.job_id]) if job.job_id in moves else "" for job in jobs] == expected


def test_probes_back_off_and_are_under_a_minute_apart_for_the_first_ten_minutes():
    hold, times = None, [0]
    while times[-1] < 3_600_000:
        hold = holds.after(Setback("key", OBSTACLE_OUTAGE, "Down."), hold, "probe", times[-1])
        # A job that was already at work adds nothing.
        assert holds.after(Setback("key", OBSTACLE_OUTAGE, "Down."), hold, "other", times[-1]) == hold
        hold.probe_job_id = "probe"
        times.append(hold.retry_at_ms)

    gaps = [later - earlier for earlier, later in itertools.pairwise(times)]
    assert gaps == sorted(gaps) and gaps[0] <= 5000 and gaps[-1] > 60_000
    assert all(gap <= 45_000 for gap, time in zip(gaps, times, strict=False) if time < 600_000)
    assert not holds.is_worth_telling(hold, 600_000) and holds.is_worth_telling(hold, times[-1])


def test_every_status_has_its_moves_and_nothing_follows_merged():
    assert set(transitions.TRANSITIONS) == set(JobStatus.values())
    for status in set(JobStatus.values()) - {JobStatus.JOB_STATUS_MERGED}:
        with pytest.raises(WrongStatus):
            transitions.check(Job(status=JobStatus.JOB_STATUS_MERGED), status)


def test_a_first_release_record_is_upgraded_and_its_clients_still_find_their_fields():
    flat = 'round {checks: 2} to_say: "a" replies: "b" wants_rebase: true due_ms: 7 fault: "f" engine_key: "k"'
    old = Merge(flat, Job())

    job = first_release.upgraded(Merge(flat, Job()))

    assert (job.progress.round.checks, job.wishes.replies, job.scheduling.due_ms, job.fault) == (2, ["b"], 7, "")
    shown = first_release.with_flat_fields(job)
    assert all(getattr(shown, field.name) == value for field, value in old.ListFields())


NO_DNS, REFUSED, NO_ROOM = "getaddrinfo EAI_AGAIN", "Connection refused", "No space left on device"
LITTLE, PLENTY = limits.MIB, 100_000 * limits.MIB


@pytest.mark.parametrize(
    ("command", "output", "free_bytes", "part", "expected"),
    [
        ("new set-up", NO_DNS, PLENTY, "", "no_network"),
        ("new set-up", NO_DNS, PLENTY, "progress {excused_failures: 4}", ""),
        ("new set-up", REFUSED, PLENTY, "", ""),
        ("old set-up", NO_DNS, PLENTY, "progress {excused_failures: 100}", "no_network"),
        ("old set-up", REFUSED, PLENTY, "", "no_network"),
        ("old set-up", REFUSED, PLENTY, "progress {excused_failures: 25}", ""),
        ("old set-up", NO_ROOM, LITTLE, "", "full_disk"),
        ("old set-up", "No such package", LITTLE, "", ""),
        ("check", NO_DNS, PLENTY, "", "no_network"),
        ("check", NO_DNS, PLENTY, f'check_before {{output: "{NO_DNS}"}}', ""),
        ("check", REFUSED, PLENTY, "", ""),
        ("check", "ModuleNotFoundError: No module named 'a'", PLENTY, "", ""),
        ("check", NO_ROOM, LITTLE, "", "full_disk"),
        ("check", NO_ROOM, PLENTY, "", ""),
        ("check", NO_ROOM, LITTLE, "progress {excused_failures: 4}", ""),
        ("check", NO_ROOM, LITTLE, f'check_before {{output: "{NO_ROOM}"}}', ""),
    ],
)
def test_a_failure_is_put_down_to_the_machine_only_so_often(command, output, free_bytes, part, expected):
    job, run = job_of(READY, part), CommandRun(exit_code=1, output=output)

    if command == "check":
        excuse = excuses.for_check(job, run, free_bytes)
    else:
        excuse = excuses.for_set_up(job, run, free_bytes, has_passed_before=command == "old set-up")

    assert (word(Obstacle, excuse.obstacle) if excuse else "") == expected
