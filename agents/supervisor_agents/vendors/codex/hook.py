"""Codex's Stop hook, and `codex exec` as the judge's model."""

import json

from supervisor_agents.frames import Frame, frames_at, parse_frame, text_at
from supervisor_agents.harnesses.cli import Cli, ModelFailed, Question
from supervisor_agents.harnesses.hook import Hook, stop_from_transcript
from supervisor_agents.vendors.codex import harness
from supervisor_proto.v1.common_pb2 import Environment
from supervisor_proto.v1.judge_pb2 import ReadStopResponse


def _read_stop(given: Frame, environment: Environment) -> ReadStopResponse:
    read = stop_from_transcript(given, harness.parse, harness.PROMPT_LINE)
    read.stop.subagent |= harness.is_subagent(read.stop.transcript_path)
    read.stop.plan_mode |= text_at(given, "permission_mode") == "plan"
    return read


async def _ask(cli: Cli, question: Question) -> str:
    # Imported here because most stops are judged with no model, and the first hook waits for the judge to start.
    from supervisor_agents.drivers.turn import TurnFailed
    from supervisor_agents.vendors.codex import lockdown

    catalog, answer = cli.folder / "models.json", cli.folder / "answer"
    try:
        catalog.write_text(lockdown.catalog_without_tools(await cli.run("debug", "models", "--bundled")))
    except TurnFailed as error:
        raise ModelFailed(str(error)) from None
    settings = lockdown.settings(str(catalog))
    flags = [f"--config={setting}" for setting in settings if not setting.startswith("features.")]
    # Unlike the app server, `exec` wants a feature turned off by a flag, and refuses one that it does not have.
    features = (await cli.run("features", "list")).decode(errors="replace").split()
    flags += [f"--disable={feature}" for feature in features if f"features.{feature}=false" in settings]
    # It prints a list, and a frame must be an object.
    servers = frames_at(parse_frame(b'{"all":%s}' % await cli.run("mcp", "list", "--json", *flags)), "all")
    await cli.run(
        *("exec", "--json", "--ephemeral", "--skip-git-repo-check", "--sandbox", "read-only", *cli.model_flags, *flags),
        *(f"--config=mcp_servers.{text_at(server, 'name')}.enabled=false" for server in servers),
        f"--config=developer_instructions={json.dumps(question.instructions, ensure_ascii=False)}",
        *("--output-last-message", str(answer), "-"),
        stdin=question.evidence,
    )
    return answer.read_text(encoding="utf-8", errors="replace") if answer.exists() else ""


HOOK = Hook("codex", _read_stop, _ask, session_variables=("CODEX_THREAD_ID",))
