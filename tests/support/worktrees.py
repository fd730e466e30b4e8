"""A job's Git work on a real repository, driven directly: no kernel, no model, and the agent is a shell script."""

import asyncio
import os
import subprocess
import uuid
from pathlib import Path

from supervisor_agents.launch.launcher import Launcher
from supervisor_agents.sandbox import closing
from supervisor_agents.worktrees.service import Worktrees
from supervisor_proto.v1 import worktrees_pb2 as api
from supervisor_proto.v1.common_pb2 import Environment
from supervisor_proto.v1.sandbox_pb2 import OCCUPANT_CHECK, OCCUPANT_SET_UP, Confinement
from supervisor_proto.v1.tool_host_pb2 import Workspace

GIT_CONFIG = """
[user]
name = Test
email = test@example.invalid
[init]
defaultBranch = main
[protocol "file"]
allow = always
[advice]
detachedHead = false
"""
LINES = "".join(f"line {number}\n" for number in range(1, 13))


class Project:
    """The user's side: a repository in `root`, with a.txt and b.txt committed."""

    def __init__(self, folder):
        self.folder, self.root = folder, folder / "project"
        self.root.mkdir(parents=True)
        (folder / "home").mkdir()
        (folder / "home" / ".gitconfig").write_text(GIT_CONFIG)
        self.env = {"HOME": str(folder / "home"), "PATH": "/usr/local/bin:/usr/bin:/bin", "GIT_EDITOR": "true"}
        self._jobs = 0
        self.sh(f"git init -q; printf '{LINES}' | tee a.txt > b.txt; git add -A; git commit -qm Start")

    def sh(self, script, cwd=None, env=None, check=True):
        done = subprocess.run(
            ["bash", "-ec", script],
            cwd=cwd or self.root,
            env=env or self.env,
            capture_output=True,
            stdin=subprocess.DEVNULL,
        )
        assert not check or done.returncode == 0, f"{script}\n{done.stdout!r}\n{done.stderr!r}"
        return os.fsdecode(done.stdout).strip()

    def commit(self, script):
        self.sh(f"{script}\ngit add -A; git commit -qm 'The user works'")

    def add_submodule(self, path="lib", inner=""):
        origin = self.folder / f"{path.replace('/', '-')}-origin"
        self.sh(f"git init -q {origin}; cd {origin}; echo v1 > lib.txt; {inner or ':'}; git add -A; git commit -qm Lib")
        self.commit(f"git submodule -q add {origin} {path}; git submodule -q update --init --recursive")
        return origin

    def job(self, **options):
        self._jobs += 1
        return Job(self, f"j{self._jobs}", **options)


