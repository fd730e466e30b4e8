"""What a sandbox can reach. Every server here is the test's own, on loopback."""

import base64

import pytest

from supervisor_agents.sandbox.hosts import Hosts, Rule, is_off_limits
from supervisor_proto.runtime.errors import InvalidArgument
from supervisor_proto.runtime.records.blocks import flag_for
from tests.sandbox.test_files import PYTHON, both_ways, job_of, put
from tests.support.servers import Server

CURL = "curl --silent --max-time 30"


@both_ways
def test_it_reaches_only_the_ports_of_this_machine_that_it_is_given(project, is_confined):
    with Server() as given, Server() as mirror, Server() as npm_mirror, Server() as other:
        project.env["PIP_INDEX_URL"] = f"{mirror.url}/simple"
        put(project.folder / "home" / ".npmrc", f"\ufeffregistry={npm_mirror.url}/\r\n; registry={other.url}\r\n")
        job = job_of(project, is_confined, hosts=[f"localhost:{given.server_port}"])
        urls = " ".join(each.url for each in (given, mirror, npm_mirror, other))

        job.agent(f"{CURL} {urls} || true; {CURL} --noproxy '' {urls}")

    assert [len(each.requests) for each in (given, mirror, npm_mirror, other)] == [2, 2, 2, 0 if is_confined else 2]


def test_it_has_a_localhost_of_its_own(project):
    with Server() as ours:
        serve = f"{PYTHON} -m http.server --bind 127.0.0.1 {ours.server_port} >/dev/null 2>&1 &"

        seen = job_of(project).agent(f"{serve} {CURL} --retry 30 --retry-connrefused --retry-delay 1 {ours.url}/a.txt")

    assert seen.startswith("line 1") and not ours.requests


def test_allowed_hosts_go_through_the_users_proxy_and_others_are_named(project):
    with Server() as upstream:
        project.env |= dict.fromkeys(["HTTPS_PROXY", "http_proxy"], f"http://me:p%40ss@{upstream.address}")
        job = job_of(project, hosts=["*.allowed.test", "one.test:8080"])
        urls = (
            "http://a.allowed.test/x?y https://pypi.org/ http://one.test:8080/ http://one.test:81/ http://other.test/"
        )

        seen = job.agent(f"{CURL} {urls} || true; env")

    assert [request[:2] for request in upstream.requests] == [
        ("GET", "http://a.allowed.test/x?y"),
        ("CONNECT", "pypi.org:443"),
        ("GET", "http://one.test:8080/"),
    ]
    assert upstream.requests[1][2]["Proxy-Authorization"] == f"Basic {base64.b64encode(b'me:p@ss').decode()}"
    assert "refused to connect to other.test" in seen and "p%40ss" not in seen
    assert [flag_for(each) for each in job.closed.blocks] == ["--sandbox-host one.test:81", "--sandbox-host other.test"]


@pytest.mark.parametrize(
    ("rule", "host", "port", "is_allowed"),
    [
        ("Example.test", "example.test", 22, True),
        ("example.test", "a.example.test", 443, False),
        ("*.example.test", "a.b.example.test", 443, True),
        ("*.example.test", "badexample.test", 443, False),
        ("https://example.test/path", "example.test", 443, True),
        ("https://example.test/path", "example.test", 80, False),
        ("[::1]:5432", "localhost", 5432, True),
        ("localhost:5432", "127.0.0.1", 5433, False),
        ("*", "127.0.0.1", 80, False),
    ],
)
def test_which_hosts_a_rule_allows(rule, host, port, is_allowed):
    assert Hosts([rule], [], []).allows(host, port) == is_allowed


@pytest.mark.parametrize("rule", ["", "localhost", "a b", "a.test:port", "a.test:0", "a.test:70000", "a.test,b.test"])
def test_a_rule_that_names_no_host_is_refused(rule):
    with pytest.raises(InvalidArgument, match="--sandbox-host"):
        Rule.parse(rule)


def test_a_wildcard_may_not_lead_back_to_this_machine():
    addresses = ["127.0.0.2", "::1", "::ffff:127.0.0.1", "0.0.0.0", "fe80::1", "192.0.2.1"]

    assert [is_off_limits(each) for each in addresses] == [True] * 5 + [False]
