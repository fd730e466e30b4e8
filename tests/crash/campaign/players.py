"""Playing rounds side by side, each in a process of its own."""

import logging
import multiprocessing
import os
import signal
import sys
import traceback
from multiprocessing.connection import wait

from tests.crash.campaign.rounds import Outcome, play
from tests.support.fork_server import ForkServer


class Players:
    """On the way out, rounds that are still being played are given up, and clear away what they started."""

    def __init__(self, count):
        self._count = count
        # By the pipe that its outcome comes through: each round's process, and the flags that replay it.
        self._playing = {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process, _ in self._playing.values():
            process.terminate()
        for process, _ in self._playing.values():
            process.join()

    @property
    def playing(self):
        return len(self._playing)

    def play(self, rounds):
        """`rounds` are (replay, plan, seed), and each is taken only when there is room. Yields (replay, outcome)."""
        rounds = iter(rounds)
        while True:
            while len(self._playing) < self._count and (following := next(rounds, None)):
                self._start(*following)
            if not self._playing:
                return
            for pipe in wait(list(self._playing)):
                yield self._collect(pipe)

    def _start(self, replay, plan, seed):
        # This process has made no call with gRPC and has no other thread, so it is safe to fork.
        context = multiprocessing.get_context("fork")
        ours, theirs = context.Pipe(duplex=False)
        with theirs:
            process = context.Process(target=_play_one, args=(plan, seed, theirs))
            process.start()
        self._playing[ours] = process, replay

    def _collect(self, pipe):
        process, replay = self._playing.pop(pipe)
        with pipe:
            try:
                outcome = pipe.recv()
            except EOFError:
                outcome = Outcome(breaches=["the round's own process died"])
        process.join()
        return replay, outcome


def _play_one(plan, seed, pipe):
    # Out of the way of Ctrl-C, so that it is told only once to stop.
    os.setpgrp()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    # The scripted model would log each caller that is killed in the middle of a request.
    logging.getLogger("aiohttp.server").disabled = True
    try:
        with ForkServer() as forks:
            outcome = play(plan, seed, forks)
    except Exception:
        outcome = Outcome(breaches=[traceback.format_exc()])
    if not plan.kills and not outcome.kills[plan.point]:
        outcome.breaches.append("the load never reached this point")
    pipe.send(outcome)
