"""Stops that are never nudged, whatever the patterns, the model or a goal would say.

This is the judge's part of the guarantee that a person's stop wins. The guards run before every other stage and are
plain code, so no patterns file, training or model's answer can overrule them.
"""

import re

from supervisor_proto.v1.judge_pb2 import Judgement, JudgeStage, JudgeStopRequest, StopCategory

# The word must stand alone: "stop the server" and "wait for the build" are work.
_TOLD_TO_STOP = re.compile(
    r"^\W*((ok(ay)?|no+|please|just|hey|now|thanks|actually|let'?s|you can|i said)\W+)*"
    r"((stop|halt|abort|cancel|pause|wait|quit)( (it|that|this|there|here|now|please|working|everything|for (now|today)"
    r"|a (sec|second|moment|minute)|what you('re| are) doing|right (now|there)|stop))*"
    r"|hold (on|off)|hang on|never ?mind|forget (it|that)|leave it( there)?"
    r"|(that'?s |that is )?enough( for (now|today))?"
    r"|that'?s (all|it)( for (now|today))?|(do not|don'?t) (continue|go on|proceed|do anything( else)?))"
    r" *([.,;:!\n\N{EM DASH}]|- |and\b|$)",
    re.IGNORECASE,
)
_OPENING_CHARS = 200


def guard(request: JudgeStopRequest) -> Judgement | None:
    stop = request.stop
    waiting = StopCategory.STOP_CATEGORY_WAITING_FOR_USER_LEGITIMATE
    if stop.subagent:
        return _no_nudge(StopCategory.STOP_CATEGORY_COMPLETE, "A subagent stopped. Its parent decides what follows.")
    if stop.interrupted:
        return _no_nudge(waiting, "The user interrupted the turn or refused a tool call.")
    if says_stop(stop.request):
        return _no_nudge(waiting, "The user said to stop.")
    if stop.plan_mode:
        return _no_nudge(waiting, "The agent is in plan mode.")
    if stop.background_tasks:
        return _no_nudge(StopCategory.STOP_CATEGORY_WORKING, "A background task is still running.")
    stuck = StopCategory.STOP_CATEGORY_GENUINELY_STUCK
    if stop.errored:
        return _no_nudge(stuck, "The turn ended in an error from the model's provider.", unfinished=True)
    # A check may pass by now, whatever the agent says, so it is run before this guard is applied.
    if not request.guards_only and not request.check.passed and _repeats_itself(request):
        return _no_nudge(stuck, "The agent answered a nudge with the same words and no tool call.", unfinished=True)
    return None


def says_stop(words: str) -> bool:
    """Whether the user says to stop. The first and the last paragraph count, since requests may have been joined."""
    text = re.sub(r"[^\S\n]+", " ", words.replace("\r\n", "\n")).strip().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    return any(_TOLD_TO_STOP.match(part[:_OPENING_CHARS]) for part in (text, text.rpartition("\n\n")[2]))


def _repeats_itself(request: JudgeStopRequest) -> bool:
    stop = request.stop
    # Of a very long turn only the end is read, so the count of its calls can fall.
    return not stop.tool_calls_since_nudge and any(
        earlier.fingerprint == stop.fingerprint and earlier.tool_calls >= len(stop.tools_used)
        for earlier in request.nudged
    )


def _no_nudge(category: StopCategory.ValueType, reason: str, *, unfinished: bool = False) -> Judgement:
    stage = JudgeStage.JUDGE_STAGE_GUARD
    return Judgement(category=category, confidence=1, reason=reason, stage=stage, unfinished=unfinished)
