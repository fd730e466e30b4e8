"""An action as the command that a person would type."""

import shlex

from supervisor_proto.v1.actions_pb2 import Action, Verb

# It stands in a suggested command for what a person must write.
ANSWER_PLACEHOLDER = "YOUR ANSWER"

# The words before an action's targets and arguments, and those after.
_COMMANDS = {
    Verb.VERB_RESUME_JOB: ("agent-supervisor job resume", ""),
    Verb.VERB_RESUME_STOPPED_JOBS: ("agent-supervisor job resume", "--all"),
    Verb.VERB_RESUME_FAILED_JOBS: ("agent-supervisor job resume", "--failed"),
    Verb.VERB_REPLY_TO_JOB: ("agent-supervisor job reply", shlex.quote(ANSWER_PLACEHOLDER)),
    Verb.VERB_READ_JOB_LOG: ("agent-supervisor job log", ""),
    Verb.VERB_READ_JOB_DIFF: ("agent-supervisor job diff", ""),
    Verb.VERB_MERGE_JOB: ("agent-supervisor job merge", ""),
    Verb.VERB_REBASE_JOB: ("agent-supervisor job rebase", ""),
    Verb.VERB_PUBLISH_JOB: ("agent-supervisor job pr", ""),
    Verb.VERB_SYNC_JOB: ("agent-supervisor job sync", ""),
    Verb.VERB_CLEAN_JOBS: ("agent-supervisor job clean", ""),
    Verb.VERB_LIST_JOBS: ("agent-supervisor job list", ""),
    Verb.VERB_LIST_APPROVALS: ("agent-supervisor approval list", ""),
    Verb.VERB_ALLOW_APPROVAL: ("agent-supervisor approval allow", ""),
    Verb.VERB_DENY_APPROVAL: ("agent-supervisor approval deny", ""),
    Verb.VERB_ACKNOWLEDGE_ITEM: ("agent-supervisor inbox ack", ""),
    Verb.VERB_RESOLVE_EFFECT: ("agent-supervisor effect resolve", "--as 'applied|not-applied'"),
    Verb.VERB_REAP_LANE: ("AGENT_SWITCHBOARD_REAPER=1 switchboard reap", "--confirm"),
    Verb.VERB_ACKNOWLEDGE_LANE: ("switchboard ack", ""),
    Verb.VERB_TAIL_LANE: ("switchboard tail", ""),
    Verb.VERB_READ_VERDICTS: ("agent-supervisor judge log", ""),
    Verb.VERB_RUN_DOCTOR: ("agent-supervisor doctor", ""),
}
_PLACEHOLDERS = {"max-tokens": "N", "max-cost": "USD"}


def command_for(action: Action) -> str:
    """Empty if there is nothing to do."""
    if action.verb not in _COMMANDS:
        return ""
    before, after = _COMMANDS[action.verb]
    words = list(action.targets)
    # A map has no order. This one puts --task before --lane.
    for flag, value in sorted(action.arguments.items(), reverse=True):
        words += [f"--{flag}={value}"] if value else [f"--{flag}", _PLACEHOLDERS.get(flag, "VALUE")]
    return " ".join(filter(None, [before, shlex.join(words), after]))
