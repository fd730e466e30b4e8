import pytest

from supervisor_kernel.effects.rules import is_allowed_by_rule


@pytest.mark.parametrize("command", ["npm test", "  npm   test\n", "npm test -- --grep 'a b'", 'npm "test" src/*.js'])
def test_an_allow_rule_matches_a_commands_first_words(command):
    assert is_allowed_by_rule(command, ["git status", "npm test"])


@pytest.mark.parametrize(
    "command",
    [
        *("npm", "npm testing", "npm install", "X=1 npm test", "sudo npm test", "npm test 'open", "npm\ntest"),
        *(
            f"npm test {tail}"
            for tail in ["; a", "&& a", "| a", "& a", "> f", "< f", "$(a)", "`a`", "$X", "\na", "\ra"]
        ),
        *('npm test "$(a)"', "npm test <(a)", "npm test \\\n; a", "npm\u00a0test"),
    ],
)
def test_an_allow_rule_matches_nothing_else(command):
    assert not is_allowed_by_rule(command, ["npm test", ""])
