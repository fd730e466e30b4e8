"""What the scripted forge answers, as each forge would. An answer has only the fields that an adapter may read.

`make forges` holds GitHub's answers to GitHub's own OpenAPI description. GitLab's follow its API manual.
"""

import re
from urllib.parse import unquote

_USERS = ["bot", "ada", "stranger"]
_LATELY = "2100-01-01T00:00:00Z"


class Refusal(Exception):
    """A status and an answer."""


class _Dialect:
    """Each route is a pattern, and the name of the method that is given its groups."""

    routes: tuple = ()
    duplicate_status = 0

    def __init__(self, forge):
        self.forge = forge

    def answer(self, exchange):
        self.query, self.body = exchange.query, exchange.body
        for pattern, name in self.routes:
            if found := re.fullmatch(pattern, f"{exchange.method} {exchange.path}"):
                is_creation = exchange.method == "POST" and name != "graphql"
                return 201 if is_creation else 200, getattr(self, name)(*map(unquote, found.groups()))
        raise Refusal(404, {"message": "Not Found"})

    def find(self, items, number):
        if found := [each for each in items if each["number"] == int(number)]:
            return found[0]
        raise Refusal(404, {"message": "Not Found"})

    def comments_on(self, number):
        return [each for each in self.forge.comments if each["on"] == int(number)]

    def statuses_of(self, commit):
        return list({each["name"]: each for each in self.forge.statuses if each["commit"] == commit}.values())

    def labels(self):
        return [{"name": name} for name in self.forge.labels]

    def issues(self):
        return [self.issue(each["number"]) for each in self.forge.issues if self.query["labels"] in each["labels"]]

    def log(self, number):
        return self.forge.statuses[int(number) - 1]["log"]

    def add_pull(self, branch, target, title, body, draft):
        if any(each["branch"] == branch and each["state"] == "open" for each in self.forge.pulls):
            raise Refusal(self.duplicate_status, {"message": "A pull request already exists for this branch."})
        pull = {"number": len(self.forge.pulls) + 101, "branch": branch, "target": target, "state": "open"}
        self.forge.pulls.append(pull | {"title": title, "body": body, "draft": draft, "merge_commit": None})
        return self.pull(pull["number"])

    def add_status(self, commit, name):
        status = {"id": len(self.forge.statuses) + 1, "commit": commit, "name": name, "log": None}
        self.forge.statuses.append(status | {"state": self.body["state"], "text": self.body["description"]})
        return {"id": status["id"]}


