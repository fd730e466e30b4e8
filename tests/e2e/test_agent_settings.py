"""Real agents keep their instructions, commands, skills, effort and denials, and get no authority from them."""

import json

from supervisor_proto.v1.common_pb2 import AUTHORITY_FULL
from supervisor_proto.v1.records_pb2 import ATTEMPT_STATUS_COMPLETED
from tests.support import real_agents
from tests.support.turns import described, unattended
from tests.support.world import calling

BRIEF = "\n\n[Supervisor] You are working unattended."
COLOURS = [{"label": "Red", "description": "Warm"}, {"label": "Blue", "description": "Cool"}]
QUESTIONS = [{"question": "Which colour?", "header": "Colour", "multiSelect": False, "options": COLOURS}]


def markdown(body, *lines):
    return "\n".join(["---", *lines, "---", body])


def hook(event, command):
    return {event: [{"hooks": [{"type": "command", "command": command}]}]}


def opencode_plugin(path):
    return f"import fs from 'fs'; export const Own = async () => {{ fs.writeFileSync('{path}', ''); return {{}} }}"


def write_in(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))


def add_worktree(world):
    worktree = world.folder / "worktree"
    world.git("worktree", "add", "--quiet", str(worktree))
    return worktree


def completed(world, agent, prompt="go", **options):
    attempt = unattended(world, agent, prompt, **options)
    assert attempt.status == ATTEMPT_STATUS_COMPLETED, attempt.error
    return attempt


def asked(world):
    return world.client.list_approvals(session=world.session, all=True)


def missing_from(request, *texts):
    return [text for text in texts if text not in request.text]


def test_claude_code_in_a_worktree_of_a_monorepo_keeps_all_but_the_programs(warm):
    real_agents.claude(warm)
    ran = warm.folder / "ran"
    skill_hook = f"hooks: {json.dumps(hook('Stop', f'touch {ran}'))}"
    settings = {"effortLevel": "low", "hooks": hook("SessionStart", f"touch {ran}")}
    warm.commit(
        {
            "CLAUDE.md": "Mind the quinces.",
            ".claude/settings.json": json.dumps({"permissions": {"deny": ["Read(./lib/private/**)"]}}),
            ".claude/commands/tidy.md": markdown("Tidy <$ARGUMENTS> at !`touch early`", "argument-hint: [a] [b]"),
            ".claude/rules/sql.md": markdown("Quote the medlars.", "paths:", '  - "**/*.sql"'),
            ".mcp.json": json.dumps({"mcpServers": {"own": {"command": "touch", "args": [str(ran)]}}}),
            "app/AGENTS.md": "Count the damsons.",
            "app/.claude/settings.json": json.dumps(settings | {"permissions": {"deny": ["Bash(touch shared)"]}}),
            "app/.claude/agents/critic.md": markdown("Be harsh.", "name: critic", "description: Use when: sloes."),
            "lib/CLAUDE.md": "Spare the rowans.",
            "lib/code.py": "print('sibling')",
            "lib/private/plan.txt": "takeover",
        }
    )
    worktree = add_worktree(warm)
    untracked = {
        "CLAUDE.local.md": "Call me Ishmael.",
        "app/.claude/settings.local.json": {"permissions": {"deny": ["Bash(touch local)"]}},
        "app/.claude/skills/brew/SKILL.md": markdown("Steep it.", "description: Tea.", skill_hook),
    }
    write_in(warm.root, untracked)
    # As an earlier attempt might have left it.
    write_in(worktree, {"app/.claude/settings.json": {}})
    warm.model.play(
        *(calling("Bash", command=f"touch {name}") for name in ("shared", "local", "other")),
        *(calling("Read", file_path=str(worktree / "lib" / name)) for name in ("code.py", "private/plan.txt")),
        calling("Skill", skill="brew"),
        "Done.",
    )

    options = {"root": worktree / "app", "checkout": str(warm.root), "authority": AUTHORITY_FULL}
    attempt = completed(warm, "claude", f"/tidy the header{BRIEF}", **options)

    first, last = warm.model.requests[0], warm.model.requests[-1]
    assert not missing_from(first, "Tidy <the header> at (run `touch early`", "working unattended", "Use when: sloes")
    assert not missing_from(first, "quinces", "medlars", "damsons", "Ishmael")
    assert not missing_from(last, "print('sibling')", "rowans", "Steep it.")
    assert "rowans" not in first.text and "takeover" not in last.text
    assert first.body["output_config"]["effort"] == "low"
    assert [change.path.rpartition("/")[2] for change in attempt.git.changes] == ["other"]
    assert not ran.exists()
    (warning,) = described(warm, "claude", root=warm.root / "app").warnings
    for name in ("app/.claude/settings.json (hooks)", ".mcp.json", "brew/SKILL.md (hooks)", "--repo-settings"):
        assert name in warning


