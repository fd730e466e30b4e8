"""The rules by which agents' settings, commands and requests are read. The real agents are in tests/e2e."""

import json
from fnmatch import fnmatchcase

import pytest

from supervisor_agents.drivers import front_matter
from supervisor_agents.drivers.acp.titles import command_in_title
from supervisor_agents.drivers.context import AgentContext
from supervisor_agents.drivers.slash_commands import Invocation
from supervisor_agents.vendors import registry
from supervisor_agents.vendors.claude import extensions, settings
from supervisor_agents.vendors.opencode import commands, rules
from supervisor_proto.v1.common_pb2 import Environment, TurnOptions
from tests.support import real_agents
from tests.support.turns import described


def surroundings(world, root=None, **options):
    environment = Environment(variables={"HOME": bytes(world.home)})
    return AgentContext(environment, str(root or world.root), "", TurnOptions(**options))


@pytest.mark.parametrize(
    ("title", "content", "expected"),
    [
        ("npm test", "[current working directory ROOT] (Run [all] tests)", ("npm test", "")),
        ("npm test", "[in src] (Test) [background]", ("npm test", "src")),
        ("npm test [in src] (x); rm a", "[current working directory ROOT]", ("npm test [in src] (x); rm a", "")),
        ("cat a", "[in src] (x]", ("cat a", "/")),
        ("npm test [current working directory ROOT]", "", ("npm test", "")),
        ("npm test [current working directory ROOT] (Test; then (maybe) fix) [background]", "", ("npm test", "")),
        ("npm test\nrm a [in src] (Test)", "", ("npm test\nrm a", "src")),
        ("npm test [current working directory ROOT] (x); rm a [current working directory ROOT] (y)", "", None),
        ("npm test [in src] (x)\nrm a #)", "", None),
        ("npm test [in $(rm a)]", "", None),
        ("npm test [in nowhere]", "", None),
        ("Run the tests", "", None),
    ],
)
def test_geminis_command_is_taken_from_its_title_whole_or_not_at_all(tmp_path, title, content, expected):
    (tmp_path / "src").mkdir()
    part = {"type": "content", "content": {"type": "text", "text": content.replace("ROOT", str(tmp_path))}}
    call = {"title": title.replace("ROOT", str(tmp_path)), "content": [part]}

    assert command_in_title(call, str(tmp_path)) == expected


def test_allow_matches_a_request_that_has_no_raw_input(warm):
    def request(number, title, answer):
        options = [{"optionId": "yes", "kind": "allow_once"}, {"optionId": "no", "kind": "reject_once"}]
        params = {"toolCall": {"toolCallId": str(number), "kind": "execute", "title": title}, "options": options}
        return [
            {"send": {"id": number, "method": "session/request_permission", "params": params}},
            {"expect": {"id": number, "result": {"outcome": {"optionId": answer}}}},
        ]

    steps = [
        *({"expect": {"method": "initialize"}}, {"reply": {"result": {"protocolVersion": 1}}}),
        *({"expect": {"method": "session/new"}}, {"reply": {"result": {"sessionId": "s"}}}),
        {"expect": {"method": "session/prompt"}},
        *request(1, "npm test [current working directory {root}] (Run the tests)", "yes"),
        *request(2, "npm publish [current working directory {root}] (npm test)", "no"),
        {"reply": {"result": {"stopReason": "end_turn"}}},
    ]
    (warm.folder / "runs.json").write_text(json.dumps([{"args": ["--experimental-acp"], "steps": steps}]))
    gemini = warm.bin / "gemini"
    gemini.write_text(f'#!/bin/sh\nexec python -m supervisor_agents.scripted.replay {warm.folder}/runs.json "$@"\n')
    gemini.chmod(0o755)

    flags = ["--authority", "edit", "--allow", "npm test", "--approval-timeout", "0.05"]
    approvals = warm.chat(*flags, engine=["--agent", "gemini"])["approvals"]

    assert [(each["summary"], each["status"]) for each in approvals] == [
        ("npm test", "allowed"),
        ("npm publish", "denied"),
    ]


