"""What Gitea's API has copied from GitHub's."""

from collections.abc import Iterator
from urllib.parse import quote

from supervisor_agents.forges.api import Json
from supervisor_agents.forges.forge import STATUS_NAME, Check, Comment, Forge, ForgeIssue, Pull, User
from supervisor_proto.v1.forges_pb2 import CommitStatus, StatusState
from supervisor_proto.v1.pulls_pb2 import PullRequest, PullState

_STATES = {
    StatusState.STATUS_STATE_SUCCESS: "success",
    StatusState.STATUS_STATE_FAILURE: "failure",
    StatusState.STATUS_STATE_NO_RESULT: "pending",
}


class GitHubLike(Forge):
    @property
    def _repo(self) -> str:
        return f"repos/{quote(self.remote.project)}"

    def _can_write(self, user: User) -> bool:
        found = self.api.find(f"{self._repo}/collaborators/{quote(user.login, safe='')}/permission")
        return bool(found and found["permission"] in ("write", "admin", "owner"))

    def check_login(self) -> None:
        self.api.get(self._repo)

    def labels(self) -> list[str]:
        return [each["name"] for each in self.api.pages(f"{self._repo}/labels")]

    def issue(self, number: int) -> ForgeIssue | None:
        found = self.api.find(f"{self._repo}/issues/{number}")
        return _issue(found) if found and not found.get("pull_request") else None

    def open_issues(self, label: str) -> Iterator[ForgeIssue]:
        # A comma would part the name in two.
        query = {"state": "open"} if "," in label else {"state": "open", "labels": label}
        return (_issue(each) for each in self.api.pages(f"{self._repo}/issues", query) if not each.get("pull_request"))

    def issue_comments(self, number: int) -> Iterator[Comment]:
        for each in self.api.pages(f"{self._repo}/issues/{number}/comments"):
            yield Comment(f"comment {each['id']}", user_of(each), each.get("body") or "")

    def pull(self, number: int) -> Pull:
        return pull_from(self.api.get(f"{self._repo}/pulls/{number}"))

    def checks(self, commit: str) -> Iterator[Check]:
        for each in self.api.pages(f"{self._repo}/commits/{commit}/status", key="statuses"):
            # Gitea has it under the second name.
            has_failed = (each.get("state") or each["status"]) in ("failure", "error")
            yield Check(each["context"], has_failed, each.get("description") or "")

    def set_status(self, status: CommitStatus) -> None:
        fields = {"state": _STATES[status.state], "context": STATUS_NAME, "description": status.text}
        self.api.call("POST", f"{self._repo}/statuses/{status.commit}", fields)


def user_of(written: Json) -> User:
    """A deleted account is null."""
    user = written.get("user") or {}
    return User(user.get("login", ""), user.get("id", 0))


def pull_from(found: Json) -> Pull:
    record = PullRequest(number=found["number"], url=found["html_url"], is_draft=bool(found.get("draft")))
    record.head_commit, record.target = found["head"]["sha"], found["base"]["ref"]
    record.state = PullState.PULL_STATE_OPEN if found["state"] == "open" else PullState.PULL_STATE_CLOSED
    if found.get("merged_at"):
        record.state, record.merge_commit = PullState.PULL_STATE_MERGED, found.get("merge_commit_sha") or ""
    return Pull(record, found["title"], found.get("body") or "", found.get("node_id", ""))


def _issue(found: Json) -> ForgeIssue:
    return ForgeIssue(
        number=found["number"],
        url=found["html_url"],
        title=found["title"],
        body=found.get("body") or "",
        author=user_of(found),
        labels=[each if isinstance(each, str) else each["name"] for each in found["labels"] or []],
        is_open=found["state"] == "open",
        has_comments=bool(found["comments"]),
    )
