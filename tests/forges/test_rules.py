"""What may be published, which forge a remote is, and how a rate limit is read."""

import json
import re
import time

import pytest

from supervisor_agents.forges.api import Api, Quota, Route
from supervisor_agents.forges.description import describe, digest_in, with_part
from supervisor_agents.forges.github import GitHub
from supervisor_agents.forges.gitlab import GitLab
from supervisor_agents.forges.issues import read_issues
from supervisor_agents.forges.public_text import PublicText
from supervisor_agents.forges.remotes import Remote, match_forge, parse_address
from supervisor_agents.forges.transports import Reply
from supervisor_clients.commands.jobs.issues import name_for
from supervisor_clients.settings.config_file import load_config
from supervisor_kernel.jobs.pulls import rules
from supervisor_kernel.jobs.pulls.wording import public_summary
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import ForgeUnavailable, InvalidArgument, NotFound
from supervisor_proto.runtime.records.forge_text import quoted
from supervisor_proto.runtime.system.environment import own_environment
from supervisor_proto.runtime.system.secrets import Secrets
from supervisor_proto.v1 import proof_pb2 as proofs
from supervisor_proto.v1.common_pb2 import Environment, ForgeLogin
from supervisor_proto.v1.forges_pb2 import Feedback, ReadIssuesRequest
from supervisor_proto.v1.jobs_pb2 import Job
from supervisor_proto.v1.pulls_pb2 import Push
from supervisor_proto.v1.worktrees_pb2 import Place

ENVIRONMENT = Environment(variables={"HOME": b"/data/ada", "MY_KEY": b"abcdef0123456789"})
PLACE = Place(repository="/data/ada/app", worktree="/srv/trees/fix-1", scratch="/srv/scratch/1")
PUBLIC = PublicText(PLACE, ENVIRONMENT, Secrets(ENVIRONMENT))


@pytest.mark.parametrize(
    ("said", "published"),
    [
        (
            "Thanks, @ada and (@team/core). Mail ada@example.com.",
            "Thanks, @|ada and (@|team/core). Mail ada@example.com.",
        ),
        ("Fixes #7, and CLOSES: team/app#8", "Fi|xes #|7, and CLO|SES: team/app#|8"),
        ("resolves https://forge.example/a/b/issues/9", "res|olves https://forge.example/a/b/issues/9"),
        ("Implements issue APP-12 and GH-3, like !4", "Imp|lements issue APP-12 and GH-|3, like !|4"),
        ("Fix the closed file\n/merge\n /assign me", "Fix the closed file\n/|merge\n /|assign me"),
        ("<!-- &#64;ada ![x](http://e.example/p.png)", "<|!-- &#|64;ada ![x]|(http://e.example/p.png)"),
        ("See /srv/trees/fix-1/src/a.py, in /data/ada/app", "See src/a.py, in ."),
        ("Ran /data/ada/bin/t in /tmp/x1/build, GET /api/users", "Ran ~/bin/t in …/build, GET /api/users"),
        ("With abcdef0123456789 or ghp_0123456789abcdefABCD", "With [redacted $MY_KEY] or [redacted]"),
    ],
)
def test_an_agents_text_mentions_nobody_closes_nothing_and_names_no_local_path(said, published):
    assert PUBLIC.markdown(said).replace("\u200b", "|") == published


def test_a_description_has_the_evidence_and_keeps_what_people_wrote_around_it():
    job = Job(spec={"check": "pytest `pwd`"}, proof={"grade": proofs.GRADE_PROVEN, "has_searched": True})
    job.proof.tests.fixed.append("test_add")
    job.proof.tests.added.append("test_<!-- /agent-supervisor -->@ada")
    job.proof.findings.add(kind=proofs.FINDING_KIND_FLAKY, detail="test_clock is flaky.")
    job.proof.untested.add(path="add.py", line=4, line_count=2)

    text = describe(job, [Push(commit="a1", summary="Fix add\n\nIt subtracted.")], [], PUBLIC)
    later = describe(job, [Push(summary="Fix add"), Push(commit="b2", summary="Rename it")], [], PUBLIC)
    body = with_part(f"Above\r\n{text.part}\r\nBelow", later.part)

    assert text.title == "Fix add"
    for part in (
        "`` pytest `pwd` `` passed",
        "fixed:**\n  - `test_add`",
        "  - test_clock is flaky.",
        "  - `add.py:4-5`",
    ):
        assert part in text.part
    assert body == f"Above\r\n{later.part}\r\nBelow" and "@ada" not in body
    assert digest_in(body) == later.digest != text.digest


@pytest.mark.parametrize(
    ("url", "found"),
    [
        ("git@github.com:team/app.git", ("github", "team/app")),
        ("https://ada:secret@GitHub.com/team/app/", ("github", "team/app")),
        ("ssh://git@ssh.github.com:443/team/app.git", ("github", "team/app")),
        ("https://work.example:8443/git/group/sub/app.git", ("gitlab", "group/sub/app")),
        ("ssh://git@work.example:2222/group/app.git", ("gitlab", "group/app")),
        ("https://work.example/git/group/app.git", None),
        ("https://work.example:8443/other/group/app.git", None),
        ("https://github.com.evil.example/team/app.git", None),
    ],
)
def test_the_forge_follows_from_the_remote(url, found):
    logins = [
        ForgeLogin(url="https://work.example:8443/git/", kind="gitlab"),
        ForgeLogin(url="https://github.com", kind="github"),
    ]

    remote = match_forge("origin", parse_address(url), logins)

    assert (remote and (remote.login.kind, remote.project)) == found


