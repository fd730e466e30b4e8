"""A job's branch on the remote: fetching it, making its commits, and pushing them.

The job's own commits quote its prompt, one for each attempt, so they are never pushed. The remote's branch is a second
line of commits, each with the files of one of the job's. Each has the remote's tip as its first parent, so a push is
always a fast-forward. No push is ever forced, and Git itself refuses one that would drop someone else's commit.
"""

import base64
import os
import re
import subprocess
from collections.abc import Sequence

from supervisor_agents.forges.forge import Forge
from supervisor_agents.git.history import make_commit
from supervisor_agents.git.runner import Git
from supervisor_proto.runtime.errors import ForgeRefused, ForgeUnavailable, GitFailed, SupervisorError, WrongStatus
from supervisor_proto.runtime.system.secrets import REDACTION_MARK, Secrets
from supervisor_proto.runtime.text import one_line
from supervisor_proto.runtime.words import count
from supervisor_proto.v1.forges_pb2 import ReadPullResponse
from supervisor_proto.v1.jobs_pb2 import Job

_REFUSED = re.compile(
    r"\[(?:remote )?rejected\]|Authentication failed|could not read (?:Username|Password)|Permission denied|denied to"
    r"|not found|returned error: 40[134]|Host key verification failed|certificate|not allowed",
    re.IGNORECASE,
)
_TEMPLATE_BYTES = 20_000


