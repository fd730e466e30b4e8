"""`judge classify` and `judge eval`: stops from stdin, judged as a hook's would be, and recorded nowhere."""

import argparse
import asyncio
import os
import sys

from supervisor_agents.judge.evaluation import Score, numbered_lines, parse_row, read_examples
from supervisor_agents.judge.judging import judge
from supervisor_agents.judge.models import runtime_at_hand
from supervisor_agents.judge.patterns import load_patterns
from supervisor_agents.judge.redaction import make_storable, secrets_in
from supervisor_agents.judge.subcommand import emit, run_for_client
from supervisor_proto.runtime.errors import InvalidArgument
from supervisor_proto.runtime.server.service_process import ServedAttempts
from supervisor_proto.runtime.settings.judge_settings import judge_settings
from supervisor_proto.runtime.system.environment import own_environment
from supervisor_proto.runtime.words import word
from supervisor_proto.v1.judge_pb2 import AgentStop, Judgement, JudgeStage, JudgeStopRequest, StopCategory


class _Batch:
    def __init__(self, runner: asyncio.Runner, *, offline: bool) -> None:
        self._runner = runner
        self._settings, self._environment = judge_settings(os.getcwd()), own_environment()
        self._settings.offline |= offline
        self._secrets = secrets_in(self._environment)
        self._patterns = load_patterns(self._settings.pattern_paths)
        self._warned: set[str] = set()
        self._warn(*self._settings.problems, *self._patterns.warnings)
        self._runtime = "" if self._settings.offline or self._settings.base_url else runtime_at_hand(self._environment)
        if self._runtime:
            self._warn(f"A model is asked about each stop, through {self._runtime}. --offline spends no quota.")

    def classify(self) -> None:
        for number, line in numbered_lines(sys.stdin.buffer):
            judgement = self._judge(parse_row(number, line)[0])
            verdict = {
                "category": word(StopCategory, judgement.category) or None,
                "nudge": judgement.nudge,
                "confidence": judgement.confidence,
                "reason": judgement.reason,
                "stage": word(JudgeStage, judgement.stage) or None,
            }
            emit("result", verdict)

    def evaluate(self) -> None:
        # All are read first, so that a bad line wastes no model call.
        if not (examples := list(read_examples(sys.stdin.buffer))):
            raise InvalidArgument("There are no stops in it. Put one labelled stop on each line.")
        score = Score()
        for done, example in enumerate(examples, 1):
            score.add(example, self._judge(example.stop))
            emit("progress", [done, len(examples)])
        emit("result", score.rates() | {"confusion": score.table(), "calibration": score.calibration()})

    def _judge(self, stop: AgentStop) -> Judgement:
        stop = make_storable(stop, self._secrets)
        stop.runtime = self._runtime
        request = JudgeStopRequest(stop=stop, settings=self._settings, environment=self._environment)
        judgement = self._runner.run(judge(request, self._patterns, ServedAttempts()))
        self._warn(*judgement.warnings, judgement.failure)
        return judgement

    def _warn(self, *warnings: str) -> None:
        for warning in filter(None, warnings):
            if warning not in self._warned:
                self._warned.add(warning)
                emit("warning", warning)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("task", choices=["classify", "evaluate"])
    parser.add_argument("--offline", action="store_true")
    arguments = parser.parse_args()
    with asyncio.Runner() as runner:
        batch = _Batch(runner, offline=arguments.offline)
        getattr(batch, arguments.task)()


if __name__ == "__main__":
    run_for_client(main)
