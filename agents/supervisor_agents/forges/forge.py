"""The one interface behind which each forge's adapter sits."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple
from urllib.parse import urlsplit

from supervisor_agents.forges.api import Api, Quota, Route
from supervisor_agents.forges.remotes import Remote
from supervisor_agents.launch.launcher import Launcher
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.text import clip
from supervisor_proto.v1.forges_pb2 import CommitStatus, Feedback
from supervisor_proto.v1.pulls_pb2 import PullRequest

STATUS_NAME = "agent-supervisor/grade"


class User(NamedTuple):
    login: str
    id: int


@dataclass(frozen=True)
class ForgeIssue:
    number: int
    url: str
    title: str
    body: str
    author: User
    labels: list[str]
    is_open: bool
    has_comments: bool
    is_confidential: bool = False


@dataclass(frozen=True)
class Comment:
    key: str
    author: User
    text: str
    path: str = ""
    line: int = 0


@dataclass(frozen=True)
class Pull:
    record: PullRequest
    title: str
    body: str
    # GitHub's GraphQL knows it by this.
    node_id: str = ""


@dataclass(frozen=True)
class Check:
    """A CI job's latest result, or the supervisor's own status."""

    name: str
    has_failed: bool
    text: str
    # It costs a request, so it is read only for a failure that is news.
    read_log: Callable[[], str] = str


class Forge(ABC):
    """One project, for the length of one call. Text is as people wrote it, and nothing here decides whom to trust."""

    # The program that can give Git the user's login, if there is one.
    credential_helper: ClassVar[str] = ""
    # Where the remote keeps a pull request's head, even once its branch is deleted.
    pull_ref: ClassVar[str] = "refs/pull/{}/head"
    # Where a pull request's template may be, best first, in lower case.
    templates: ClassVar[tuple[str, ...]]

    def __init__(self, remote: Remote, launcher: Launcher, quota: Quota, *, is_polling: bool) -> None:
        self.remote, self.host = remote, urlsplit(remote.forge_url).netloc
        self.api = Api(self._route(launcher), self.host, quota, is_polling=is_polling)
        self._writers: dict[User, bool] = {}

    def can_write(self, user: User) -> bool:
        if user not in self._writers:
            self._writers[user] = bool(user.login) and self._can_write(user)
        return self._writers[user]

    def from_writer(self, comment: Comment) -> Feedback | None:
        if not comment.text.strip() or not self.can_write(comment.author):
            return None
        text = clip(comment.text, limits.COMMENT_BYTES)
        return Feedback(key=comment.key, author=comment.author.login, text=text, path=comment.path, line=comment.line)

    def _how_to_log_in(self, program: str) -> str:
        variable = self.remote.login.token_variable
        return f"Check the token in ${variable}." if variable else f"Run `{program} auth login`."

    @abstractmethod
    def _route(self, launcher: Launcher) -> Route: ...

    @abstractmethod
    def _can_write(self, user: User) -> bool: ...

    @abstractmethod
    def check_login(self) -> None:
        """Raises if it cannot see the project."""

    @abstractmethod
    def labels(self) -> list[str]: ...

    @abstractmethod
    def issue(self, number: int) -> ForgeIssue | None:
        """None if there is none, or the number is a pull request's."""

    @abstractmethod
    def open_issues(self, label: str) -> Iterator[ForgeIssue]:
        """At least those with the label. A forge may ignore the filter."""

    @abstractmethod
    def issue_comments(self, number: int) -> Iterator[Comment]: ...

    @abstractmethod
    def pull(self, number: int) -> Pull: ...

    @abstractmethod
    def find_pull(self, branch: str, since_ms: int) -> Pull | None:
        """The latest, in any state, from that branch of this project. None is older than `since_ms`."""

    @abstractmethod
    def open_pull(self, branch: str, target: str, title: str, body: str, *, draft: bool) -> Pull: ...

    @abstractmethod
    def update_pull(self, pull: Pull, body: str, *, draft: bool) -> Pull: ...

    @abstractmethod
    def pull_comments(self, number: int) -> Iterator[Comment]:
        """Those that may ask for something: no approval's own text, and nothing that is unsent or resolved."""

    @abstractmethod
    def checks(self, commit: str) -> Iterator[Check]: ...

    @abstractmethod
    def set_status(self, status: CommitStatus) -> None: ...
