"""Allow rules, and a job's check, as the kernel applies them to the tool host's reading of a command."""

import pytest

from supervisor_kernel.effects.rules import Verdict, check_allow_rules, decide_command, is_plainly_allowed
from supervisor_proto.runtime.errors import InvalidArgument
from supervisor_proto.v1.common_pb2 import TurnOptions
from tests.support.shell import Repository

RULES = ["git push", "npm test", "CI=1 make", "python -c 'print(1); f(\"$x\")'", 'go test -run "A|B$"']
CHECK = 'cd src && FLAGS="$(cat flags)" make check'


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    return Repository(tmp_path_factory.mktemp("rules"))


def runs_unasked(repository, command, check=CHECK):
    options = TurnOptions(allow=RULES, allow_exactly=[check])
    return is_plainly_allowed(command, options) or repository.runs(command, allow=RULES, check=check, unattended=False)


@pytest.mark.parametrize(
    "command",
    [
        *("npm test", "  npm   test\n", "npm test -- --grep 'a b'", 'npm "test" src/*.js ~/x {1..3} [', "CI=1 make"),
        *("npm test -- -t 'a|b (c); $d > `e`'", 'npm test -t "adds (1 & 2)$"', "npm test a\\;b", "npm test 'a\nb'"),
        *("npm test 2>&1", "npm test 2>&1 | tail -20", "npm test 2>/dev/null | grep -c ok", "npm test < README.md"),
        *("cd src && npm test", "(cd src; CI=1 make) 2>&1 | tail", 'npm test; echo "exit $?"', "npm test && git push"),
        *("python -c 'print(1); f(\"$x\")' more", "go test -run 'A|B$' ./..."),
        *(CHECK, f"{CHECK} 2>&1 | tail -5", f"cd packages && {CHECK}", f"git status && {CHECK}; echo $?"),
    ],
)
def test_what_a_rule_or_the_check_covers(repository, command):
    assert runs_unasked(repository, command)


@pytest.mark.parametrize(
    "command",
    [
        *("npm", "npm testing", "npm install", "X=1 npm test", "sudo npm test", "npm test 'open", "npm\ntest", ""),
        *(
            f"npm test {tail}"
            for tail in ["; a", "&& a", "| a", "& a", "> f", "< f", "$(a)", "`a`", "$X", "\na", "\ra", "| sh", "$?"]
        ),
        *('npm test "$(a)"', "npm test <(a)", "npm test \\\n; a", "npm\u00a0test", "npm test #'\na #'"),
        *("npm test 2>&1 | tee log", "npm test | cat .env", "npm test < .env", "cd .. && npm test"),
        *(f"{CHECK} more", f"{CHECK}x", f"{CHECK} > log", f"echo a | {CHECK}", f"{CHECK}; a", f"echo '{CHECK}'; a"),
        # The check has left the shell in another folder.
        f"{CHECK}; cat README.md",
        # A person is there, and is asked even about this.
        "ls",
    ],
)
def test_what_they_do_not_cover(repository, command):
    assert not runs_unasked(repository, command)


def test_nothing_is_added_to_a_check_that_would_swallow_it(repository):
    assert runs_unasked(repository, "make # all", check="make # all")
    assert not runs_unasked(repository, "make # all | grep '\ntouch x\n'", check="make # all")


def test_a_rule_may_hold_punctuation_only_in_quotes():
    check_allow_rules(RULES)
    for rule in ("a && b", "a | b", "a > f", "a $(b)", 'a "$(b)"', 'a "$B"', 'a "`b`"', "a 'open", ""):
        with pytest.raises(InvalidArgument, match="could never match"):
            check_allow_rules([rule])


@pytest.mark.parametrize(
    ("command", "flag"),
    [
        ("npm test 2>&1 | tail", "--allow 'npm test'"),
        ("cd src && python -m pytest -k 'a or (b)' | head", "--allow 'python -m pytest'"),
        ("CI=1 make -j2 && npm run lint; npm run build", "--allow 'CI=1 make' --allow 'npm run'"),
        ("git push && ./deploy.sh", "--allow ./deploy.sh"),
        ("npm test > log", "--authority full"),
        ("cd / && npm test", "--authority full"),
    ],
)
def test_a_refusal_names_the_narrowest_flags_that_would_let_it_through(repository, command, flag):
    assert repository.decide(command, allow=["git push"]).flag_to_allow == flag


def test_under_read_only_authority_a_reader_runs_and_no_rule_counts(repository):
    options = TurnOptions(allow=RULES)

    assert decide_command(repository.facts("git log | head"), Verdict.DENY, options).verdict is Verdict.ALLOW
    assert decide_command(repository.facts("npm test | head"), Verdict.DENY, options).verdict is Verdict.DENY
