"""One round: a fresh state file, a mixed load, one named crash point and many kills at random moments."""

import sys
import tempfile
import threading
import time
import traceback
from collections import Counter
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from supervisor_agents.scripted.server import ScriptedModel
from supervisor_proto.runtime.system import crash_points
from tests.crash.campaign import oracle, victims
from tests.crash.campaign.killer import Killer
from tests.crash.campaign.load import Load
from tests.crash.campaign.page import Page
from tests.crash.campaign.person import Person
from tests.crash.campaign.pull_request import PullRequestLoad
from tests.crash.campaign.review import ReviewedJob
from tests.crash.campaign.terminal import Terminal
from tests.support.world import PATIENCE_S, World, eventually

FEATURES = ["sandbox", "trials", "proven job", "merge", "web acts", "pull request"]
_LEASE_S, _FROZEN_S = 1, 5
_JOBS_PATIENCE_S = 4 * PATIENCE_S
# Below the ports that the system hands out. Rounds that run side by side differ in their seeds.
_WEB_PORTS = range(30_000, 32_000)


@dataclass
class Outcome:
    # By victim or crash point.
    kills: Counter = field(default_factory=Counter)
    breaches: list = field(default_factory=list)
    features: list = field(default_factory=list)
    # How many of the kills came in the middle of each kind of act.
    ambushes: Counter = field(default_factory=Counter)
    web_acts: int = 0
    web_acts_sent_again: int = 0


def play(plan, seed=0, forks=None):
    with _scratch_world(forks) as world:
        load = Load(world)
        _start_kernel(world, plan)
        if plan.freezes_engine:
            _outlast_a_lease(load)
        killer = Killer(load, plan, seed)
        page = Page(world, killer, _WEB_PORTS[seed % len(_WEB_PORTS)])
        at_terminal = Person(load, killer, Terminal(world, killer))
        reviewer = Person(load, killer, page) if plan.has_web else at_terminal
        errands = [PullRequestLoad(load, at_terminal)] if plan.has_pull_request else []
        errands += [ReviewedJob(load, reviewer, each) for each in plan.jobs]
        try:
            if plan.mutant:
                load.run_one_turn()
            else:
                _run_under_fire(load, plan, killer, errands)
        finally:
            at_terminal.has_left.set()
            reviewer.has_left.set()
        page.close()
        if plan.has_person:
            _tidy_up_as_a_person(load, killer)

        breaches = _judge(load, errands)
        kills = killer.kills + Counter(load.points_reached())
        return Outcome(kills, breaches, _features(plan, errands), killer.ambushes, page.acts_done, page.acts_sent_again)


@contextmanager
def _scratch_world(forks):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, ScriptedModel() as model:
        world = World(Path(folder), model, forks=forks)
        try:
            with world:
                yield world
        finally:
            # A round that is given up can leave a lane, or a kernel that was just starting.
            for process in oracle.processes_of(world):
                with suppress(psutil.Error):
                    process.kill()


def _start_kernel(world, plan):
    armed = {crash_points.VARIABLE: plan.point}
    if not plan.mutant:
        world.start("kernel", "start", env=armed).finish(None)
        return
    world.start(
        Path(__file__).with_name("mutants.py"),
        world.state,
        "--foreground",
        plan.mutant,
        program=sys.executable,
        env=armed,
    )
    eventually(world.client.kernel_status)


def _outlast_a_lease(load):
    """The engine thaws with a command in hand, long after its lease has run out."""
    world = load.world
    late = load.mark("late").model_copy(update={"hold": True})
    load.chat("zombie", "--authority", "full", "--lease", _LEASE_S, replies=[late, "Done."])
    eventually(lambda: world.model.requests or load.chats["zombie"].process.poll() is not None)
    with suppress(psutil.Error):
        for engine in victims.serving(world, "engine"):
            engine.suspend()
            load.forbidden.add("late")
            world.model.release()
            time.sleep(_FROZEN_S)
            engine.resume()
    world.model.release()


def _run_under_fire(load, plan, killer, errands):
    def run_errand(errand):
        try:
            errand.play()
        except Exception:
            load.failed_acts.append(traceback.format_exc())

    def has_errands():
        return any(each.is_alive() for each in threads)

    def is_over():
        load.answer_approvals()
        return load.is_over()

    if plan.has_turns:
        load.open_sessions()
        load.start()
    # Daemons, since a job that is stuck would keep its thread waiting for ever.
    threads = [threading.Thread(target=run_errand, args=[each], daemon=True) for each in errands]
    for thread in threads:
        thread.start()
    killer.kill_as_planned(has_errands)
    # The jobs may have most of their way still to go, and their acts are still being cut short.
    deadline = time.monotonic() + _JOBS_PATIENCE_S
    while has_errands():
        assert time.monotonic() < deadline, f"the jobs never ended:\n{load.world.run('job', 'list').stdout}"
        load.answer_approvals()
        time.sleep(0.05)
    eventually(is_over, "the turns and lanes to end")
    if plan.has_turns:
        load.finish()


def _tidy_up_as_a_person(load, killer):
    load.interrupt_a_turn()
    load.abandon_a_turn()
    eventually(lambda: _is_idle(load.world), "the kernel to be idle")
    load.settle_a_lost_command(lambda: killer.kill("tool-host", victims.at_work(load, "tool-host")))
    load.tidy_up()


def _judge(load, errands):
    """Stops the kernel, and returns the breaches."""
    world = load.world
    eventually(lambda: _is_idle(world), "the kernel to be idle")
    strays = [victims.command_line(each) for each in world.attempt_processes()]
    found = list(oracle.breaches(load))
    found += [breach for errand in errands for breach in errand.breaches()]
    world.client.stop_kernel()
    with suppress(AssertionError):
        eventually(lambda: not oracle.processes_of(world))
    strays += map(victims.command_line, oracle.processes_of(world))
    found += [f"no process left: {each}" for each in strays]
    log = load.log()
    if "Traceback" in log:
        found.append(f"a fault of ours:\n{log[log.index('Traceback') :][:3000]}")
    return found


def _features(plan, errands):
    has = {
        "sandbox": plan.has_turns or any(job.is_sandboxed for job in plan.jobs),
        "trials": any(job.has_trials for job in plan.jobs),
        "proven job": any(isinstance(each, ReviewedJob) and each.is_proven for each in errands),
        "merge": any(job.ending != "discard" for job in plan.jobs),
        "web acts": plan.has_web,
        "pull request": plan.has_pull_request,
    }
    return [feature for feature in FEATURES if has[feature]]


def _is_idle(world):
    if not (status := world.client.kernel_status()):
        world.start("kernel", "start").finish(None)
    return status and not {"attempt", "lane", "child", "job", "publish"} & set(status.busy)