class GitHub(_Dialect):
    duplicate_status = 422
    routes = (
        ("GET /repos/team/app", "project"),
        ("GET /repos/team/app/labels", "labels"),
        ("GET /repos/team/app/issues", "issues"),
        (r"GET /repos/team/app/issues/(\d+)", "issue"),
        (r"GET /repos/team/app/issues/(\d+)/comments", "conversation"),
        (r"GET /repos/team/app/collaborators/(\w+)/permission", "permission"),
        ("GET /repos/team/app/pulls", "pulls"),
        ("POST /repos/team/app/pulls", "open"),
        (r"GET /repos/team/app/pulls/(\d+)", "pull"),
        (r"PATCH /repos/team/app/pulls/(\d+)", "update"),
        (r"GET /repos/team/app/pulls/(\d+)/reviews", "reviews"),
        (r"GET /repos/team/app/pulls/(\d+)/comments", "line_comments"),
        (r"GET /repos/team/app/commits/(\w+)/status", "statuses"),
        (r"GET /repos/team/app/commits/(\w+)/check-runs", "check_runs"),
        (r"GET /repos/team/app/actions/jobs/(\d+)/logs", "log"),
        (r"POST /repos/team/app/statuses/(\w+)", "set_status"),
        ("POST /graphql", "graphql"),
    )

    def user(self, login):
        return {"login": login, "id": _USERS.index(login) + 1}

    def project(self):
        return {"owner": {"login": "team"}}

    def permission(self, login):
        return {"permission": "write" if login in self.forge.writers else "read"}

    def issue(self, number):
        issue = self.find(self.forge.issues, number)
        return {
            "number": issue["number"],
            "html_url": f"{self.forge.url}/team/app/issues/{number}",
            "title": issue["title"],
            "body": issue["body"] or None,
            "state": "open",
            "user": self.user(issue["author"]),
            "labels": [{"name": name} for name in issue["labels"]],
            "comments": len(self.comments_on(number)),
        }

    def comment(self, each):
        return {"id": each["id"], "user": self.user(each["author"]), "body": each["text"]}

    def conversation(self, number):
        return [self.comment(each) for each in self.comments_on(number) if not each["path"]]

    def line_comments(self, number):
        return [
            self.comment(each) | {"path": each["path"], "line": each["line"], "pull_request_review_id": 1}
            for each in self.comments_on(number)
            if each["path"]
        ]

    def reviews(self, number):
        return [{"id": 1, "user": self.user("ada"), "body": "Looks good to me.", "state": "APPROVED"}]

    def pulls(self):
        return [
            self.pull(each["number"]) for each in self.forge.pulls if self.query["head"] == f"team:{each['branch']}"
        ]

    def pull(self, number):
        pull = self.find(self.forge.pulls, number)
        return {
            "number": pull["number"],
            "node_id": f"PR_{number}",
            "html_url": f"{self.forge.url}/team/app/pull/{number}",
            "title": pull["title"],
            "body": pull["body"],
            "draft": pull["draft"],
            "state": "open" if pull["state"] == "open" else "closed",
            "merged_at": _LATELY if pull["state"] == "merged" else None,
            "head": {"ref": pull["branch"], "sha": self.forge.tip(pull["branch"]) or pull["head"]},
            "base": {"ref": pull["target"]},
        }

    def open(self):
        return self.add_pull(*(self.body[key] for key in ("head", "base", "title", "body", "draft")))

    def update(self, number):
        self.find(self.forge.pulls, number).update(self.body)
        return self.pull(number)

    def graphql(self):
        mutation = re.search(r"(convertPullRequestToDraft|markPullRequestReadyForReview)\(", self.body["query"])[1]
        self.find(self.forge.pulls, self.body["variables"]["id"][3:])["draft"] = "Draft" in mutation
        return {"data": {mutation: {"clientMutationId": None}}}

    def statuses(self, commit):
        ours = [each for each in self.statuses_of(commit) if not each["log"]]
        return {"statuses": [{"context": s["name"], "state": s["state"], "description": s["text"]} for s in ours]}

    def check_runs(self, commit):
        run = {"conclusion": "failure", "output": {"title": None, "summary": None}, "app": {"slug": "github-actions"}}
        return {"check_runs": [run | {"id": s["id"], "name": s["name"]} for s in self.statuses_of(commit) if s["log"]]}

    def set_status(self, commit):
        return self.add_status(commit, self.body["context"])


class Gitea(GitHub):
    """It needs no program, so the crash campaign and `make test` use it. `make forges` has the real one."""

    duplicate_status = 409

    def reviews(self, number):
        return []

    def pulls(self):
        return [self.pull(each["number"]) for each in reversed(self.forge.pulls)]

    def pull(self, number):
        pull = super().pull(number)
        pull["head"] |= {"label": pull["head"]["ref"], "repo_id": 1}
        pull["base"] |= {"repo_id": 1}
        return pull | {"draft": pull["title"].startswith("WIP:"), "created_at": _LATELY}

    def open(self):
        return self.add_pull(*(self.body[key] for key in ("head", "base", "title", "body")), draft=None)

    def statuses(self, commit):
        return {
            "statuses": [
                {"context": each["name"], "status": each.get("state", "failure"), "description": each["text"]}
                for each in self.statuses_of(commit)
            ]
        }


