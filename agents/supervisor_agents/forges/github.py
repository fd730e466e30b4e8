"""GitHub and GitHub Enterprise, through `gh api`."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from supervisor_agents.forges.api import Refusal, Route
from supervisor_agents.forges.forge import Check, Comment, Pull
from supervisor_agents.forges.github_like import GitHubLike, pull_from, user_of
from supervisor_agents.forges.transports import through_program
from supervisor_agents.launch.launcher import Launcher
from supervisor_proto.runtime.errors import ForgeRefused
from supervisor_proto.runtime.text import one_line

_FAILED = ("failure", "timed_out")
_TIMESTAMP = re.compile(r"^\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z ", re.MULTILINE)
_ERROR_LINE = re.compile(r"^##\[error\].*", re.MULTILINE)


class GitHub(GitHubLike):
    credential_helper = "gh"
    templates = tuple(
        f"{folder}pull_request_template{ending}"
        for folder in (".github/", "", "docs/")
        for ending in (".md", ".txt", "")
    )

    def _route(self, launcher: Launcher) -> Route:
        # Not --hostname, which refuses a port.
        variables = {"GH_HOST": self.host, "GH_PROMPT_DISABLED": "1", "GH_NO_UPDATE_NOTIFIER": "1"}
        if self.remote.token:
            variables |= dict.fromkeys(["GH_TOKEN", "GH_ENTERPRISE_TOKEN"], self.remote.token)
        send = through_program(launcher, "gh", self.host, variables)
        return Route(send, {"per_page": 100}, self._how_to_log_in("gh"))

    def find_pull(self, branch: str, since_ms: int) -> Pull | None:
        # The owner is asked for, since the filter fails on the old name of one that was renamed.
        owner = self.api.get(self._repo)["owner"]["login"]
        found = self.api.pages(f"{self._repo}/pulls", {"state": "all", "head": f"{owner}:{branch}"})
        return next((pull_from(each) for each in found if each["head"]["ref"] == branch), None)

    def open_pull(self, branch: str, target: str, title: str, body: str, *, draft: bool) -> Pull:
        fields = {"head": branch, "base": target, "title": title, "body": body, "draft": draft}
        return pull_from(self.api.call("POST", f"{self._repo}/pulls", fields))

    def update_pull(self, pull: Pull, body: str, *, draft: bool) -> Pull:
        if draft != pull.record.is_draft:
            # The REST API cannot do this.
            mutation = "convertPullRequestToDraft" if draft else "markPullRequestReadyForReview"
            query = f"mutation($id: ID!) {{ {mutation}(input: {{pullRequestId: $id}}) {{ clientMutationId }} }}"
            answer = self.api.call("POST", "graphql", {"query": query, "variables": {"id": pull.node_id}})
            if answer.get("errors"):
                raise ForgeRefused(f"{self.host} refused {mutation}: {one_line(answer['errors'][0]['message'], 300)}")
        return pull_from(self.api.call("PATCH", f"{self._repo}/pulls/{pull.record.number}", {"body": body}))

    def pull_comments(self, number: int) -> Iterator[Comment]:
        unsent = set()
        for review in self.api.pages(f"{self._repo}/pulls/{number}/reviews"):
            if review["state"] in ("COMMENTED", "CHANGES_REQUESTED"):
                yield Comment(f"review {review['id']}", user_of(review), review["body"] or "")
            elif review["state"] == "PENDING":
                unsent.add(review["id"])
        for each in self.api.pages(f"{self._repo}/pulls/{number}/comments"):
            if each["pull_request_review_id"] not in unsent:
                line = each.get("line") or each.get("original_line") or 0
                yield Comment(f"line {each['id']}", user_of(each), each["body"], each["path"], line)
        yield from self.issue_comments(number)

    def checks(self, commit: str) -> Iterator[Check]:
        yield from super().checks(commit)
        try:
            yield from list(self._check_runs(commit))
        except Refusal as refusal:
            # A fine-grained token cannot be given the check runs of a private repository.
            if refusal.status != 403:
                raise
            with suppress(Refusal):
                yield from self._jobs_of_actions(commit)

    def _check_runs(self, commit: str) -> Iterator[Check]:
        for run in self.api.pages(f"{self._repo}/commits/{commit}/check-runs", key="check_runs"):
            text = "\n".join(filter(None, [run["output"].get(part) for part in ("title", "summary", "text")]))
            # A check run of GitHub Actions has its job's id.
            is_action = (run.get("app") or {}).get("slug") == "github-actions"
            read_log = partial(self._log, run["id"]) if is_action else str
            yield Check(run["name"], run["conclusion"] in _FAILED, text, read_log)

    def _jobs_of_actions(self, commit: str) -> Iterator[Check]:
        for run in self.api.pages(f"{self._repo}/actions/runs", {"head_sha": commit}, key="workflow_runs"):
            if run["conclusion"] in _FAILED:
                for job in self.api.pages(f"{self._repo}/actions/runs/{run['id']}/jobs", key="jobs"):
                    yield Check(job["name"], job["conclusion"] in _FAILED, "", partial(self._log, job["id"]))

    def _log(self, job_id: int) -> str:
        """Up to its last error. Only a log's end is passed on, and what follows is pages of cleaning up."""
        log = _TIMESTAMP.sub("", self.api.text_or_empty(f"{self._repo}/actions/jobs/{job_id}/logs"))
        return log[: max((error.end() for error in _ERROR_LINE.finditer(log)), default=len(log))]
