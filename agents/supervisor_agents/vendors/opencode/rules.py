"""The permission rules of an OpenCode session: it asks us before it acts, and what was denied stays denied.

The last rule that fits decides. So our rule to ask for everything would undo every denial before it, and denials alone
after it would lose their exceptions, as in {"*": "deny", "git *": "allow"}. The user's and the repository's rules are
therefore played again after ours, with each exception going back to asking.
"""

import os
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from supervisor_agents.frames import Frame, dig, table_at, text_at


class Rule(NamedTuple):
    permission: str
    pattern: str
    action: str


_BASE_RULES = [
    # This covers edits, the shell, the web and every MCP tool.
    Rule("*", "*", "ask"),
    *(Rule(tool, "*", "allow") for tool in ("read", "glob", "grep", "list", "todowrite", "skill", "question")),
    # We tell a credential from a template such as .env.example when it asks.
    Rule("read", "*.env", "ask"),
    Rule("read", "*.env.*", "ask"),
]
# A subagent's requests never reach an ACP client, so nobody could be asked. The others change the agent.
_ALWAYS_DENIED = [Rule(tool, "*", "deny") for tool in ("task", "plan_enter", "plan_exit")]
_EDITING_TOOLS = ("write", "patch")


def for_session(of_agent: list[Rule], of_repository: list[list[Rule]], *, has_subagents: bool = False) -> list[Rule]:
    """`of_agent` is what OpenCode made of the user's settings. It comes last, so no repository can loosen it."""
    own_folders = [rule for rule in of_agent if _opens_own_folder(rule)]
    sources = [*of_repository, [rule for rule in of_agent if rule not in _ALWAYS_DENIED]]
    replayed = [rule for source in sources for rule in _replayed(source)]
    # One source's exception must not lift another's outright denial.
    outright = [rule for source in sources for rule in _without_exceptions(source)]
    denied = [rule for rule in _ALWAYS_DENIED if not (has_subagents and rule.permission == "task")]
    return [*_BASE_RULES, *own_folders, *replayed, *outright, *denied]


def rules_in(config: Frame, agent: str) -> list[Rule]:
    """From a config file, in the order in which OpenCode would apply them."""
    rules = []
    for holder in (config, dig(config, "agent", agent)):
        switched_off = [tool for tool, is_on in table_at(holder, "tools").items() if is_on is False]
        rules += [Rule("edit" if tool in _EDITING_TOOLS else tool, "*", "deny") for tool in switched_off]
        for permission, by_pattern in _as_table(dig(holder, "permission")).items():
            rules += [Rule(permission, pattern, str(action)) for pattern, action in _as_table(by_pattern).items()]
    return rules


def rule_from(listed: Frame) -> Rule:
    return Rule(*(text_at(listed, field) for field in Rule._fields))


def _replayed(source: list[Rule]) -> list[Rule]:
    """The denials of one source, and the exceptions to them. Its other rules are dropped."""
    denials: list[Rule] = []
    replayed = []
    for rule in source:
        if rule.action == "deny":
            denials.append(rule)
            replayed.append(rule)
        elif any(_overlap(rule, denial) for denial in denials):
            replayed += _as_asking(rule)
    return replayed


def _as_asking(exception: Rule) -> list[Rule]:
    """An exception to a denial asks. If it frees a whole tool, that tool gets our base rules back."""
    asking = exception._replace(action="ask")
    if exception.pattern != "*":
        return [asking]
    return [asking, *(rule for rule in _BASE_RULES[1:] if fnmatchcase(rule.permission, exception.permission))]


def _without_exceptions(source: list[Rule]) -> list[Rule]:
    """The denials to which no later rule of the same source makes an exception."""
    return [
        rule
        for position, rule in enumerate(source)
        if rule.action == "deny"
        if not any(later.action != "deny" and _overlap(rule, later) for later in source[position:])
    ]


def _overlap(one: Rule, other: Rule) -> bool:
    def either_fits(first: str, second: str) -> bool:
        return fnmatchcase(first, second) or fnmatchcase(second, first)

    return either_fits(one.permission, other.permission) and either_fits(one.pattern, other.pattern)


def _opens_own_folder(rule: Rule) -> bool:
    """OpenCode lets itself read the long outputs that it has saved, and the files of each skill."""
    folder = rule.pattern.removesuffix("/*")
    is_own = folder.endswith("/opencode/tool-output") or os.path.isfile(f"{folder}/SKILL.md")
    return (rule.permission, rule.action) == ("external_directory", "allow") and is_own


def _as_table(value: Any) -> Frame:
    """A bare action stands for {"*": action}."""
    return {"*": value} if isinstance(value, str) else table_at(value)
