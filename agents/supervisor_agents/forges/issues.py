"""Finding the issues that are to become jobs, and what in them may be passed on."""

import difflib
import re
from collections.abc import Iterator

from supervisor_agents.forges.forge import Forge, ForgeIssue
from supervisor_agents.forges.remotes import parse_address
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import InvalidArgument, NotFound
from supervisor_proto.runtime.text import clip, one_line
from supervisor_proto.v1.forges_pb2 import Issue, ReadIssuesRequest
from supervisor_proto.v1.pulls_pb2 import IssueRef

_NUMBER = re.compile(r"#?([0-9]{1,12})")
_ISSUE_PATH = re.compile(r"(?P<project>.+?)(?:/-)?/(?:issues|work_items)/(?P<number>[0-9]{1,12})")


def read_issues(forge: Forge, request: ReadIssuesRequest) -> Iterator[Issue]:
    query = request.query
    named = {issue.number: issue for issue in (_named(forge, text) for text in query.issues)}
    labelled = {issue.number: issue for label in query.labels for issue in _labelled(forge, label)}
    room = query.limit if query.HasField("limit") else len(named) + len(labelled)
    for number, found in sorted((labelled | named).items()):
        ref = IssueRef(number=number, url=found.url, title=found.title, author=found.author.login)
        ref.is_confidential = found.is_confidential
        issue = Issue(ref=ref, is_open=found.is_open, was_named=number in named)
        if not (issue.was_named and found.url in request.discarded):
            issue.job = request.jobs.get(found.url, "")
        if found.is_open and not issue.job:
            if not room:
                continue
            issue.ref.is_from_outsider = not forge.can_write(found.author)
            if query.with_outsiders or not issue.ref.is_from_outsider:
                _add_text(forge, found, issue)
                room -= 1
        yield issue


def _named(forge: Forge, text: str) -> ForgeIssue:
    number = _number_in(forge, text.strip())
    issue = forge.issue(number)
    if not issue:
        raise NotFound(
            f"{forge.remote.project} on {forge.host} has no issue #{number} that this login can see.", field="issue"
        )
    # GitHub answers for a transferred issue with the one that it became. Here that number would close another.
    if issue.number != number:
        raise NotFound(
            f"Issue #{number} has moved to {one_line(issue.url, 200)}. Run this in a checkout of that repository.",
            field="issue",
        )
    return issue


def _number_in(forge: Forge, text: str) -> int:
    if plain := _NUMBER.fullmatch(text):
        return int(plain[1])
    address, own = parse_address(text), parse_address(f"{forge.remote.forge_url}/{forge.remote.project}")
    found = _ISSUE_PATH.fullmatch(address.path) if address else None
    if not (address and own and found):
        raise InvalidArgument(f"{one_line(text)!r} is neither an issue's number nor its URL.", field="issue")
    if (address.host.removeprefix("www."), found["project"].lower()) != (own.host, own.path.lower()):
        raise InvalidArgument(
            f"{one_line(text, 200)} is not an issue of this repository, which is {own.host}/{own.path}. "
            "Run this in a checkout of that one.",
            field="issue",
        )
    return int(found["number"])


def _labelled(forge: Forge, wanted: str) -> list[ForgeIssue]:
    """Asked for a label that does not exist, Gitea returns every issue, and the others none."""
    names = forge.labels()
    alike = [name for name in names if name.casefold() == wanted.strip().casefold()]
    if not alike:
        close = difflib.get_close_matches(wanted[:100], names, n=1)
        hint = f" Did you mean {one_line(close[0])!r}?" if close else ""
        raise NotFound(f"{forge.remote.project} has no label {one_line(wanted)!r}.{hint}", field="label")
    label = wanted if wanted in alike else alike[0]
    return [issue for issue in forge.open_issues(label) if issue.is_open and label in issue.labels]


def _add_text(forge: Forge, found: ForgeIssue, issue: Issue) -> None:
    issue.body = clip(found.body, limits.ISSUE_BYTES)
    for comment in forge.issue_comments(found.number) if found.has_comments else []:
        if passed_on := forge.from_writer(comment):
            issue.comments.append(passed_on)
        else:
            issue.comments_left_out += 1