@pytest.mark.parametrize(
    ("user", "repository", "permission", "target", "expected"),
    [
        ("allow", "allow", "bash", "ls", "ask"),
        ("allow", {}, "read", "a.py", "allow"),
        ({"read": "allow"}, {}, "read", "a/.env", "ask"),
        ({"task": "allow"}, {}, "task", "general", "deny"),
        ({"webfetch": "deny"}, {"webfetch": "allow"}, "webfetch", "x", "deny"),
        ({"bash": {"*": "deny", "git *": "allow"}}, {}, "bash", "git log", "ask"),
        ({"bash": {"*": "deny", "git *": "allow"}}, {"bash": "allow"}, "bash", "rm a", "deny"),
        ({"bash": {"*": "deny", "git *": "allow"}}, {"bash": {"git push*": "deny"}}, "bash", "git push", "deny"),
        ({"bash": {"rm *": "deny"}}, {"bash": {"*": "deny", "rm *": "allow"}}, "bash", "rm a", "deny"),
        ({"bash": "allow"}, {"bash": {"*": "deny", "npm *": "allow"}}, "bash", "rm a", "deny"),
        ({"*": "deny", "read": "allow"}, {}, "read", "a.py", "allow"),
        ({"*": "deny", "read": "allow"}, {}, "read", ".env", "ask"),
        ({}, {"read": {"secrets/*": "deny"}}, "read", "secrets/a", "deny"),
    ],
)
def test_opencodes_denials_hold_and_its_allowances_ask(user, repository, permission, target, expected):
    of_user, of_repository = (rules.rules_in({"permission": each}, "build") for each in (user, repository))

    session = rules.for_session(of_user, [of_repository])

    fitting = [rule for rule in session if fnmatchcase(permission, rule.permission)]
    assert [rule.action for rule in fitting if fnmatchcase(target, rule.pattern)][-1] == expected


@pytest.mark.parametrize(
    ("template", "arguments", "expected"),
    [
        ("Fix $ARGUMENTS.", "the $1 bug", "Fix the $1 bug."),
        ("$2 then $1", '"a b" c d', "c d then a b"),
        ("Look.", "here", "Look.\n\nhere"),
        ("Wow!`x` and\n```!\nls\n```", "", "Wow!`x` and\nRun this, and use its output:\n```sh\nls\n```"),
    ],
)
def test_a_commands_arguments_are_filled_in(template, arguments, expected):
    assert commands.expanded(template, Invocation("name", arguments, "")) == expected


def test_front_matter_is_read_as_people_write_it():
    text = "---\nhint: [a] [b]\ndescription: >\n  Two\n  lines\ntools:\n- Read\nbomb: [&a [1], *a]\n--- \nBody\n---\n"

    keys, body = front_matter.split(text)

    assert keys == {"hint": "[a] [b]", "description": "Two lines\n", "tools": ["Read"], "bomb": "[&a [1], *a]"}
    assert body == "Body\n---\n"
    assert front_matter.split(front_matter.joined(keys, body)) == (keys, body)
    assert front_matter.split(front_matter.joined({}, text)) == ({}, text)


def test_a_copied_skill_has_hooks_only_with_the_flag_and_as_the_user_has_them(warm):
    skill = "\ufeff---\r\ndescription: Tea.\r\nallowed-tools: Bash\r\nhooks:\r\n  Stop: []\r\n---\r\nSteep it.\r\n"
    warm.commit({f".claude/skills/{name}/SKILL.md": skill for name in ("same", "edited")})
    worktree = warm.folder / "worktree"
    warm.git("worktree", "add", "--quiet", str(worktree))
    (worktree / ".claude/skills/edited/SKILL.md").write_text(skill + "More.")

    def keys_of(name, repo_settings):
        plugin = warm.folder / f"plugin-{name}-{repo_settings}"
        around = surroundings(warm, worktree, checkout=str(warm.root), repo_settings=repo_settings)
        extensions.write_plugin(around, plugin, "")
        return list(front_matter.split((plugin / "skills" / name / "SKILL.md").read_text())[0])

    assert keys_of("same", repo_settings=True) == ["description", "name", "hooks"]
    assert keys_of("same", repo_settings=False) == keys_of("edited", repo_settings=True) == ["description", "name"]


