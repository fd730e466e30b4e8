"""Git's own traffic with a forge, with the user's login."""

import base64
import os
import re
import subprocess
from collections.abc import Sequence

from supervisor_agents.forges.forge import Forge
from supervisor_agents.git.runner import Git
from supervisor_proto.runtime.errors import ForgeRefused, ForgeUnavailable, GitFailed, SupervisorError
from supervisor_proto.runtime.text import one_line

_REFUSED = re.compile(
    r"\[(?:remote )?rejected\]|Authentication failed|could not read (?:Username|Password)|Permission denied|denied to"
    r"|not found|returned error: 40[134]|Host key verification failed|certificate|not allowed",
    re.IGNORECASE,
)
_OVERTAKEN = re.compile(r"\[rejected\].*(?:fetch first|non-fast-forward)")
_FETCH = ("fetch", "--quiet", "--no-tags", "--no-prune", "--no-write-fetch-head", "--recurse-submodules=no")


class Overtaken(ForgeRefused):
    """Someone else has pushed to the branch."""


class RemoteGit:
    def __init__(self, git: Git, forge: Forge) -> None:
        """`git` is in the user's checkout."""
        remote = forge.remote
        self.name, self._pull_ref = remote.name, forge.pull_ref
        config = {f"remote.{remote.name}.mirror": "false"}
        if remote.token:
            login = base64.b64encode(f"oauth2:{remote.token}".encode()).decode()
            config[f"http.{remote.forge_url}/.extraHeader"] = f"Authorization: Basic {login}"
        elif forge.credential_helper:
            # It is asked after the user's own helpers.
            config[f"credential.{remote.forge_url}.helper"] = f"!{forge.credential_helper} auth git-credential"
        self._git = git.with_config(config).with_variables({"GIT_ASKPASS": "", "GCM_INTERACTIVE": "never"})

    def fetch(self, branches: Sequence[str]) -> dict[str, str]:
        """The commit of each of those that the remote has. Only their remote-tracking branches move."""
        listed = self._run("ls-remote", self.name, *(f"refs/heads/{name}" for name in branches))
        commits = {ref.removeprefix("refs/heads/"): commit for commit, ref in map(str.split, listed.splitlines())}
        found = [name for name in dict.fromkeys(branches) if name in commits]
        if stale := [name for name in found if commits[name] != self._git.commit_of(self.tracking(name))]:
            self._run(*_FETCH, self.name, *(f"+refs/heads/{name}:{self.tracking(name)}" for name in stale))
        return {name: self._git.commit_of(self.tracking(name)) for name in found}

    def try_to_fetch_pull(self, number: int) -> None:
        self._git.run(*_FETCH, self.name, self._pull_ref.format(number))

    def push(self, commit: str, branch: str) -> None:
        """Never by force."""
        # Git LFS uploads from a hook, and our Git runs none.
        if any((self._git.common_dir() / "lfs" / "objects").glob("*")):
            self._run("lfs", "push", self.name, commit)
        alone = ["--no-follow-tags", "--recurse-submodules=no"]
        self._run("push", "--porcelain", *alone, self.name, f"{commit}:refs/heads/{branch}")

    def tracking(self, branch: str) -> str:
        return f"refs/remotes/{self.name}/{branch}"

    def _run(self, *args: str) -> str:
        try:
            done = self._git.run(*args)
        except GitFailed as error:
            raise ForgeUnavailable(str(error)) from None
        if done.returncode:
            raise self._failure(done)
        return os.fsdecode(done.stdout)

    def _failure(self, done: subprocess.CompletedProcess[bytes]) -> SupervisorError:
        said = (done.stdout + done.stderr).decode(errors="replace")
        lines = [line for line in said.splitlines() if not line.startswith(("hint:", "To ", "Done"))]
        why = re.sub(r"://[^/\s@]+@", "://", one_line(" ".join(lines), 400))
        message = f"`git {done.args[1]}` failed for {self.name}: {why}"
        if _OVERTAKEN.search(said):
            return Overtaken(message)
        return ForgeRefused(message) if _REFUSED.search(said) else ForgeUnavailable(message)
