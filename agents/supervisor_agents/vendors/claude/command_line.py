"""The command line that Claude Code is started with, and the files that it names."""

import json
from pathlib import Path

from supervisor_agents.drivers.slash_commands import invocation_in
from supervisor_agents.drivers.turn import Turn
from supervisor_agents.vendors.claude import extensions, settings
from supervisor_agents.vendors.claude.instructions import Instructions


def variables(turn: Turn) -> dict[str, str]:
    always = {
        # A background subagent would outlive the result that ends the turn.
        "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
        # With --add-dir, this keeps the repository's CLAUDE.md while its settings stay out.
        "CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD": "1",
    }
    # Only its last failure says what went wrong, so it must run out of retries before we give up on it.
    return always | ({"CLAUDE_CODE_MAX_RETRIES": "3"} if turn.waits_out_outages else {})


def arguments(turn: Turn, scratch: Path, *, with_repository: bool) -> list[str]:
    """What may be long or hold a secret goes in a file in `scratch`, a private folder."""
    context, manifest = turn.context, turn.manifest

    def in_file(name: str, text: str) -> str:
        (scratch / name).write_text(text, encoding="utf-8", errors="replace")
        return str(scratch / name)

    our_settings = settings.for_turn(context, variables(turn), with_repository=with_repository)
    options = {
        "input-format": "stream-json",
        "output-format": "stream-json",
        "permission-prompt-tool": "stdio",
        "permission-mode": "default",
        "setting-sources": "user",
        "settings": in_file("settings.json", json.dumps(our_settings)),
        "model": manifest.engine.model,
        "effort": manifest.engine.reasoning,
    }
    if instructions := "\n\n".join(filter(None, [manifest.system_prompt, Instructions(context).at_start()])):
        options["append-system-prompt-file"] = in_file("instructions.md", instructions)
    if servers := settings.mcp_servers(context):
        options["mcp-config"] = in_file("mcp.json", json.dumps({"mcpServers": servers}))
    if subagents := extensions.subagents(context):
        options["agents"] = in_file("agents.json", json.dumps(subagents))
    invocation, plugin = invocation_in(turn), scratch / "plugin"
    extensions.write_plugin(context, plugin, invocation.name if invocation else "")
    if plugin.exists():
        options["plugin-dir"] = str(plugin)
    return [
        *("-p", "--verbose", "--include-partial-messages"),
        *(f"--{name}={value}" for name, value in options.items() if value),
        *(f"--add-dir={folder}" for folder in context.folders or [context.root]),
    ]
