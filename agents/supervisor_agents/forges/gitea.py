"""Gitea and Forgejo, over HTTP."""

import re
from collections.abc import Iterator
from datetime import datetime
from functools import cached_property
from urllib.parse import quote

from supervisor_agents.forges.api import Refusal, Route
from supervisor_agents.forges.forge import Comment, Pull, User
from supervisor_agents.forges.github_like import GitHubLike, pull_from, user_of
from supervisor_agents.forges.transports import over_http
from supervisor_agents.launch.launcher import Launcher
from supervisor_proto.runtime.errors import ForgeRefused

# A draft is known by its title.
_DRAFT_MARK = re.compile(r"^(?:WIP:|\[WIP\])\s*", re.IGNORECASE)
# The forge's clock may be behind ours.
_CLOCK_MARGIN_S = 86_400


class Gitea(GitHubLike):
    templates = tuple(
        f"{folder}pull_request_template.md" for folder in ("", ".forgejo/", ".gitea/", ".github/", "docs/")
    )

    def _route(self, launcher: Launcher) -> Route:
        send = over_http(f"{self.remote.forge_url}/api/v1", f"token {self.remote.token}", launcher.variables)
        return Route(send, {"limit": 50}, self._how_to_log_in(""))

    def _can_write(self, user: User) -> bool:
        try:
            return super()._can_write(user)
        except Refusal as refusal:
            if refusal.status != 403:
                raise
        return user.id in self._assignees

    @cached_property
    def _assignees(self) -> set[int]:
        """Only an admin may ask about others. These are the writers too, unless a team may read and not write."""
        try:
            teams = self.api.get(f"{self._repo}/teams")
        except Refusal as refusal:
            # The answer for a project that is no organisation's.
            if refusal.status != 405:
                raise
            teams = []
        for team in teams:
            if (team.get("units_map") or {}).get("repo.code", team["permission"]) not in ("write", "admin", "owner"):
                raise ForgeRefused(
                    f"{self.host} tells only an admin of {self.remote.project} who may write there. "
                    f"Put an admin's token in ${self.remote.login.token_variable}."
                )
        return {each["id"] for each in self.api.get(f"{self._repo}/assignees")}

    def labels(self) -> list[str]:
        """With those that an organisation shares, if the token may read them."""
        owner = quote(self.remote.project.partition("/")[0])
        try:
            shared = [each["name"] for each in self.api.pages(f"orgs/{owner}/labels")]
        except Refusal:
            shared = []
        return [*super().labels(), *shared]

    def find_pull(self, branch: str, since_ms: int) -> Pull | None:
        # There is no filter by branch. The newest come first.
        for each in self.api.pages(f"{self._repo}/pulls", {"state": "all"}):
            # The label outlasts the branch.
            if each["head"]["label"] == branch and each["head"]["repo_id"] == each["base"]["repo_id"]:
                return pull_from(each)
            if datetime.fromisoformat(each["created_at"]).timestamp() < since_ms / 1000 - _CLOCK_MARGIN_S:
                break
        return None

    def open_pull(self, branch: str, target: str, title: str, body: str, *, draft: bool) -> Pull:
        fields = {"head": branch, "base": target, "title": _titled(title, draft=draft), "body": body}
        return pull_from(self.api.call("POST", f"{self._repo}/pulls", fields))

    def update_pull(self, pull: Pull, body: str, *, draft: bool) -> Pull:
        fields = {"body": body}
        if draft != pull.record.is_draft:
            fields["title"] = _titled(pull.title, draft=draft)
        return pull_from(self.api.call("PATCH", f"{self._repo}/pulls/{pull.record.number}", fields))

    def pull_comments(self, number: int) -> Iterator[Comment]:
        reviews = f"{self._repo}/pulls/{number}/reviews"
        for review in self.api.pages(reviews):
            if review["state"] == "PENDING":
                continue
            if review["state"] != "APPROVED" and not review["dismissed"]:
                yield Comment(f"review {review['id']}", user_of(review), review["body"])
            for each in self.api.get(f"{reviews}/{review['id']}/comments") if review["comments_count"] else []:
                if not each.get("resolver"):
                    line = each["position"] or each["original_position"]
                    yield Comment(f"line {each['id']}", user_of(each), each["body"], each["path"], line)
        yield from self.issue_comments(number)


def _titled(title: str, *, draft: bool) -> str:
    return ("WIP: " if draft else "") + _DRAFT_MARK.sub("", title)