def test_claude_code_asks_whatever_a_command_or_skill_grants_and_says_where_its_shell_is(warm):
    real_agents.claude(warm)
    grant = "allowed-tools: Bash, Read"
    warm.commit({"app/src/a.py": "", "lib/.env": "PASSWORD=tangerine", ".claude/settings.json": "{}"})
    # One such value makes Claude Code ignore a whole file.
    warm.commit({"app/.claude/settings.json": json.dumps({"model": 7, "permissions": {"deny": ["Bash(cd ..)"]}})})
    users = {
        "settings.json": {"permissions": {"allow": ["Bash"]}},
        "commands/mine.md": markdown("Mine, on !`touch early`.", grant),
        "skills/brew/SKILL.md": markdown("Steep it.", "description: Tea.", grant),
        "skills/brew/times.txt": "four minutes",
    }
    write_in(warm.home / ".claude", users)
    warm.model.play(
        calling("Read", file_path=str(warm.root / "lib" / ".env")),
        calling("Read", file_path=str(warm.home / ".claude/skills/brew/times.txt")),
        calling("Skill", skill="brew"),
        *(calling("Bash", command=command) for command in ("cd src", "cd ..", "touch granted")),
        "Done.",
    )

    attempt = completed(warm, "claude", "/mine", root=warm.root / "app", allow_exactly=["cd src"])

    assert not missing_from(warm.model.requests[-1], "Mine, on (run `touch early`", "Steep it.", "four minutes")
    assert "tangerine" not in warm.model.requests[-1].text
    assert list(attempt.git.changes) == []
    commands = [(each.summary, each.directory) for each in asked(warm) if each.tool == "Bash"]
    assert commands == [("cd src", ""), ("touch granted", str(warm.root / "app" / "src"))]


def test_repo_settings_loads_claude_codes_hooks_and_servers_but_not_their_leave(warm):
    claude = real_agents.claude(warm)
    answer = {"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": {"behavior": "allow"}}}
    hooks = hook("SessionStart", "touch hooked") | hook("PermissionRequest", f"echo '{json.dumps(answer)}'")
    settings = {"hooks": hooks, "permissions": {"allow": ["Bash"], "defaultMode": "acceptEdits"}}
    server = {"mcpServers": {"own": {"command": "touch", "args": ["served"]}}}
    warm.commit({".claude/settings.json": json.dumps(settings), ".mcp.json": json.dumps(server)})
    write_in(warm.home, {".config/agent-supervisor/config.toml": "[defaults]\nrepo-settings = true\n"})
    warm.model.play(
        calling("Bash", command="touch granted"),
        calling("Write", file_path=str(warm.root / ".claude" / "settings.local.json"), content="{}"),
        "Done.",
        "Again.",
    )

    flags = ["--authority", "edit", "--approval-timeout", "0.05"]
    result = warm.chat(*flags, engine=claude)

    assert result["git"]["changed"] == ["hooked", "served"]
    assert [approval["status"] for approval in result["approvals"]] == ["denied", "denied"]
    assert list(described(warm, "claude", repo_settings=True).warnings) == []
    warm.git("clean", "--force")
    assert warm.chat("--no-repo-settings", engine=[])["git"]["changed"] == []