class Job:
    def __init__(self, project, name, copy=(), after=(), protect=(), in_place=False, sandbox=None):
        """With a `sandbox`, its steps run in that, and `closed` is what the last of them left to tell."""
        self.project, self._protect, self._service = project, protect, Worktrees()
        self.sandbox, self.closed, self._name, self._has_agents_work = sandbox, None, name, False
        worktrees = project.folder / "worktrees"
        located = self._call("LocatePlace", api.LocatePlaceRequest(worktrees=str(worktrees), in_place=in_place))
        self.folder = project.root if in_place else worktrees / name
        self.place = located.place
        self.place.worktree = self.place.root = str(self.folder)
        self.place.scratch, self.place.branch = (
            str(project.folder / "scratch" / name),
            "" if in_place else f"job/{name}",
        )
        self.branch = self.place.branch
        request = api.PreparePlaceRequest(place=self.place, copy=copy, after=[job.changes.commit for job in after])
        prepared = self._call("PreparePlace", request)
        self.place.base, self.place.last_commit, self.changes = prepared.base, prepared.changes.commit, prepared.changes

    @property
    def changed(self):
        return [each.path for each in self.changes.files]

    @property
    def remarks(self):
        return " ".join(self.changes.remarks)

    def sh(self, script, **options):
        return self.project.sh(script, cwd=self.folder, **options)

    def begin(self, actor, script):
        return self._call("BeginStep", api.BeginStepRequest(place=self.place, actor=actor, command=script))

    def step(self, actor, script, check=True):
        begun = self.begin(actor, script)
        env = {name: value for name, value in self.project.env.items() if name not in begun.unset}
        env |= {name: os.fsdecode(value) for name, value in begun.variables.items()}
        self._has_agents_work |= not actor
        if self.sandbox:
            output = asyncio.run(self._run_confined(actor, begun.command, env, check))
        else:
            output = self.sh(begun.command, env=env, check=check)
        self.commit(after_own_command=True)
        return output

    def agent(self, script, **options):
        return self.step(api.ACTOR_UNSPECIFIED, script, **options)

    def shell(self, script):
        """As `job shell` in a sandbox: nothing is committed afterwards."""
        self.begin(api.ACTOR_UNSPECIFIED, "")
        return asyncio.run(self._run_confined(api.ACTOR_UNSPECIFIED, script, self.project.env, check=True))

    def set_up(self, script):
        return self.step(api.ACTOR_SET_UP, script)

    def check(self, script):
        return self.step(api.ACTOR_CHECK, script)

    def commit(self, after_own_command=False):
        work = self._call(
            "CommitWork",
            api.CommitWorkRequest(
                place=self.place, message="Work\n", protect=self._protect, after_own_command=after_own_command
            ),
        )
        self.changes, self.place.base = work.changes, work.base
        self.place.last_commit = work.changes.commit or self.place.last_commit

    def diff(self):
        return self._call("DiffWork", api.DiffWorkRequest(place=self.place, tree=self.changes.tree)).patch.decode()

    def rebase(self):
        brought = self._call("BringInTarget", api.BringInTargetRequest(place=self.place))
        self.place.base = brought.base
        return list(brought.conflicts)

    def stage(self, squash=False):
        return self._call(
            "StageMerge",
            api.StageMergeRequest(place=self.place, squash=squash, always_commit=squash, message="Merge\n"),
        )

    def merge(self, squash=False):
        """The paths that conflict."""
        staged = self.stage(squash)
        self._call("LandMerge", api.LandMergeRequest(place=self.place, staged=staged))
        return list(staged.conflicts)

    def clean(self, discard=False):
        self._call("RemovePlace", api.RemovePlaceRequest(place=self.place, discard=discard))
        assert not Path(self.place.scratch).exists()

    def _call(self, method, request):
        root = self.project.root if method == "LocatePlace" else self.folder
        request.workspace.CopyFrom(self.workspace(root, self.project.env))
        return asyncio.run(getattr(self._service, method)(request, None))

    def workspace(self, root, env):
        environment = Environment(variables={name: os.fsencode(value) for name, value in env.items()})
        workspace = Workspace(root=str(root), environment=environment, attempt_id=uuid.uuid4().hex)
        if self.sandbox:
            state, scratch = self.project.folder / "state", self.project.folder / "scratch" / self._name
            workspace.private_paths.extend([bytes(state), bytes(scratch.parent)])
            confinement = Confinement(sandbox=self.sandbox, scratch=str(scratch), folder=str(scratch / "sandbox"))
            confinement.caches, confinement.temporary = str(state / "caches"), str(state / workspace.attempt_id)
            confinement.worktrees = str(self.project.folder / "worktrees")
            confinement.proxy_variables.update({k: v.encode() for k, v in env.items() if k.lower().endswith("_proxy")})
            workspace.confinement.CopyFrom(confinement)
        return workspace

    async def _run_confined(self, actor, script, env, check):
        workspace = self.workspace(self.folder, env)
        workspace.confinement.occupant = {api.ACTOR_SET_UP: OCCUPANT_SET_UP, api.ACTOR_CHECK: OCCUPANT_CHECK}.get(
            actor, 0
        )
        workspace.confinement.runs_users_code = not self._has_agents_work
        launcher = Launcher(workspace)
        try:
            done = await launcher.run(["bash", "-ec", script])
            launcher.note_output(os.fsdecode(done.stderr))
        finally:
            await launcher.close_sandbox()
            self.closed = closing.close(workspace)
        assert not check or done.returncode == 0, f"{script}\n{done.stdout!r}\n{done.stderr!r}"
        return os.fsdecode(done.stdout).strip()