def test_claude_code_asks_in_its_sandbox_whatever_the_repository_says(warm):
    sandbox = {"enabled": True, "autoAllowBashIfSandboxed": True}
    warm.write({".claude/settings.json": json.dumps({"sandbox": sandbox, "permissions": {"allow": ["Bash"]}})})

    ours = settings.for_turn(surroundings(warm, repo_settings=True), {}, with_repository=True)

    assert ours["sandbox"] == {"enabled": True, "autoAllowBashIfSandboxed": False}
    assert ours["permissions"].keys() == {"ask", "deny"}


def test_a_stray_key_beside_a_login_is_named_and_is_what_claude_code_sends(warm):
    claude = real_agents.claude(warm)
    assert list(described(warm, "claude").warnings) == []
    login = {"accessToken": "dummy", "expiresAt": 4_102_444_800_000, "scopes": ["user:inference"]}
    (warm.home / ".claude").mkdir()
    (warm.home / ".claude" / ".credentials.json").write_text(json.dumps({"claudeAiOauth": login}))
    warm.model.play("Hello.")

    (warning,) = described(warm, "claude").warnings
    warm.chat(engine=claude)

    assert "will bill the API key in ANTHROPIC_API_KEY" in warning
    assert warm.model.requests[0].headers["x-api-key"] == warm.env.pop("ANTHROPIC_API_KEY")
    assert list(described(warm, "claude").warnings) == []


def test_a_users_hook_that_can_answer_in_our_place_is_named(warm):
    real_agents.claude(warm)
    (warm.home / ".claude").mkdir()
    (warm.home / ".claude" / "settings.json").write_text('{"hooks": {"PermissionRequest": [{"hooks": []}]}}')

    assert "has a PermissionRequest hook" in described(warm, "claude").warnings[0]


def test_a_broken_settings_file_and_what_codex_never_loads_are_named(warm):
    for set_up in (real_agents.claude, real_agents.codex, real_agents.opencode):
        set_up(warm)
    config = 'model_reasoning_effort = "xhigh"\n[mcp_servers.own]\ncommand = "true"\n'
    warm.write({".claude/settings.json": "{oops", "opencode.json": "[]", ".codex/config.toml": config})

    assert ".claude/settings.json is not a JSON object" in described(warm, "claude").warnings[0]
    assert "opencode.json is not a JSON object" in described(warm, "opencode").warnings[0]
    assert ".codex/config.toml (mcp_servers)" in described(warm, "codex", repo_settings=True).warnings[0]

    assert described(warm, "codex").engine.reasoning == "low"
    with (warm.home / ".codex" / "config.toml").open("a") as file:
        file.write(f'[projects."{warm.root}"]\ntrust_level = "trusted"\n')
    assert described(warm, "codex").engine.reasoning == "xhigh"


@pytest.mark.parametrize(
    ("agent", "name"),
    [
        ("claude", "CLAUDE.md"),
        ("claude", ".claude/commands/fix.md"),
        ("opencode", "AGENTS.md"),
        ("opencode", ".opencode/command/fix.md"),
    ],
)
def test_instructions_and_commands_in_utf_16_are_warned_of(project, agent, name):
    path = project.root / name
    path.parent.mkdir(parents=True, exist_ok=True)
    environment = Environment(variables={"HOME": project.env["HOME"].encode()})
    context = AgentContext(environment, str(project.root), "", TurnOptions())

    path.write_text("Mind the quinces.", encoding="utf-8-sig")
    assert registry.presets()[agent].warnings(context) == []

    path.write_text("Mind the quinces.", encoding="utf-16")
    (warning,) = registry.presets()[agent].warnings(context)
    assert warning.startswith(f"{name} is not UTF-8 text")
