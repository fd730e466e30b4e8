"""A whole night. Usage: make night [NIGHT=--no-init]

A person queues jobs on two public projects, for real Claude Code, Codex and OpenCode. The scripted model goes down in
the middle. In the morning they merge everything and clean up, and must have exactly the changes that they asked for.

They have run `init --yes` and give no flag, so the jobs are sandboxed and proven. With --no-init they give a set-up and
a check by hand, and the jobs have no sandbox and the default authority.
"""

import shutil
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

from supervisor_agents.scripted.server import ScriptedModel
from tests.night import oracle
from tests.night.acting import script_for
from tests.night.mirror import Mirror
from tests.night.outage import play_outage
from tests.night.projects.cachetools import CACHETOOLS
from tests.night.projects.shell_quote import SHELL_QUOTE
from tests.night.user import User
from tests.support.world import World

PROJECTS = (CACHETOOLS, SHELL_QUOTE)
TASKS = [(project, task) for project in PROJECTS for task in project.tasks]


@contextmanager
def timed(what):
    began = time.monotonic()
    yield
    print(f"{time.monotonic() - began:5.0f} s  {what}", flush=True)


def expect_none(faults):
    if listed := list(faults):
        sys.exit("\n".join(["FAILED", *listed]))


def prepare(user):
    for project in PROJECTS:
        user.unpack(project)
    user.activate_virtualenv(CACHETOOLS)
    for project in PROJECTS:
        user.install_and_commit(project)
    for project, task in TASKS:
        user.world.model.play(*script_for(project, task))


def play(user):
    with timed(f"Install {' and '.join(project.name for project in PROJECTS)}, and run their tests"):
        prepare(user)
        expectations = [oracle.Expectation(user, project) for project in PROJECTS]
        virtualenv_before = oracle.hashes_under(user.virtualenv)

    if user.uses_init:
        with timed("init --yes"):
            for project in PROJECTS:
                user.supervisor("init", "--yes", cwd=user.checkout(project))

    with timed(f"Run {len(TASKS)} jobs"):
        for project in PROJECTS:
            user.queue(project)
        outage_s = play_outage(user, PROJECTS)
        ended = user.supervisor("job", "wait", *(task.name for _, task in TASKS), exit_code=None)
    jobs = {job["name"]: job for job in ended}
    print(f"{outage_s:5.0f} s  of that was the outage, which paused {len(user.jobs_that_paused())} jobs")
    expect_none(
        fault for project, task in TASKS for fault in oracle.faults_of_job(user, project, task, jobs[task.name])
    )
    if not user.uses_init:
        expect_none(fault for project in PROJECTS for fault in oracle.faults_of_set_up(project, jobs))

    with timed("job merge --all"):
        merged = user.supervisor("job", "merge", "--all", exit_code=None)
    expect_none(f"{job['name']} was not merged: {job['not_merged']}" for job in merged if job["status"] != "merged")
    expect_none(fault for each in expectations for fault in each.faults_of_merges())

    with timed("job clean"):
        kept = user.supervisor("job", "clean")["kept"]
    expect_none(f"{name} was kept: {why}" for name, why in kept.items())
    expect_none(fault for each in expectations for fault in each.faults_of_cleaning())
    expect_none(oracle.faults_of_state(user, jobs))
    expect_none(oracle.faults_of_virtualenv(user, CACHETOOLS, virtualenv_before))

    by_agent = ", ".join(f"{agent} {count}" for agent, count in Counter(task.agent for _, task in TASKS).items())
    attempts = sum(job["attempts"] for job in ended)
    print(f"\n{len(merged)} jobs ({by_agent}) took {attempts} attempts, and left exactly the intended changes.")


def main():
    folder = Path(tempfile.mkdtemp(prefix="night-")).resolve()
    print(f"Working in {folder}, which is kept if the night fails.", flush=True)
    with ScriptedModel() as model, Mirror() as mirror, World(folder, model) as world:
        play(User(world, mirror, uses_init="--no-init" not in sys.argv))
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