class RemoteBranch:
    def __init__(self, git: Git, forge: Forge, job: Job) -> None:
        """`git` is in the user's checkout."""
        self._git, self._forge, self._job = git, forge, job
        self._remote, self._ref = forge.remote.name, f"refs/heads/{job.place.branch}"

    def fetch(self, target_of_pull: str) -> ReadPullResponse:
        """With the target, its commit and the tip. The target is the pull request's, if there is one."""
        place = self._job.place
        followed = self._git.setting(f"branch.{place.target}.merge").removeprefix("refs/heads/")
        targets = [name for name in (target_of_pull, place.target, followed) if name]
        if not targets:
            raise WrongStatus("The job has no target: HEAD was detached when it was queued. Push its branch yourself.")
        listed = self._over_network("ls-remote", self._remote, self._ref, *(f"refs/heads/{name}" for name in targets))
        commits = {ref.removeprefix("refs/heads/"): commit for commit, ref in map(str.split, listed.splitlines())}
        target = next((name for name in targets if name in commits), "")
        if not target and not target_of_pull:
            raise WrongStatus(f"{self._remote} has no branch {place.target}, which the job is for. Push that first.")
        stale = [name for name in (target, place.branch) if name in commits and commits[name] != self._known(name)]
        if stale:
            self._fetch(*(f"+refs/heads/{name}:refs/remotes/{self._remote}/{name}" for name in stale))
        tip = self._known(place.branch) if place.branch in commits else ""
        return ReadPullResponse(target=target, target_commit=self._known(target) if target else "", tip=tip)

    def holds(self, head: str, commit: str, pull_number: int = 0) -> bool:
        """Whether `head` descends from `commit`. If we lack it, it is fetched as the head of that pull request."""
        if pull_number and head != commit and not self._git.commit_of(head):
            self._git_for_network().run(*self._fetching(self._forge.pull_ref.format(pull_number)))
        return bool(head and commit) and self._git.descends_from(head, commit)

    def commit_for(self, seen: ReadPullResponse, earlier: Sequence[Job], message: str, secrets: Secrets) -> str:
        """A commit with the job's files. It is the remote's own tip, if that has them."""
        git, tree = self._git, self._git.tree_of(self._job.changes.commit)
        parents = [seen.tip] if seen.tip else []
        if parents and git.tree_of(seen.tip) == tree:
            return seen.tip
        # After a rebase the base is a second parent, or the target's changes would show as the job's.
        foundations = git.lines("merge-base", "--independent", *self._foundations(seen, earlier))
        parents += [each for each in foundations if not self.holds(seen.tip, each)]
        self._check_adds_no_secret(parents[-1], tree, secrets)
        if not git.is_on("commit.gpgSign"):
            return make_commit(git, tree, parents, message)
        try:
            return make_commit(git, tree, parents, message, sign=True)
        except GitFailed as error:
            raise GitFailed(f"commit.gpgSign is on, and signing failed, so nothing was pushed. {error}") from None

    def push(self, commit: str) -> None:
        # Git LFS uploads from a hook, and our Git runs none.
        if any((self._git.common_dir() / "lfs" / "objects").glob("*")):
            self._over_network("lfs", "push", self._remote, commit)
        alone = ["--no-follow-tags", "--recurse-submodules=no"]
        self._over_network("push", "--porcelain", *alone, self._remote, f"{commit}:{self._ref}")

    def template(self, target_commit: str) -> str:
        """From the target, since the job's own copy is the agent's to change."""
        folders = [".", ".github/", ".gitea/", ".forgejo/", "docs/", ".gitlab/merge_request_templates/"]
        entries = [each.split("\t", 1) for each in self._git.records("ls-tree", target_commit, "--", *folders)]
        files = {path.lower(): about.split()[2] for about, path in entries if about.startswith("100")}
        blob = next((files[path] for path in self._forge.templates if path in files), "")
        data = self._git.output("cat-file", "blob", blob)[:_TEMPLATE_BYTES] if blob else b""
        encoding = "utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"
        return data.decode(encoding, errors="replace").replace("\r\n", "\n").strip()

    def _foundations(self, seen: ReadPullResponse, earlier: Sequence[Job]) -> list[str]:
        """Commits that the remote has already, and on which the job's work stands."""
        git, job = self._git, self._job
        public = [seen.target_commit, *filter(None, [seen.tip]), f"--remotes={self._remote}"]
        found = []
        for base in {self._users_base(each) for each in [job, *earlier]} - {""}:
            if unpushed := git.lines("rev-list", base, "--not", *public, "--"):
                raise WrongStatus(
                    f"The job started from {count(len(unpushed), 'commit')} that {self._remote} lacks, up to "
                    f"{base[:8]}, and only its own work is ever pushed. Push {job.place.target} first."
                )
            found.append(base)
        for push in (push for each in earlier for push in each.publication.pushes):
            if self.holds(job.changes.commit, push.work_commit) and git.commit_of(push.commit):
                found.append(push.commit)
        return [*found, *git.text_or_empty("merge-base", job.changes.commit, seen.target_commit).split()]

    def _users_base(self, job: Job) -> str:
        """One that comes after another starts from that one's work, which is squashed in if it was never pushed."""
        if not job.spec.after:
            return job.place.base
        return self._git.text_or_empty("merge-base", job.place.base, f"refs/heads/{job.place.target}")

    def _check_adds_no_secret(self, parent: str, tree: str, secrets: Secrets) -> None:
        patch = os.fsdecode(self._git.output("diff-tree", "-r", "--patch", "--no-ext-diff", "-U0", parent, tree))
        added = "\n".join(line for line in patch.split("\n") if line.startswith("+")).replace(REDACTION_MARK, "")
        if variable := secrets.redact(added).partition(REDACTION_MARK)[2].partition("]")[0]:
            raise WrongStatus(
                f"The job's work holds the value of ${variable}, so nothing was pushed. Have the agent take it out "
                "with `job reply`, or unset that variable if it is no secret."
            )

    def _known(self, branch: str) -> str:
        return self._git.commit_of(f"refs/remotes/{self._remote}/{branch}")

    def _fetch(self, *refspecs: str) -> None:
        self._over_network(*self._fetching(*refspecs))

    def _fetching(self, *refspecs: str) -> list[str]:
        alone = ["--no-tags", "--no-prune", "--no-write-fetch-head", "--recurse-submodules=no"]
        return ["fetch", "--quiet", *alone, self._remote, *refspecs]

    def _git_for_network(self) -> Git:
        remote = self._forge.remote
        config = {f"remote.{self._remote}.mirror": "false"}
        if remote.token:
            login = base64.b64encode(f"oauth2:{remote.token}".encode()).decode()
            config[f"http.{remote.forge_url}/.extraHeader"] = f"Authorization: Basic {login}"
        elif self._forge.credential_helper:
            # It is asked after the user's own helpers.
            config[f"credential.{remote.forge_url}.helper"] = f"!{self._forge.credential_helper} auth git-credential"
        return self._git.with_config(config).with_variables({"GIT_ASKPASS": "", "GCM_INTERACTIVE": "never"})

    def _over_network(self, *args: str) -> str:
        try:
            done = self._git_for_network().run(*args)
        except GitFailed as error:
            raise ForgeUnavailable(str(error)) from None
        if done.returncode:
            raise self._failure(done)
        return os.fsdecode(done.stdout)

    def _failure(self, done: subprocess.CompletedProcess[bytes]) -> SupervisorError:
        said = (done.stdout + done.stderr).decode(errors="replace")
        lines = [line for line in said.splitlines() if not line.startswith(("hint:", "To ", "Done"))]
        why = re.sub(r"://[^/\s@]+@", "://", one_line(" ".join(lines), 400))
        if re.search(r"\[rejected\].*(?:fetch first|non-fast-forward)", said):
            return others_commits(self._job)
        kind = ForgeRefused if _REFUSED.search(said) else ForgeUnavailable
        return kind(f"`git {done.args[1]}` failed for {self._remote}: {why}")


def others_commits(job: Job) -> WrongStatus:
    return WrongStatus(
        f"{job.place.branch} has someone else's commits on the forge, so nothing was pushed. "
        f"`agent-supervisor job sync {job.handle}` takes them in first.",
        field="pull_request",
    )
