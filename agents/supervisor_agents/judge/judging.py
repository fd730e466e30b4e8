"""The judge's three stages, and the words of a nudge.

1. Guards (guards.py) pick out the stops that must never be nudged.
2. The offline stage costs nothing. A check's result decides if there is one, and otherwise the classifier does.
3. A model has the last word, where there is one to ask. The classifier is never sure enough to spare it, unless the
   user lowers `unsure`.

A stage that fails sets `failure`. If an earlier one had a verdict, that stands. Otherwise the agent is let go, so a
fault of ours never keeps it running.
"""

import asyncio
import time
from string import Template

from supervisor_agents.harnesses.cli import ModelFailed
from supervisor_agents.judge.classifier import SlowCue, classify
from supervisor_agents.judge.guards import guard
from supervisor_agents.judge.models import Model, NoModel, choose_model
from supervisor_agents.judge.patterns import Patterns
from supervisor_agents.judge.question import question_about, read_answer
from supervisor_agents.judge.rubric import load_rubric
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.server.service_process import ServedAttempts
from supervisor_proto.runtime.settings.judge_settings import NUDGE_MARK
from supervisor_proto.runtime.system.secrets import Secrets
from supervisor_proto.runtime.text import one_line
from supervisor_proto.runtime.words import format_duration, word
from supervisor_proto.v1.judge_pb2 import CheckOutcome, Judgement, JudgeStage, JudgeStopRequest, StopCategory


async def judge(request: JudgeStopRequest, patterns: Patterns, attempts: ServedAttempts) -> Judgement:
    judgement = await _decide(request, patterns, attempts)
    if judgement.nudge:
        judgement.feedback = _feedback(judgement, request, patterns)
    return Secrets(request.environment, request.settings.api_key_env).redact_message(judgement)


async def _decide(request: JudgeStopRequest, patterns: Patterns, attempts: ServedAttempts) -> Judgement:
    if (guarded := guard(request)) or request.guards_only:
        return guarded or Judgement()
    if request.HasField("check") and not (request.check.passed and request.goal):
        return _by_check(request.check)
    offline = None if request.goal else await _by_classifier(request, patterns)
    if offline and (not request.stop.request or (offline.confidence >= patterns.unsure and not offline.failure)):
        return offline
    try:
        model = choose_model(request.settings, request.environment, request.stop.runtime, attempts)
    except NoModel as reason:
        # Warn if an endpoint was configured and cannot be used. Having none is normal.
        if offline and request.settings.base_url and not request.settings.offline:
            offline.warnings.append(str(reason))
        return offline or _failure(request, str(reason))
    judgement = await _by_model(model, request, patterns)
    if offline and judgement.failure and not offline.failure:
        judgement.MergeFrom(offline)
    return judgement


async def _by_classifier(request: JudgeStopRequest, patterns: Patterns) -> Judgement:
    if not request.stop.request:
        return _failure(request, "What the user asked for is not known.")
    try:
        return await asyncio.to_thread(classify, request.stop, patterns)
    except SlowCue as error:
        return _failure(request, str(error))


def _by_check(check: CheckOutcome) -> Judgement:
    return Judgement(
        category=StopCategory.STOP_CATEGORY_COMPLETE if check.passed else StopCategory.STOP_CATEGORY_SUMMARY_DRIFT_STOP,
        nudge=not check.passed,
        goal_met=check.passed,
        confidence=1,
        reason=f"The check `{one_line(check.command, 200)}` {'passed' if check.passed else 'failed'}.",
        stage=JudgeStage.JUDGE_STAGE_OFFLINE,
    )


async def _by_model(model: Model, request: JudgeStopRequest, patterns: Patterns) -> Judgement:
    rubric = load_rubric(patterns, request.settings.rubric_paths)
    timeout_ms = min(request.settings.timeout_ms or limits.JUDGE_TIMEOUT_MS, limits.JUDGE_TIMEOUT_MS_MAX)
    answer, began = None, time.monotonic()
    try:
        async with asyncio.timeout(timeout_ms / 1000):
            answer = await model.ask(question_about(request.stop, request.goal, patterns, rubric))
        judgement = read_answer(answer.text, has_goal=bool(request.goal))
    except TimeoutError:
        judgement = _failure(request, f"Asked {model.name}. It gave no answer in {format_duration(timeout_ms)}.")
    except ModelFailed as error:
        judgement = _failure(request, f"Asked {model.name}. {error}")
    judgement.stage = JudgeStage.JUDGE_STAGE_MODEL
    judgement.wait_ms = max(round((time.monotonic() - began) * 1000), 1)
    if answer:
        judgement.usage.CopyFrom(answer.usage)
        judgement.model = answer.model
    judgement.warnings.extend(rubric.warnings)
    return judgement


def _failure(request: JudgeStopRequest, why: str) -> Judgement:
    return Judgement(reason=f"The stop could not be judged. {why}", failure=why, unfinished=bool(request.goal))


def _feedback(judgement: Judgement, request: JudgeStopRequest, patterns: Patterns) -> str:
    number, budget = max(request.nudge_number, 1), request.budget or limits.NUDGES
    # The last wording says that it is the last, so it is kept for that, however long the budget.
    earlier = patterns.feedback[:-1] or patterns.feedback
    wording = patterns.feedback[-1] if number >= budget else earlier[min(number, len(earlier)) - 1]
    advice = patterns.advice[word(StopCategory, judgement.category)]
    lines = [Template(wording).safe_substitute(reason=judgement.reason, advice=advice, number=number, budget=budget)]
    if request.goal:
        lines.append(f"The goal, which must be met before you stop: {request.goal}")
    if request.HasField("check") and not request.check.passed:
        output = request.check.output[-limits.JUDGE_CHECK_OUTPUT_CHARS :].strip()
        lines += [
            "Make the check pass without weakening it. Its output:",
            *(f"> {line}" for line in output.splitlines()),
        ]
    return f"{NUDGE_MARK} " + "\n".join(lines)
