"""What jobs hold on the disk, and the worktrees and branches that the record does not know."""

import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from supervisor_proto.v1.jobs_pb2 import Job

_USUAL_PREFIX = "job/"
_PATIENCE_S = 20


def unknown_worktrees(folder: Path, jobs: Sequence[Job]) -> list[Path]:
    known = {job.place.worktree for job in jobs}
    # A trial's checkout is named after its job.
    trials = tuple(f"trial-{job.job_id[:8]}" for job in jobs)
    found = (each.parent for each in folder.glob("*/.git"))
    return sorted(each for each in found if str(each) not in known and not each.name.startswith(trials))


def unknown_branches(jobs: Sequence[Job], worktrees: Sequence[Path]) -> list[tuple[Path, str]]:
    """Each with its repository. It looks in the jobs' repositories, those of `worktrees`, and this one."""
    folders = {Path(), *worktrees, *(Path(job.place.repository) for job in jobs if job.place.repository)}
    common = {_output("git", "-C", each, "rev-parse", "--path-format=absolute", "--git-common-dir") for each in folders}
    known = {job.place.branch for job in jobs}
    in_worktrees = {_output("git", "-C", each, "branch", "--show-current") for each in worktrees}
    found = []
    for git_folder in map(Path, sorted(common - {""})):
        listing = _output("git", "--git-dir", git_folder, "for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads")
        ours = [name for name in listing.splitlines() if name.startswith(_USUAL_PREFIX) or name in in_worktrees]
        repository = git_folder.parent if git_folder.name == ".git" else git_folder
        found += [(repository, name) for name in ours if name not in known]
    return found


def bytes_in(folder: Path) -> int | None:
    """None if it is too large to measure soon."""
    kibibytes = _output("du", "-sk", folder).partition("\t")[0] if folder.exists() else "0"
    return int(kibibytes) * 1024 if kibibytes.isdigit() else None


def _output(*argv: str | Path) -> str:
    with suppress(OSError, subprocess.TimeoutExpired):
        done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, timeout=_PATIENCE_S)
        return done.stdout.decode(errors="replace").strip()
    return ""
