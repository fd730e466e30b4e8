"""One round: a fresh state file, a mixed load, one named crash point and several kills at random moments."""

import random
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from supervisor_agents.scripted.server import ScriptedModel
from supervisor_kernel.jobs.pulls.rules import TOOLS as FORGE_TOOLS
from supervisor_proto.runtime.errors import SupervisorError
from supervisor_proto.runtime.system import crash_points
from tests.crash.campaign import oracle
from tests.crash.campaign.load import Load
from tests.crash.campaign.pull_request import PullRequestLoad
from tests.support.world import PATIENCE_S, World, eventually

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
VICTIMS = ["kernel", "engine", "tool-host", "observer", "judge", "agent", "sandbox", "shim", "worker", "client"]
_LEASE_S, _FROZEN_S = 1, 5
_MORE_WAVES = 2


@dataclass
class Plan:
    point: str
    # Each is a pause, then a victim.
    kills: list = field(default_factory=list)
    freezes_engine: bool = False
    # Afterwards someone interrupts, settles, acknowledges and deletes.
    has_person: bool = False
    # For the campaign's own test: a kernel that has been broken on purpose. Its load is one turn.
    mutant: str = ""
    # The job also runs the trials.
    has_sandboxed_job: bool = True
    # A second job opens a pull request, which is then reviewed and merged. With no kills it is the whole load.
    has_pull_request: bool = False

    @classmethod
    def of(cls, seed):
        chance = random.Random(seed)
        point = list(POINTS)[seed % len(POINTS)]
        kills = [(chance.uniform(0, 0.6), chance.choice(VICTIMS)) for _ in range(chance.randint(12, 20))]
        nth = chance.randint(1, POINTS[point])
        plan = cls(f"{point}@{nth}", kills, freezes_engine=chance.random() < 0.1, has_person=seed % 7 == 0)
        plan.has_sandboxed_job = seed % 3 != 0
        plan.has_pull_request = point in FORGE_POINTS or seed % 3 == 0
        return plan

    @classmethod
    def aimed_at(cls, point):
        """With no random kill to come first."""
        return cls(point, has_person=point not in FORGE_POINTS, has_pull_request=point in FORGE_POINTS)


def play(plan, seed=0, forks=None):
    """The kills that were made, by victim or crash point, and the breaches that the oracle found."""
    with (
        tempfile.TemporaryDirectory() as folder,
        ScriptedModel() as model,
        World(Path(folder), model, forks=forks) as world,
    ):
        load, kills = Load(world, plan.has_sandboxed_job), Counter()
        _start_kernel(world, plan)
        pull_request = PullRequestLoad(load) if plan.has_pull_request else None
        if plan.freezes_engine:
            _outlast_a_lease(load)
        if plan.mutant:
            load.run_one_turn()
        elif pull_request and not plan.kills:
            pull_request.start()
            load.jobs["pull"].finish(None)
            pull_request.finish()
        else:
            load.open_sessions()
            load.start()
            if pull_request:
                pull_request.start()
            _kill_while_it_runs(load, plan, random.Random(seed), kills)
            if pull_request:
                pull_request.finish()
            load.finish()
        if plan.has_person:
            load.interrupt_a_turn()
            load.abandon_a_turn()
            eventually(lambda: _is_idle(world), "the kernel to be idle")
            load.settle_a_lost_command(lambda: _kill(load, "tool-host", random.Random(seed), kills))
            load.tidy_up()

        eventually(lambda: _is_idle(world), "the kernel to be idle")
        strays = [_command(each) for each in world.attempt_processes()]
        found = [*oracle.breaches(load), *(pull_request.breaches() if pull_request else [])]
        world.client.stop_kernel()
        with suppress(AssertionError):
            eventually(lambda: not oracle.processes_of(world))
        found += [f"no process left: {each}" for each in [*strays, *map(_command, oracle.processes_of(world))]]
        kills.update(load.points_reached())
        log = load.log()
        return kills, found + (
            [f"a fault of ours:\n{log[log.index('Traceback') :][:3000]}"] if "Traceback" in log else []
        )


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
        for engine in _candidates(load, "engine"):
            engine.suspend()
            load.forbidden.add("late")
            world.model.release()
            time.sleep(_FROZEN_S)
            engine.resume()
    world.model.release()


def _kill_while_it_runs(load, plan, chance, kills):
    pending, deadline = list(plan.kills), time.monotonic() + PATIENCE_S
    # The named point gets its chance first, or it would seldom be this kernel that reached it.
    armed, spared_until = _candidates(load, "kernel"), time.monotonic() + 6
    next_kill = time.monotonic() + chance.uniform(0.5, 3)
    waves_left = _MORE_WAVES
    while not load.is_over() or (pending and waves_left):
        if load.is_over():
            load.add_wave()
            waves_left -= 1
        assert time.monotonic() < deadline, "the load never ended"
        load.answer_approvals()
        if time.monotonic() >= next_kill:
            is_spared = time.monotonic() < spared_until and any(each.is_running() for each in armed)
            for step in pending:
                pause_s, victim = step
                if not (is_spared and victim in ("kernel", "engine", "tool-host")) and _kill(
                    load, victim, chance, kills
                ):
                    pending.remove(step)
                    next_kill = time.monotonic() + pause_s
                    break
        time.sleep(0.05)


def _kill(load, victim, chance, kills):
    if found := _candidates(load, victim):
        with suppress(psutil.Error):
            chance.choice(found).send_signal(signal.SIGKILL)
            kills[victim] += 1
    return bool(found)


def _candidates(load, victim):
    if victim == "client":
        return _processes(each.process.pid for each in load.clients() if each.process.poll() is None)
    if victim in ("shim", "worker"):
        wrappers = _processes(each.process.pid for each in load.lanes.values() if each.process.poll() is None)
        with suppress(psutil.Error):
            return (
                wrappers
                if victim == "shim"
                else [child for each in wrappers for child in each.children() if "sh" in child.name()]
            )
        return []
    if victim == "agent":
        return [each for each in load.world.attempt_processes() if "codex" in _command(each)]
    if victim == "sandbox":
        return [each for each in load.world.attempt_processes() if "keeper.py" in _command(each)]
    with suppress(SupervisorError):
        if status := load.world.client.kernel_status():
            return _processes(
                [status.pid] if victim == "kernel" else [each.pid for each in status.services if each.name == victim]
            )
    return []


def _is_idle(world):
    if not (status := world.client.kernel_status()):
        world.start("kernel", "start").finish(None)
    return status and not {"attempt", "lane", "child"} & set(status.busy)


def _processes(pids):
    found = []
    for pid in pids:
        with suppress(psutil.Error):
            found.append(psutil.Process(pid))
    return found


def _command(process):
    with suppress(psutil.Error):
        return " ".join(process.cmdline())
    return ""