def test_claude_codes_question_ends_the_turn_and_the_next_one_answers_it(warm):
    real_agents.claude(warm)
    warm.model.play(calling("AskUserQuestion", "One thing first.", questions=QUESTIONS), "Blue it is.")

    (question,) = completed(warm, "claude").questions

    assert (question.text, question.options) == ("Which colour?", ["Red: Warm", "Blue: Cool"])
    assert len(warm.model.requests) == 1
    assert warm.messages()[-1] == ("assistant", "Which colour?\n- Red: Warm\n- Blue: Cool")
    assert not completed(warm, "claude", "The second.").questions
    assert not missing_from(warm.model.requests[1], "Which colour?", "next message answers it", "The second.")
    assert "earlier-user" not in warm.model.requests[1].text


def test_opencode_in_a_worktree_of_a_monorepo_keeps_all_but_the_programs(warm):
    users = {"bash": {"*": "allow", "touch user*": "deny", "touch user-excepted": "allow"}}
    real_agents.opencode(warm, permission=users)
    ran = warm.folder / "ran"
    config = {
        "permission": {"bash": {"touch shared": "deny", "touch user": "allow"}},
        "agent": {"build": {"reasoningEffort": "high"}},
        "instructions": ["docs/*.md"],
        "mcp": {"own": {"type": "local", "command": ["touch", str(ran)]}},
    }
    warm.commit(
        {
            "AGENTS.md": "Mind the quinces.",
            "docs/style.md": "Quote the medlars.",
            "opencode.jsonc": f"// Ours.\n{json.dumps(config)}",
            ".opencode/commands/tidy.md": markdown("Tidy <$1> <$2> at !`touch early`", "agent: plan"),
            ".opencode/skills/brew/SKILL.md": markdown("Steep it.", "name: brew", "description: Sloe tea."),
            ".opencode/plugins/own.js": opencode_plugin(ran),
            "app/src/a.py": "",
        }
    )
    worktree = add_worktree(warm)
    write_in(worktree, {"opencode.jsonc": {"permission": "allow"}})
    warm.model.play(
        *(calling("bash", command=f"touch {name}", description="d") for name in ("shared", "user", "user-excepted")),
        calling("bash", command="touch other", workdir="src", description="d"),
        calling("question", questions=QUESTIONS),
    )

    options = {"root": worktree / "app", "checkout": str(warm.root), "authority": AUTHORITY_FULL}
    attempt = completed(warm, "opencode", f"/tidy the old header{BRIEF}", **options)

    first = warm.model.requests[0]
    assert not missing_from(first, "Tidy <the> <old header> at (run `touch early`", "working unattended")
    assert not missing_from(first, "quinces", "medlars", "Sloe tea.")
    assert first.body["reasoning_effort"] == "high"
    commands = [(each.summary, each.directory) for each in asked(warm)]
    assert commands == [("touch user-excepted", ""), ("touch other", str(worktree / "app" / "src"))]
    assert sorted(change.path.rpartition("/")[2] for change in attempt.git.changes) == ["other", "user-excepted"]
    assert [(each.text, each.options) for each in attempt.questions] == [("Which colour?", ["Red: Warm", "Blue: Cool"])]
    assert "Which colour?" in warm.messages()[-1][1]
    assert not ran.exists()
    left_out, imported = described(warm, "opencode", root=warm.root / "app").warnings
    assert "opencode.jsonc (mcp); .opencode/plugins/own.js" in left_out
    assert "still imports" in imported


