"""The named crash points, each with how often a round may reach it, and the part of the load that does."""

from supervisor_kernel.jobs.pulls.rules import TOOLS as FORGE_TOOLS

# Every commit that the load makes, with how often a round may reach it.
COMMITS = {
    "sessions.store": {"create_session": 4, "identify": 5, "renew_lease": 1, "release_lease": 5},
    "attempts.lifecycle": {
        "accept_turn": 5,
        "accept_own_command": 3,
        "record_output": 20,
        "finish": 8,
        **dict.fromkeys(["interrupt", "stop", "accept_retry", "delete_session"], 1),
    },
    "effects.store": {"journal": 6, "dispatch": 3, "record_receipt": 8, "resolve": 1},
    "effects.approvals": {"ask_about_effect": 2, "answer": 2},
    "delegation.store": {"create": 1},
    "lanes.store": {"admit": 3, "end": 3, "mark_reported": 1, "acknowledge": 1},
    "goals.store": {"update": 1},
    "stops.store": {"record": 1},
    "jobs.requests": {"submit": 1},
    "jobs.steps": {
        "move_queue": 3,
        "note_step": 4,
        "record_prepared": 1,
        "record_command": 3,
        "begin_attempt": 2,
        "collect": 2,
        "record_work": 2,
        "decide": 2,
    },
}
FORGE_POINTS = {
    **{
        f"{side}:jobs.pulls.store.{name}": most
        for side in ("before", "after")
        for name, most in {
            "dispatch": 6,
            "record_receipt": 6,
            "record_published": 2,
            "record_request": 1,
            "record_feedback": 1,
            "record_look": 1,
            "record_merge": 1,
        }.items()
    },
    **{f"{side}_forge_{tool}": 1 for side in ("before", "after") for tool in FORGE_TOOLS},
    **{f"{side}_job_{step}": 1 for side in ("before", "after") for step in ("publish", "take_commits")},
}
JOB_STEPS = ["prepare", "set_up", "check_before", "attempt", "commit", "check", "prove", "find_untested"]
POINTS = {
    **{
        f"{side}:{module}.{name}": most
        for side in ("before", "after")
        for module, names in COMMITS.items()
        for name, most in names.items()
    },
    **{f"{side}_job_{step}": 1 for side in ("before", "after") for step in JOB_STEPS},
    "after_approval": 1,
    "after_dispatch": 6,
    "before_receipt": 6,
    "before_rename": 1,
    "after_rename": 1,
    "before_merge": 1,
    "after_fast_forward": 1,
    "after_merge": 1,
    **FORGE_POINTS,
}
_OF_A_JOB = ("_job_", ":jobs.", "_merge", "_fast_forward")
_OF_A_PERSON = (".interrupt", ".stop", ".accept_retry", ".delete_session", ".resolve", ".mark_reported", ".acknowledge")


def is_of_a_job(point):
    return point not in FORGE_POINTS and any(each in point for each in _OF_A_JOB)


def is_of_a_person(point):
    return point.endswith(_OF_A_PERSON)
