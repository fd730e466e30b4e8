"""A job's branch on the remote: fetching it, making its commits, and pushing them.

The job's own commits quote its prompt, one for each attempt, so they are never pushed. The remote's branch is a second
line of commits, each with the files of one of the job's. Each has the remote's tip as its first parent, so a push is
always a fast-forward. No push is ever forced, and Git itself refuses one that would drop someone else's commit.
"""

import os
from collections.abc import Sequence

from supervisor_agents.forges.forge import Forge
from supervisor_agents.forges.remote_git import Overtaken, RemoteGit
from supervisor_agents.git.history import make_commit
from supervisor_agents.git.runner import Git
from supervisor_proto.runtime.errors import GitFailed, WrongStatus
from supervisor_proto.runtime.system.secrets import REDACTION_MARK, Secrets
from supervisor_proto.runtime.words import count
from supervisor_proto.v1.forges_pb2 import ReadPullResponse
from supervisor_proto.v1.jobs_pb2 import Job

_TEMPLATE_BYTES = 20_000


class RemoteBranch:
    def __init__(self, git: Git, forge: Forge, job: Job) -> None:
        """`git` is in the user's checkout."""
        self._git, self._forge, self._job = git, forge, job
        self._remote = RemoteGit(git, forge)

    def fetch(self, target_of_pull: str) -> ReadPullResponse:
        """With the target, its commit and the tip. The target is the pull request's, if there is one."""
        place = self._job.place
        followed = self._git.setting(f"branch.{place.target}.merge").removeprefix("refs/heads/")
        targets = [name for name in (target_of_pull, place.target, followed) if name]
        if not targets:
            raise WrongStatus("The job has no target: HEAD was detached when it was queued. Push its branch yourself.")
        commits = self._remote.fetch([*targets, place.branch])
        target = next((name for name in targets if name in commits), "")
        if not target and not target_of_pull:
            raise WrongStatus(
                f"{self._remote.name} has no branch {place.target}, which the job is for. Push that first."
            )
        seen = ReadPullResponse(target=target, target_commit=commits.get(target, ""), tip=commits.get(place.branch, ""))
        if seen.tip and target:
            seen.fork_commit = self._git.text_or_empty("merge-base", seen.tip, seen.target_commit)
        return seen

    def holds(self, head: str, commit: str, pull_number: int = 0) -> bool:
        """Whether `head` descends from `commit`. If we lack it, it is fetched as the head of that pull request."""
        if pull_number and head != commit and not self._git.commit_of(head):
            self._remote.try_to_fetch_pull(pull_number)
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
        try:
            self._remote.push(commit, self._job.place.branch)
        except Overtaken:
            raise others_commits(self._job) from None

    def check_is_public(self, base: str, seen: ReadPullResponse) -> None:
        public = [*filter(None, [seen.target_commit, seen.tip]), f"--remotes={self._remote.name}"]
        if unpushed := self._git.lines("rev-list", base, "--not", *public, "--"):
            raise WrongStatus(
                f"The job starts from {count(len(unpushed), 'commit')} that {self._remote.name} lacks, up to "
                f"{base[:8]}, and only its own work is ever pushed. Push {self._job.place.target} first."
            )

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
        found = list({self._users_base(each) for each in [job, *earlier]} - {""})
        for base in found:
            self.check_is_public(base, seen)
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
        # With --text, or nothing would be seen of a database, or of a file whose attributes say that it has no diff.
        as_text = ["-r", "--patch", "--no-ext-diff", "--text", "-U0"]
        patch = os.fsdecode(self._git.output("diff-tree", *as_text, parent, tree))
        added = "\n".join(line for line in patch.split("\n") if line.startswith("+")).replace(REDACTION_MARK, "")
        if variable := secrets.redact(added).partition(REDACTION_MARK)[2].partition("]")[0]:
            raise WrongStatus(
                f"The job's work holds the value of ${variable}, so nothing was pushed. Have the agent take it out "
                "with `job reply`, or unset that variable if it is no secret."
            )


def others_commits(job: Job) -> WrongStatus:
    return WrongStatus(
        f"{job.place.branch} has someone else's commits on the forge, so nothing was pushed. "
        f"`agent-supervisor job sync {job.handle}` takes them in first.",
        field="pull_request",
    )
