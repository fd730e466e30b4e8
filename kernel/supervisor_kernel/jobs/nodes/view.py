"""A job as a node sees it: the same record, with that node's paths."""

import hashlib
import posixpath
import re

from supervisor_kernel.hosts.node import NodeHost
from supervisor_proto.v1.common_pb2 import Environment
from supervisor_proto.v1.jobs_pb2 import Fallback, Job, JobSpec
from supervisor_proto.v1.worktrees_pb2 import Place


def on_node(job: Job, host: NodeHost) -> Job:
    seen = Job()
    seen.CopyFrom(job)
    seen.place.CopyFrom(_place_on(host, job))
    if job.placement.unsent_merge.taken_commit:
        seen.publication.taken_commit = job.placement.unsent_merge.taken_commit
    spec = seen.spec
    spec.options.checkout = seen.place.repository
    for name in ("check", "setup", "teardown"):
        setattr(spec, name, _with_mirror(getattr(spec, name), job.place.repository, seen.place.repository))
    # Each program was found on the PATH of some node. This one has to look for itself.
    for engine, choice in zip([*seen.engines, seen.reviewer], choices_in(spec), strict=False):
        engine.worker.command = choice.worker.command
    return seen


def choices_in(spec: JobSpec) -> list[Fallback]:
    """Its engines as the user gave them: its own, its fallbacks, and then its reviewer if it has one."""
    own = Fallback(engine=spec.settings.engine, worker=spec.settings.worker)
    return [own, *spec.fallbacks, *([spec.reviewer] if spec.HasField("reviewer") else [])]


def environment_on(host: NodeHost, job: Job, given: Environment) -> Environment:
    """A variable that leads into the user's checkout, as PYTHONPATH may, leads into the mirror."""
    environment, checkout = host.environment_for(given), job.place.repository
    mirror = _place_on(host, job).repository
    for name, value in given.variables.items():
        parts = value.decode(errors="surrogateescape").split(":")
        is_inside = all(f"{part}/".startswith(f"{checkout}/") for part in parts)
        if is_inside and name not in ("PATH", "HOME", "PWD", "OLDPWD", "VIRTUAL_ENV"):
            moved = ":".join(mirror + part.removeprefix(checkout) for part in parts)
            environment.variables[name] = moved.encode(errors="surrogateescape")
    return environment


def _place_on(host: NodeHost, job: Job) -> Place:
    home, place = job.place, Place()
    place.CopyFrom(home)
    name = re.sub(r"[^\w.-]", "-", posixpath.basename(home.repository), flags=re.ASCII)[:40].lstrip(".")
    place.repository = posixpath.join(
        host.mirrors, f"{name}-{hashlib.sha256(home.repository.encode()).hexdigest()[:8]}"
    )
    place.worktree = posixpath.join(host.folders.worktrees, posixpath.basename(home.worktree))
    place.root = posixpath.normpath(posixpath.join(place.worktree, posixpath.relpath(home.root, home.worktree)))
    place.scratch = host.scratch_for(job.job_id)
    place.base = job.placement.unsent_merge.base or home.base
    return place


def _with_mirror(command: str, checkout: str, mirror: str) -> str:
    return re.sub(rf"(?<![\w./-]){re.escape(checkout)}(?![\w.-])", lambda _: mirror, command)
