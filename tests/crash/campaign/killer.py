"""Sends a round's kills: those of its plan, one after another, and others in the middle of a person's acts."""

import random
import signal
import threading
import time
from collections import Counter
from contextlib import contextmanager

import psutil

from tests.crash.campaign import victims
from tests.support.world import PATIENCE_S, is_alive

_LOOK_EVERY_S = 0.1
# While one victim is not yet at work, the next few may go first.
_LOOK_AHEAD = 3
_SPARED_S = 6
_AMBUSHED_SHARE = 0.7
# Every death of the kernel calls for a resume, so these would crowd out the other acts.
_AMBUSHED_SHARE_OF_RESUMES = 0.45


class Killer:
    def __init__(self, load, plan, seed):
        self._load, self._pending, self._chance = load, list(plan.kills), random.Random(seed)
        self._lock, self._killed = threading.Lock(), set()
        self._has_ambushes, self._least_kills = bool(plan.kills), plan.least_kills
        self._armed_kernel = victims.serving(load.world, "kernel")
        self._spared_until = time.monotonic() + _SPARED_S
        # By victim, and by the kind of act that they cut into.
        self.kills, self.ambushes = Counter(), Counter()

    def deaths(self):
        return len(self._killed) + len(self._load.points_reached())

    def kill_as_planned(self, has_errands):
        time.sleep(self._chance.uniform(0.5, 2) if self._pending else 0)
        deadline = time.monotonic() + PATIENCE_S
        while self._pending and (self.kills.total() < self._least_kills or has_errands()):
            assert time.monotonic() < deadline, f"these were never at work: {self._pending[:_LOOK_AHEAD]}"
            self._load.answer_approvals()
            if step := self._kill_the_next():
                self._pending.remove(step)
                deadline = time.monotonic() + PATIENCE_S
            time.sleep(step[0] if step else _LOOK_EVERY_S)

    def kill(self, victim, candidates):
        """One of `candidates`. False if none was left alive."""
        with self._lock:
            # A victim takes a moment to die, and must not be counted twice.
            named = [(victims.identity(victim, each), each) for each in candidates]
            alive = [(identity, each) for identity, each in named if identity not in self._killed and is_alive(each)]
            if not alive:
                return False
            identity, chosen = self._chance.choice(alive)
            try:
                chosen.send_signal(signal.SIGKILL)
            except psutil.NoSuchProcess:
                return False
            self._killed.add(identity)
            self.kills[victim] += 1
        return True

    @contextmanager
    def ambush(self, act, within_s, choices, own=()):
        """Perhaps kill one of `choices` while the body runs. Most acts are too short for a planned kill to meet.

        `own` is the process that carries the act, for the victims "web" and "client".
        """
        victim = self._chance.choice(choices)
        share = _AMBUSHED_SHARE_OF_RESUMES if act == "resume" else _AMBUSHED_SHARE
        if not self._has_ambushes or self._chance.random() > share or self._is_spared(victim):
            yield
            return
        candidates = own if victim in ("web", "client") else victims.serving(self._load.world, victim)

        def strike():
            if self.kill(victim, candidates):
                with self._lock:
                    self.ambushes[act] += 1

        timer = threading.Timer(self._chance.uniform(0, within_s), strike)
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()

    def _kill_the_next(self):
        steps = [step for step in self._pending if not self._is_spared(step[1])][:_LOOK_AHEAD]
        for step in steps:
            _, victim = step
            victims.give_work(self._load, victim)
            if self.kill(victim, victims.at_work(self._load, victim)):
                return step
        return None

    def _is_spared(self, victim):
        """The named point gets its chance first, or it would seldom be this kernel that reached it."""
        is_early = time.monotonic() < self._spared_until and any(map(is_alive, self._armed_kernel))
        return is_early and victim in ("kernel", "engine", "tool-host")