class GitLab(_Dialect):
    duplicate_status = 409
    routes = (
        ("GET /projects/team%2Fapp", "project"),
        ("GET /projects/team%2Fapp/labels", "labels"),
        ("GET /projects/team%2Fapp/issues", "issues"),
        (r"GET /projects/team%2Fapp/issues/(\d+)", "issue"),
        (r"GET /projects/team%2Fapp/issues/(\d+)/notes", "notes"),
        (r"GET /projects/team%2Fapp/members/all/(\d+)", "member"),
        ("GET /projects/team%2Fapp/merge_requests", "pulls"),
        ("POST /projects/team%2Fapp/merge_requests", "open"),
        (r"GET /projects/team%2Fapp/merge_requests/(\d+)", "pull"),
        (r"PUT /projects/team%2Fapp/merge_requests/(\d+)", "update"),
        (r"GET /projects/team%2Fapp/merge_requests/(\d+)/discussions", "discussions"),
        (r"GET /projects/team%2Fapp/repository/commits/(\w+)/statuses", "statuses"),
        (r"GET /projects/team%2Fapp/jobs/(\d+)/trace", "log"),
        (r"POST /projects/team%2Fapp/statuses/(\w+)", "set_status"),
    )

    def user(self, login):
        return {"username": login, "id": _USERS.index(login) + 1}

    def project(self):
        return {"id": 1}

    def member(self, number):
        if _USERS[int(number) - 1] not in self.forge.writers:
            raise Refusal(404, {"message": "404 Not found"})
        return {"access_level": 30}

    def issue(self, number):
        issue = self.find(self.forge.issues, number)
        return {
            "iid": issue["number"],
            "web_url": f"{self.forge.url}/team/app/-/issues/{number}",
            "title": issue["title"],
            "description": issue["body"] or None,
            "state": "opened",
            "author": self.user(issue["author"]),
            "labels": issue["labels"],
            "user_notes_count": len(self.comments_on(number)),
        }

    def notes(self, number):
        notes = [{"id": 9000, "author": self.user("ada"), "body": "changed the description", "system": True}]
        for each in self.comments_on(number):
            notes.append({"id": each["id"], "author": self.user(each["author"]), "body": each["text"], "system": False})
            if each["path"]:
                notes[-1]["position"] = {"new_path": each["path"], "new_line": each["line"], "old_line": None}
        return notes

    def discussions(self, number):
        return [{"notes": [note]} for note in self.notes(number)]

    def pulls(self):
        return [self.pull(each["number"]) for each in self.forge.pulls if each["branch"] == self.query["source_branch"]]

    def pull(self, number):
        pull = self.find(self.forge.pulls, number)
        return {
            "iid": pull["number"],
            "web_url": f"{self.forge.url}/team/app/-/merge_requests/{number}",
            "title": pull["title"],
            "description": pull["body"],
            "draft": pull["title"].startswith("Draft:"),
            "state": "opened" if pull["state"] == "open" else pull["state"],
            "sha": self.forge.tip(pull["branch"]) or pull["head"],
            "target_branch": pull["target"],
            "source_project_id": 1,
            "target_project_id": 1,
            "merge_commit_sha": None,
            "squash_commit_sha": pull["merge_commit"],
        }

    def open(self):
        keys = ("source_branch", "target_branch", "title", "description")
        return self.add_pull(*(self.body[key] for key in keys), draft=None)

    def update(self, number):
        pull = self.find(self.forge.pulls, number)
        pull.update(body=self.body["description"], title=self.body.get("title", pull["title"]))
        return self.pull(number)

    def statuses(self, commit):
        return [
            {"id": s["id"], "name": s["name"], "status": s.get("state", "failed"), "description": s["text"]}
            for s in self.statuses_of(commit)
        ]

    def set_status(self, commit):
        return self.add_status(commit, self.body["name"])


DIALECTS = {"github": GitHub, "gitea": Gitea, "gitlab": GitLab}
