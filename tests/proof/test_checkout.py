"""The checkout that trials share: when its set-up is reused, and that nothing else is."""

import asyncio
import os
from pathlib import Path

import pytest

from supervisor_agents.proof.service import Proofs
from supervisor_agents.worktrees.service import Worktrees
from supervisor_proto.v1 import proof_pb2 as api
from supervisor_proto.v1.common_pb2 import Environment
from supervisor_proto.v1.tool_host_pb2 import Workspace
from supervisor_proto.v1.worktrees_pb2 import Place
from tests.support.worktrees import Project

INSTALL = "mkdir -p packages; echo 1 > packages/a"


class Trials:
    def __init__(self, project, job, setup):
        self.project, self._job, self._setup, self._service = project, job, setup, Proofs(Worktrees())
        folder = str(project.folder / "worktrees" / "trial")
        self.place = Place(repository=str(project.root), worktree=folder, root=folder, scratch=f"{job.place.scratch}-t")
        variables = {name: os.fsencode(value) for name, value in project.env.items()}
        self._workspace = Workspace(environment=Environment(variables=variables), attempt_id="test")

    def run(self, kind, check):
        """Whether it had to be set up, and what the check printed."""
        work = api.Work(workspace=self._workspace, place=self._job.place, tree=self._job.changes.tree)
        request = api.PrepareTrialRequest(
            work=work, kind=kind, trial_place=self.place, setup=self._setup, copy=[".env"]
        )
        needs_set_up = asyncio.run(self._service.PrepareTrial(request, None)).needs_set_up
        if needs_set_up:
            self.project.sh(INSTALL, cwd=self.place.root)
            asyncio.run(
                self._service.NoteSetUp(api.NoteSetUpRequest(workspace=self._workspace, trial_place=self.place), None)
            )
        return needs_set_up, self.project.sh(check, cwd=self.place.root).split()


def test_an_install_is_reused_until_a_trial_alters_it(tmp_path):
    project = Project(tmp_path)
    project.add_submodule()
    project.commit("echo .env > .gitignore")
    project.sh("echo mine > .env")
    job = project.job(copy=[".env"])
    job.agent("echo new > a.txt; echo agents > .env; echo v2 > lib/lib.txt")
    trials = Trials(project, job, "npm ci")

    first = trials.run(
        api.TRIAL_KIND_WHOLE, "cat .env lib/lib.txt; mkdir left; touch left/x packages/b; echo x > a.txt"
    )
    second = trials.run(api.TRIAL_KIND_WHOLE, "cat a.txt; ls packages; ls -d left || true; echo 22 > packages/a")
    third = trials.run(api.TRIAL_KIND_WHOLE, "cat packages/a")

    assert [first, second, third] == [(True, ["mine", "v2"]), (False, ["new", "a"]), (True, ["1"])]
    job.clean(discard=True)
    assert not Path(trials.place.worktree).exists() and "trial" not in project.sh("git worktree list")


@pytest.mark.parametrize(
    ("setup", "change", "runs_again"),
    [
        ("python -m venv .venv && .venv/bin/pip install -e '.[test]' -r dev/more.txt", "touch app.py", False),
        ("uv sync", "touch uv.lock", True),
        ("pip install -e .", "touch speedups.c", True),
        ("pip install .", "touch app.py", True),
        ("npm ci && npm run build", "touch app.js", True),
    ],
)
def test_a_set_up_that_may_build_the_code_runs_again(tmp_path, setup, change, runs_again):
    project = Project(tmp_path)
    job = project.job()
    job.agent(change)
    trials = Trials(project, job, setup)
    trials.run(api.TRIAL_KIND_WHOLE, "true")

    assert trials.run(api.TRIAL_KIND_BASE, "true")[0] == runs_again
