"""The ForgeService."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol, TypeVar

from supervisor_agents.forges.api import Quota
from supervisor_agents.forges.forge import Forge
from supervisor_agents.forges.gitea import Gitea
from supervisor_agents.forges.github import GitHub
from supervisor_agents.forges.gitlab import GitLab
from supervisor_agents.forges.issues import read_issues
from supervisor_agents.forges.pulls import JobPull
from supervisor_agents.forges.remote_git import RemoteGit
from supervisor_agents.forges.remotes import find_remote
from supervisor_agents.git.runner import Git, plain_errors
from supervisor_agents.launch.launcher import Launcher
from supervisor_agents.worktrees.worktree import Worktree
from supervisor_proto.runtime.errors import BadRoot, ForgeRefused, SupervisorError, error_for
from supervisor_proto.runtime.server.serving import Context
from supervisor_proto.runtime.system.secrets import Secrets
from supervisor_proto.v1 import forges_pb2 as api
from supervisor_proto.v1.forges_pb2_grpc import ForgeServiceServicer
from supervisor_proto.v1.jobs_pb2 import Job
from supervisor_proto.v1.tool_host_pb2 import Workspace

log = logging.getLogger(__name__)

ADAPTERS: dict[str, type[Forge]] = {"github": GitHub, "gitlab": GitLab, "gitea": Gitea, "forgejo": Gitea}


class _AboutAJob(Protocol):
    @property
    def workspace(self) -> Workspace: ...
    @property
    def job(self) -> Job: ...


R = TypeVar("R", bound=_AboutAJob)
T = TypeVar("T")


class Forges(ForgeServiceServicer):
    def __init__(self) -> None:
        # By the forge's URL.
        self._quotas: defaultdict[str, Quota] = defaultdict(Quota)
        # Forges ask for one request at a time, and two fetches would fight over the same refs.
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def ReadIssues(self, request: api.ReadIssuesRequest, context: Context) -> api.ReadIssuesResponse:
        def read() -> api.ReadIssuesResponse:
            git = Git(request.workspace, Path(request.query.root))
            with _with_plain_errors(request.workspace):
                if not git.folder.is_dir() or not git.succeeds("rev-parse", "--git-dir"):
                    raise BadRoot(f"{git.folder} is not in a Git repository, so it has no issues.")
                branch = git.text_or_empty("symbolic-ref", "--quiet", "--short", "HEAD")
                forge = self._forge_of(git, branch, is_polling=request.query.is_polling)
                answer = api.ReadIssuesResponse(issues=list(read_issues(forge, request)))
                if (
                    request.query.with_fetch
                    and branch
                    and any(_gets_a_job(each, request.query) for each in answer.issues)
                ):
                    remote = RemoteGit(git, forge)
                    answer.fetched = remote.tracking(branch) if remote.fetch([branch]) else ""
                return answer

        return await asyncio.to_thread(read)

    async def CheckForge(self, request: api.CheckForgeRequest, context: Context) -> api.CheckForgeResponse:
        return await self._on_pull(JobPull.check, request)

    async def ReadPull(self, request: api.ReadPullRequest, context: Context) -> api.ReadPullResponse:
        return await self._on_pull(JobPull.read, request, is_polling=request.is_polling)

    async def DraftPull(self, request: api.DraftPullRequest, context: Context) -> api.DraftPullResponse:
        return await self._on_pull(JobPull.draft, request)

    async def PushCommit(self, request: api.PushCommitRequest, context: Context) -> api.PushCommitResponse:
        return await self._on_pull(JobPull.push, request)

    async def WritePull(self, request: api.WritePullRequest, context: Context) -> api.WritePullResponse:
        return await self._on_pull(JobPull.write, request)

    async def WriteStatus(self, request: api.WriteStatusRequest, context: Context) -> api.WriteStatusResponse:
        return await self._on_pull(JobPull.set_status, request)

    async def _on_pull(self, act: Callable[[JobPull, R], T], request: R, *, is_polling: bool = False) -> T:
        place = request.job.place

        def run() -> T:
            with _with_plain_errors(request.workspace):
                git = Worktree(request.workspace, place).repository
                forge = self._forge_of(git, place.target, is_polling=is_polling)
                return act(JobPull(git, forge, request.job), request)

        async with self._locks[place.repository]:
            return await asyncio.to_thread(run)

    def _forge_of(self, git: Git, branch: str, *, is_polling: bool) -> Forge:
        remote = find_remote(git, branch)
        login, table = remote.login, f'[forges."{remote.login.url}"]'
        if login.kind not in ADAPTERS:
            raise ForgeRefused(f"{table} in the config file needs a kind: one of {', '.join(ADAPTERS)}.")
        adapter = ADAPTERS[login.kind]
        if not login.token_variable and not adapter.credential_helper:
            raise ForgeRefused(f"{table} in the config file needs token-env, the variable that holds your token.")
        if login.token_variable and not login.token:
            raise ForgeRefused(f"${login.token_variable} is not set. Put your token for {login.url} in it.")
        if not (remote.token.isascii() and remote.token.isprintable()):
            raise ForgeRefused(f"${login.token_variable} holds a character that no token has. Copy the token again.")
        return adapter(remote, Launcher(git.workspace), self._quotas[remote.forge_url], is_polling=is_polling)


def _gets_a_job(issue: api.Issue, query: api.IssueQuery) -> bool:
    return issue.is_open and not issue.job and (query.with_outsiders or not issue.ref.is_from_outsider)


@contextmanager
def _with_plain_errors(workspace: Workspace) -> Iterator[None]:
    try:
        with plain_errors(workspace.root):
            yield
    except SupervisorError as error:
        raise error_for(error.reason, Secrets(workspace.environment).redact(str(error)), error.field) from None
    except (KeyError, TypeError, AttributeError) as error:
        log.exception("a forge's answer could not be read")
        raise ForgeRefused(f"The forge's answer is not as its kind's API has it ({error!r}). Check its kind.") from None
