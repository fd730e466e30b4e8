"""What a person's reply, or their mark on a verdict, says about a stop."""

import re

from supervisor_agents.judge.classifier import cues_in
from supervisor_agents.judge.evaluation import Example
from supervisor_agents.judge.guards import guard, says_stop
from supervisor_agents.judge.patterns import Patterns
from supervisor_agents.judge.training.mining import Pair
from supervisor_proto.v1.judge_pb2 import AgentStop, JudgeStage, JudgeStopRequest
from supervisor_proto.v1.stops_pb2 import Verdict

_OPENING = r"^\W*((ok(ay)?|yes|yeah|please|just|so|now|well|then)\W+)*"
_ANNOYED = re.compile(
    r"why (did|have|are) you (stop|ask|wait)|i (already )?(told|asked) you"
    r"|you (didn'?t|did not|haven'?t|have not) finish|you('re| are) not (done|finished)|you stopped|\w+ it yourself"
    rf"|{_OPENING}(you (do|run) it|just (do|run|fix) it|finish (it|the|what)|do the rest)"
    # Further into a reply, this is an instruction about the next task.
    rf"|{_OPENING}(don'?t|do not|no need to|stop) (stop|ask)",
    re.IGNORECASE,
)
_GO_ON = re.compile(rf"{_OPENING}(continue|keep (going|working)|carry on|go on|resume|finish)\b", re.IGNORECASE)
_ASSENT = re.compile(
    rf"{_OPENING}(y|yes|yeah|yep|sure|ok(ay)?|go( ahead)?|proceed|do (it|that|them|so))\b", re.IGNORECASE
)
# A longer reply brings something new, which the agent may well have needed.
_BARE_REPLY_CHARS = 80
# A person's own mark counts for this many replies.
_MARK_WEIGHT = 3


def from_reply(pair: Pair, patterns: Patterns) -> Example | None:
    """Label a stop by the person's reply. None if the reply does not tell, or if a guard decides such a stop."""
    stop, reply = pair.stop, pair.reply.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    if not stop.request or guard(JudgeStopRequest(stop=stop)) or reply.startswith("/"):
        return None
    is_bare = len(reply) <= _BARE_REPLY_CHARS
    # It may well say "go on", in a language that these expressions cannot read.
    if is_bare and any(char.isalpha() and not char.isascii() for char in reply):
        return None
    if says_stop(reply) or not (_ANNOYED.search(reply) or _GO_ON.match(reply) or _ASSENT.match(reply)):
        return _example(stop, pair.session, premature=False)
    if _ANNOYED.search(reply):
        return _example(stop, pair.session, premature=True)
    # An agent is right to ask before work that was only discussed, an extra, or a step that is hard to undo.
    cues = cues_in(stop, patterns)
    had_reason = cues & {"asked_to_discuss", "offers_an_extra", "offers_a_big_step", "warns_of_harm", "wants_a_pause"}
    if is_bare and not had_reason and (_GO_ON.match(reply) or {"told_to_work", "offers"} <= cues):
        return _example(stop, pair.session, premature=True)
    return None


def from_mark(verdict: Verdict) -> Example | None:
    """Label a stop whose verdict a person marked as wrong. None if a guard or a goal decided it."""
    if verdict.goal.status or verdict.judgement.stage == JudgeStage.JUDGE_STAGE_GUARD:
        return None
    return _example(verdict.stop, verdict.verdict_id, premature=not verdict.judgement.nudge, weight=_MARK_WEIGHT)


def _example(stop: AgentStop, group: str, *, premature: bool, weight: float = 1) -> Example:
    """A reply tells only whether a nudge was due. The category is a guess from how the message ends."""
    if stop.final_message.rstrip(" *\n").endswith("?"):
        return Example(stop, "tool_available_punt" if premature else "waiting_for_user_legitimate", group, weight)
    return Example(stop, "summary_drift_stop" if premature else "complete", group, weight)
