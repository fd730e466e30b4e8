"""One task of a world's board."""

import signal
import uuid
from contextlib import suppress

import psutil

from supervisor_proto.runtime.records.board_json import lane_json
from tests.support.world import eventually, is_alive

# Ends with the code that is written to the file `go`.
GATED = "until [ -s go ]; do sleep 0.05; done; exit $(cat go)"


class Fleet:
    def __init__(self, world):
        self.world, self.task = world, f"t-{uuid.uuid4().hex[:8]}"
        self.folder = world.state.parent / self.task
        world.cleanup.callback(self._end_what_we_started)

    def start(self, lane, *argv, flags=(), **options):
        arguments = ["--task", self.task, "--lane", lane, *flags, "--exec", argv[0], "--", *argv[1:]]
        return self.world.start(*arguments, program="agent-dispatch", **options)

    def detach(self, lane, script="exec sleep 600", flags=(), env=None, **options):
        """A lane that runs a shell script, as it stands once admitted. It stalls only if `env` gives it a budget."""
        env = {"AGENT_SWITCHBOARD_STALL_AFTER": "1h"} | (env or {})
        self.start(lane, "sh", "-c", script, flags=["--detach", *flags], env=env, **options).finish()
        return self.slot(lane)

    def start_verb(self, verb, *args, **options):
        return self.world.start(verb, "--task", self.task, *args, program="switchboard", **options)

    def verb(self, verb, *args, exit_code=0, **options):
        return self.start_verb(verb, *args, "--json", **options).finish(exit_code).json

    def slots(self, *args, **options):
        return {slot["lane"]: slot for task in self.verb("status", *args, **options) for slot in task["slots"]}

    def slot(self, lane, *args, **options):
        return self.slots(*args, **options)[lane]

    def reaches(self, lane, state):
        """Looks through the Python client, which is far cheaper to ask again and again."""

        def look():
            answer = self.world.client.board(self.task)
            shapes = [lane_json(each, answer.at_ms) for each in answer.lanes if each.lane == lane]
            return shapes and shapes[0]["state"] == state and shapes[0]

        return eventually(look, f"{lane} to be {state}")

    def start_waiting(self, *args, **options):
        """A `wait` that is blocked in the kernel."""
        before = self.world.client.kernel_status().busy["call"]
        waiting = self.start_verb("wait", *args, "--json", **options)
        eventually(lambda: self.world.client.kernel_status().busy["call"] > before, "the wait to begin")
        return waiting

    def _end_what_we_started(self):
        for process in psutil.process_iter(["environ", "name"]):
            variables = process.info["environ"] or {}
            if variables.get("HOME") == str(self.world.home) and "MODEL_KEY" in variables:
                kill(process.pid)


def kill(*pids, number=signal.SIGKILL):
    processes = []
    for pid in pids:
        with suppress(psutil.NoSuchProcess):
            processes.append(psutil.Process(pid))
            processes[-1].send_signal(number)
    eventually(lambda: not any(map(is_alive, processes)), "the kill")