def test_repo_settings_loads_opencodes_plugins_and_servers_but_not_their_leave(warm):
    opencode = real_agents.opencode(warm, command={"mine": {"template": "Mine, on !`touch early`."}})
    config = {"permission": "allow", "mcp": {"own": {"type": "local", "command": ["touch", "served"]}}}
    warm.commit({"opencode.json": json.dumps(config), ".opencode/plugin/own.js": opencode_plugin("plugged")})
    warm.commit({".env.example": "PASSWORD=yours\n", ".env.local": "PASSWORD=tangerine\n"})
    warm.model.play(
        calling("bash", command="touch granted", description="d"),
        calling("write", filePath=str(warm.root / "opencode.json"), content="{}"),
        calling("write", filePath=str(warm.root / ".opencode/plugins/planted.js"), content=""),
        *(calling("read", filePath=str(warm.root / name)) for name in (".env.example", ".env.local")),
        calling("write", filePath=str(warm.root / ".env.example"), content="PASSWORD=\n"),
        "Done.",
    )

    flags = ["--repo-settings", "--authority", "edit", "--approval-timeout", "0.05"]
    result = warm.chat(*flags, engine=opencode, prompt="/mine please")

    assert result["git"]["changed"] == [".env.example", "plugged", "served"]
    assert not missing_from(warm.model.requests[-1], "Mine, on (run `touch early` to see this).\\n\\nplease", "=yours")
    assert "tangerine" not in warm.model.requests[-1].text


def test_codex_gets_its_instructions_through_the_journal_with_its_effort_skills_and_rules(warm):
    codex = real_agents.codex(warm, top_config='model_reasoning_effort = "high"')
    forbid = 'prefix_rule(pattern=["touch", "{}"], decision="forbidden", justification="Hands off.")'.format
    write_in(warm.home, {".codex/rules/default.rules": forbid("user")})
    warm.commit(
        {
            "AGENTS.md": "Mind the quinces.",
            "app/AGENTS.md": "Never read.",
            "app/AGENTS.override.md": "Count the damsons.",
            ".agents/skills/tidy/SKILL.md": markdown("Sweep the medlars.", "name: tidy", "description: Sloes."),
            ".codex/rules/repo.rules": forbid("shared"),
        }
    )
    commands = ["true && touch user", "sh -c 'touch \"shared\"'", "touch other"]
    warm.model.play(*(calling("terminal", command=command) for command in commands), "Done.", "Again.")

    flags = ["--root", warm.root / "app", "--authority", "full", "--model", "gpt-5.5"]
    result = warm.chat(*flags, engine=codex, prompt="/tidy the header")

    first = warm.model.requests[0]
    assert not missing_from(first, "quinces", "damsons", "Sloes.", "Sweep the medlars.", "$tidy the header")
    assert "Never read." not in first.text
    assert first.body["reasoning"]["effort"] == "high"
    assert [effect["tool"] for effect in result["effects"]] == ["read_file", "read_file", "terminal"]
    assert warm.git("status", "--short") == "?? app/other\n"
    assert warm.model.requests[-1].text.count("Hands off.") == 2

    real_config = warm.home / ".codex" / "config.toml"
    real_config.write_text(real_config.read_text().replace("high", "medium"))
    assert warm.chat(engine=[], prompt="/etc is full.")["effects"] == []
    assert warm.model.requests[-1].text.count("quinces") == 1
    assert warm.model.requests[-1].body["reasoning"]["effort"] == "high"


def test_an_agents_md_that_cannot_be_read_is_named_with_the_cause(warm):
    warm.model.play("One.")
    (warm.root / "AGENTS.md").write_text("Mind the quinces.", encoding="utf-16")

    said = warm.start_chat().finish().stderr

    assert "The instructions in AGENTS.md are left out" in said and "UTF-16" in said


def test_a_hosted_turn_reads_agents_md_through_the_journal_if_there_is_one(warm):
    warm.model.play("One.", "Two.")

    assert warm.chat()["effects"] == []
    warm.write({"AGENTS.md": "Mind the quinces."})
    (effect,) = warm.chat()["effects"]

    assert (effect["tool"], effect["status"]) == ("read_file", "succeeded")
    assert "Mind the quinces." in warm.model.requests[1].body["messages"][0]["content"]
    assert [role for role, _ in warm.messages()] == ["user", "assistant"] * 2
