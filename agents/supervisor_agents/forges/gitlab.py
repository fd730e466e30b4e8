"""GitLab, through `glab api`."""

import re
from collections.abc import Iterator
from functools import partial
from urllib.parse import quote

from supervisor_agents.forges.api import Json, Route
from supervisor_agents.forges.forge import STATUS_NAME, Check, Comment, Forge, ForgeIssue, Pull, User
from supervisor_agents.forges.transports import through_program
from supervisor_agents.launch.launcher import Launcher
from supervisor_proto.v1.forges_pb2 import CommitStatus, StatusState
from supervisor_proto.v1.pulls_pb2 import PullRequest, PullState

# The lowest role that may push.
_DEVELOPER = 30
# A draft is known by its title.
_DRAFT_MARK = re.compile(r"^(?:Draft:|\[Draft\]|\(Draft\))\s*", re.IGNORECASE)
_PULL_STATES = {"merged": PullState.PULL_STATE_MERGED, "closed": PullState.PULL_STATE_CLOSED}
_STATUS_STATES = {
    StatusState.STATUS_STATE_SUCCESS: "success",
    StatusState.STATUS_STATE_FAILURE: "failed",
    # "pending" would keep the commit's pipeline running for ever, and older versions refuse "skipped".
    StatusState.STATUS_STATE_NO_RESULT: "canceled",
}


class GitLab(Forge):
    credential_helper = "glab"
    pull_ref = "refs/merge-requests/{}/head"
    templates = (".gitlab/merge_request_templates/default.md",)

    @property
    def _project(self) -> str:
        return f"projects/{quote(self.remote.project, safe='')}"

    def _route(self, launcher: Launcher) -> Route:
        scheme, _, address = self.remote.forge_url.partition("://")
        variables = {"GITLAB_HOST": address, "API_PROTOCOL": scheme.lower()}
        variables |= {"GLAB_CHECK_UPDATE": "false", "GLAB_SEND_TELEMETRY": "false"}
        if self.remote.token:
            variables["GITLAB_TOKEN"] = self.remote.token
        send = through_program(launcher, "glab", self.host, variables)
        return Route(send, {"per_page": 100}, self._how_to_log_in("glab"))

    def _can_write(self, user: User) -> bool:
        member = self.api.find(f"{self._project}/members/all/{user.id}")
        return bool(member and member["access_level"] >= _DEVELOPER)

    def check_login(self) -> None:
        self.api.get(self._project)

    def labels(self) -> list[str]:
        return [each["name"] for each in self.api.pages(f"{self._project}/labels")]

    def issue(self, number: int) -> ForgeIssue | None:
        found = self.api.find(f"{self._project}/issues/{number}")
        return _issue(found) if found else None

    def open_issues(self, label: str) -> Iterator[ForgeIssue]:
        return map(_issue, self.api.pages(f"{self._project}/issues", {"state": "opened", "labels": label}))

    def issue_comments(self, number: int) -> Iterator[Comment]:
        notes = self.api.pages(f"{self._project}/issues/{number}/notes", {"sort": "asc"})
        return (_comment(note) for note in notes if _may_be_repeated(note))

    def pull(self, number: int) -> Pull:
        return _pull(self.api.get(f"{self._project}/merge_requests/{number}"))

    def find_pull(self, branch: str, since_ms: int) -> Pull | None:
        found = self.api.pages(f"{self._project}/merge_requests", {"state": "all", "source_branch": branch})
        return next((_pull(each) for each in found if each["source_project_id"] == each["target_project_id"]), None)

    def open_pull(self, branch: str, target: str, title: str, body: str, *, draft: bool) -> Pull:
        fields = {"source_branch": branch, "target_branch": target, "description": body}
        fields["title"] = _titled(title, draft=draft)
        return _pull(self.api.call("POST", f"{self._project}/merge_requests", fields))

    def update_pull(self, pull: Pull, body: str, *, draft: bool) -> Pull:
        fields = {"description": body}
        if draft != pull.record.is_draft:
            fields["title"] = _titled(pull.title, draft=draft)
        return _pull(self.api.call("PUT", f"{self._project}/merge_requests/{pull.record.number}", fields))

    def pull_comments(self, number: int) -> Iterator[Comment]:
        for discussion in self.api.pages(f"{self._project}/merge_requests/{number}/discussions"):
            yield from (_comment(note) for note in discussion["notes"] if _may_be_repeated(note))

    def checks(self, commit: str) -> Iterator[Check]:
        for each in self.api.pages(f"{self._project}/repository/commits/{commit}/statuses"):
            has_failed = each["status"] == "failed" and not each.get("allow_failure")
            # The status of one of GitLab's own jobs has that job's id. Any other has no log.
            read_log = partial(self.api.text_or_empty, f"{self._project}/jobs/{each['id']}/trace")
            yield Check(each["name"], has_failed, each.get("description") or "", read_log)

    def set_status(self, status: CommitStatus) -> None:
        fields = {"state": _STATUS_STATES[status.state], "name": STATUS_NAME, "description": status.text}
        self.api.call("POST", f"{self._project}/statuses/{status.commit}", fields)


def _author(written: Json) -> User:
    author = written.get("author") or {}
    return User(author.get("username", ""), author.get("id", 0))


def _may_be_repeated(note: Json) -> bool:
    """An internal note is not for all who can read the pull request, and an agent might quote it there."""
    return not (note["system"] or note.get("resolved") or note.get("internal") or note.get("confidential"))


def _comment(note: Json) -> Comment:
    place = note.get("position") or {}
    path, line = place.get("new_path") or "", place.get("new_line") or place.get("old_line") or 0
    return Comment(f"note {note['id']}", _author(note), note["body"], path, line)


def _issue(found: Json) -> ForgeIssue:
    return ForgeIssue(
        number=found["iid"],
        url=found["web_url"],
        title=found["title"],
        body=found["description"] or "",
        author=_author(found),
        labels=found["labels"],
        is_open=found["state"] == "opened",
        has_comments=bool(found["user_notes_count"]),
        is_confidential=bool(found.get("confidential")),
    )


def _pull(found: Json) -> Pull:
    record = PullRequest(number=found["iid"], url=found["web_url"], is_draft=found["draft"])
    record.state = _PULL_STATES.get(found["state"], PullState.PULL_STATE_OPEN)
    record.head_commit, record.target = found["sha"] or "", found["target_branch"]
    record.merge_commit = found.get("merge_commit_sha") or found.get("squash_commit_sha") or ""
    return Pull(record, found["title"], found["description"] or "")


def _titled(title: str, *, draft: bool) -> str:
    return ("Draft: " if draft else "") + _DRAFT_MARK.sub("", title)