def test_polling_leaves_the_last_of_a_rate_limit_to_the_user():
    headers = {
        "x-ratelimit-remaining": "90",
        "x-ratelimit-limit": "5000",
        "x-ratelimit-reset": str(int(time.time()) + 3000),
    }
    route, quota = Route(lambda *_: Reply(200, headers, "1"), {}, ""), Quota()
    polling, asked = (Api(route, "forge", quota, is_polling=each) for each in (True, False))

    assert polling.get("first") == 1
    with pytest.raises(ForgeUnavailable, match="rate limit"):
        polling.get("second")
    assert asked.get("third") == 1


def forge_that_answers(adapter, answers):
    """`answers` are by the end of a path. Anything else is forbidden."""

    def send(method, path, body):
        found = [answer for end, answer in answers.items() if path.partition("?")[0].endswith(end)]
        if not found:
            return Reply(403, {}, "{}")
        return Reply(200, {}, found[0] if isinstance(found[0], str) else json.dumps(found[0]))

    class Scripted(adapter):
        def _route(self, launcher):
            return Route(send, {}, "")

    remote = Remote("origin", ForgeLogin(url="https://forge.example"), "team/app")
    return Scripted(remote, None, Quota(), is_polling=False)


def test_a_token_that_cannot_read_check_runs_gets_failed_ci_from_actions_without_its_clean_up():
    lines = ["E  assert 0 == 4", "##[error]Process completed with exit code 1.", "Post job cleanup."]
    statuses = {"/status": {"statuses": []}}
    actions = {
        "/actions/runs": {"workflow_runs": [{"id": 1, "conclusion": "failure"}]},
        "/runs/1/jobs": {"jobs": [{"id": 2, "name": "tests", "conclusion": "failure"}]},
        "/jobs/2/logs": "".join(f"2026-01-02T03:04:05.6789012Z {line}\n" for line in lines),
    }

    (check,) = forge_that_answers(GitHub, statuses | actions).checks("a1")

    assert (check.name, check.has_failed, check.read_log()) == ("tests", True, "\n".join(lines[:2]))
    assert list(forge_that_answers(GitHub, statuses).checks("a1")) == []


def test_an_issue_that_was_transferred_is_not_taken_for_another_of_its_new_number():
    moved = {"number": 3, "html_url": "https://forge.example/team/other/issues/3", "title": "Moved", "state": "open"}
    forge = forge_that_answers(GitHub, {"/issues/12": moved | {"labels": [], "comments": 0}})

    with pytest.raises(NotFound, match=r"#12 has moved to .*/team/other/"):
        list(read_issues(forge, ReadIssuesRequest(query={"issues": ["12"]})))


def test_a_confidential_issues_title_is_in_no_branch_and_no_commit():
    title = "Anyone can log in as the administrator"
    answer = {"iid": 7, "web_url": "", "title": title, "description": None, "labels": [], "state": "opened"}
    forge = forge_that_answers(GitLab, {"/issues/7": answer | {"user_notes_count": 0, "confidential": True}})

    (issue,) = read_issues(forge, ReadIssuesRequest(query={"issues": ["7"]}))
    job = Job(spec={"issue": issue.ref, "prompt": quoted(title)}, summary=title)

    assert name_for(issue) == "issue-7" and "administrator" not in public_summary(job)


def test_ci_that_keeps_failing_stops_waking_the_agent_until_a_person_writes():
    job, failure = Job(publication={"ci_rounds": limits.CI_ROUNDS}), Feedback(is_ci=True)

    assert rules.has_had_its_ci_rounds(job, [failure])
    assert not rules.has_had_its_ci_rounds(job, [failure, Feedback()])
    assert not rules.has_had_its_ci_rounds(Job(), [failure])


@pytest.fixture
def configure(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    (tmp_path / "agent-supervisor").mkdir()
    return lambda text: (tmp_path / "agent-supervisor" / "config.toml").write_bytes(text.encode())


def test_a_forges_token_is_in_no_variable_that_is_sent_however_the_file_was_saved(configure, monkeypatch):
    configure('\ufeff[Forges."https://work.example"]\r\nKind = "Forgejo"\r\ntoken_env = "WORK"\r\n')
    monkeypatch.setenv("WORK", "0123456789abcdef\n")

    environment = own_environment()

    assert load_config([]).forges == {"https://work.example": {"kind": "forgejo", "token-env": "WORK"}}
    assert "WORK" not in environment.variables and environment.forges[0].token == b"0123456789abcdef"
    assert Secrets(environment).redact("is 0123456789abcdef") == "is [redacted $WORK]"
    assert not Secrets(environment).scrubbed_environment().forges


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ('[forges.work]\nkind = "gitea"', "is not the table of a forge"),
        ('[forges."https://w.example"]\ntoken-env = "T"', "kind is missing"),
        ('[forges."https://w.example"]\nkind = "gitea"', "token-env is missing"),
        ('[forges."https://w.example"]\nkind = "svn"', "'svn' is not one of"),
        ('[forges."https://w.example"]\nkind = "gitlab"\ntoken-env = "glpat-SECRET"', "takes the name of a variable"),
        ('[forges."https://ada:SECRET@w.example"]\nkind = "gitlab"', "may hold no login"),
    ],
)
def test_a_mistake_under_forges_is_named(configure, table, cause):
    configure(table)

    with pytest.raises(InvalidArgument, match=re.escape(cause)) as refusal:
        load_config([])
    assert "SECRET" not in str(refusal.value)
