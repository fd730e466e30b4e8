"""One question to a runtime's own CLI, with its tools and hooks off. It uses its own login, which we never read."""

import asyncio
import json
import secrets
import tempfile
from dataclasses import dataclass
from pathlib import Path

from supervisor_agents.drivers.turn import TurnFailed
from supervisor_agents.frames import dig, frames_at, parse_frame, text_at
from supervisor_agents.judge.models import ModelFailed, Question
from supervisor_agents.vendors.codex import lockdown as codex_lockdown
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.server.service_process import ServedAttempts
from supervisor_proto.runtime.settings.judge_settings import JUDGING
from supervisor_proto.runtime.system.environment import attempt_variables
from supervisor_proto.runtime.system.processes import end_tagged
from supervisor_proto.runtime.text import one_line
from supervisor_proto.v1.common_pb2 import Environment

# A hook inherits these. They would make the new process a part of the session that is being judged.
_OF_THE_JUDGED_SESSION = (
    *(
        "CLAUDECODE",
        "CLAUDE_PID",
        "CLAUDE_PROJECT_DIR",
        "CLAUDE_PLUGIN_",
        "CLAUDE_CODE_ENTRYPOINT",
        "CLAUDE_CODE_CHILD_",
    ),
    *("CLAUDE_CODE_SESSION_", "CLAUDE_CODE_MESSAGING_", "CODEX_THREAD_ID", "OPENCODE_PID", "OPENCODE_CLIENT"),
)


async def ask(
    runtime: str, program: str, model: str, environment: Environment, question: Question, attempts: ServedAttempts
) -> str:
    tag = f"judge-{secrets.token_hex(8)}"
    # An empty folder, so that no repository's settings or instructions are loaded.
    with tempfile.TemporaryDirectory(prefix="judge-", ignore_cleanup_errors=True) as folder, attempts.serving(tag):
        inherited = attempt_variables(environment, tag, folder)
        variables = {name: value for name, value in inherited.items() if not name.startswith(_OF_THE_JUDGED_SESSION)}
        cli = _Cli(program, variables | {JUDGING: "1"}, Path(folder))
        try:
            return await _ASKERS[runtime](cli, question, [f"--model={model}"] if model else [])
        finally:
            await asyncio.to_thread(end_tagged, [tag])


@dataclass(frozen=True)
class _Cli:
    program: str
    variables: dict[str, str]
    folder: Path

    async def run(self, *args: str, given: str = "") -> bytes:
        """Files stand in for pipes, which a child that it leaves behind would hold open."""
        with tempfile.TemporaryFile() as source, tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
            source.write(given.encode())
            source.seek(0)
            try:
                process = await asyncio.create_subprocess_exec(
                    *(self.program, *args),
                    stdin=source,
                    stdout=out,
                    stderr=err,
                    cwd=self.folder,
                    env=self.variables,
                    start_new_session=True,
                )
            except (OSError, ValueError) as error:
                raise ModelFailed(f"It could not be started: {error}.") from None
            code = await process.wait()
            out.seek(0)
            err.seek(0)
            output, complaint = out.read(limits.AGENT_FRAME_BYTES), err.read(limits.JUDGE_REPLY_BYTES)
        if code:
            last = (output.strip() or complaint.strip()).rpartition(b"\n")[2]
            frame = parse_frame(last)
            said = text_at(frame, "result") or text_at(frame, "error", "message") or last.decode(errors="replace")
            raise ModelFailed(f"It exited with {code}: {one_line(said, 300)}")
        return output


async def _ask_claude(cli: _Cli, question: Question, model: list[str]) -> str:
    output = await cli.run(
        *("-p", "--output-format", "json", "--tools", "", "--strict-mcp-config", "--disable-slash-commands"),
        *("--no-session-persistence", "--settings", '{"disableAllHooks": true}', *model),
        *("--system-prompt", question.instructions),
        given=question.evidence,
    )
    return text_at(parse_frame(output), "result")


async def _ask_codex(cli: _Cli, question: Question, model: list[str]) -> str:
    catalog, answer = cli.folder / "models.json", cli.folder / "answer"
    try:
        catalog.write_text(codex_lockdown.catalog_without_tools(await cli.run("debug", "models", "--bundled")))
    except TurnFailed as error:
        raise ModelFailed(str(error)) from None
    # Unlike the app server, `exec` wants a feature turned off by a flag, and refuses one that it does not have.
    features = (await cli.run("features", "list")).decode(errors="replace").split()
    lockdown = codex_lockdown.process_arguments(str(catalog))[2::2]
    settings = [f"--config={setting}" for setting in lockdown if not setting.startswith("features.")]
    settings += [f"--disable={feature}" for feature in features if f"features.{feature}=false" in lockdown]
    servers = frames_at(parse_frame(b'{"all":%s}' % await cli.run("mcp", "list", "--json", *settings)), "all")
    await cli.run(
        *("exec", "--json", "--ephemeral", "--skip-git-repo-check", "--sandbox", "read-only", *model, *settings),
        *(f"--config=mcp_servers.{text_at(server, 'name')}.enabled=false" for server in servers),
        f"--config=developer_instructions={json.dumps(question.instructions, ensure_ascii=False)}",
        *("--output-last-message", str(answer), "-"),
        given=question.evidence,
    )
    return answer.read_text(encoding="utf-8", errors="replace") if answer.exists() else ""


async def _ask_opencode(cli: _Cli, question: Question, model: list[str]) -> str:
    config = parse_frame((cli.variables.get("OPENCODE_CONFIG_CONTENT") or "{}").encode(errors="replace")) or {}
    # Its settings expand {env:...} and {file:...}, and a goal or a rubric is only text.
    prompt = question.instructions.replace("{env:", "{ env:").replace("{file:", "{ file:")
    ours = {"mode": "primary", "prompt": prompt, "permission": {"*": "deny"}}
    config |= {"agent": (dig(config, "agent") or {}) | {"stop-judge": ours}, "share": "disabled"}
    cli.variables.update(OPENCODE_CONFIG_CONTENT=json.dumps(config), OPENCODE_DISABLE_PROJECT_CONFIG="1")
    output = await cli.run(
        *("run", "--pure", "--format", "json", "--agent", "stop-judge", "--title", "Judging a stop", *model),
        given=question.evidence,
    )
    events = [parse_frame(line) for line in output.splitlines()]
    if error := next(filter(None, (dig(event, "error") for event in events)), None):
        raise ModelFailed(f"It failed: {one_line(text_at(error, 'data', 'message') or text_at(error, 'name'), 300)}")
    return "".join(text_at(event, "part", "text") for event in events if dig(event, "type") == "text")


_ASKERS = {"claude-code": _ask_claude, "codex": _ask_codex, "opencode": _ask_opencode}
