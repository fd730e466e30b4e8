"""Codex's Stop hook, and `codex exec` as the judge's model."""

import asyncio
import json
from pathlib import Path

from supervisor_agents.drivers.listings import listing_of
from supervisor_agents.files.polling import read_small
from supervisor_agents.frames import Frame, count_at, frames_at, parse_frame, text_at
from supervisor_agents.harnesses.cli import Answer, Cli, ModelFailed, Question
from supervisor_agents.harnesses.hook import Hook, stop_from_transcript
from supervisor_agents.vendors.codex import harness
from supervisor_agents.vendors.codex.settings import provider_of
from supervisor_proto.v1.common_pb2 import EngineSpec, Environment, Usage
from supervisor_proto.v1.judge_pb2 import ReadStopResponse

# How the names of OpenAI's small models end.
_SMALL = ("-luna", "-mini")


def _read_stop(given: Frame, environment: Environment) -> ReadStopResponse:
    read = stop_from_transcript(given, harness.parse, harness.PROMPT_LINE)
    read.stop.subagent |= harness.is_subagent(read.stop.transcript_path)
    read.stop.plan_mode |= text_at(given, "permission_mode") == "plan"
    return read


async def _ask(cli: Cli, question: Question) -> Answer:
    # Imported here, since a stop that a guard decides should not wait for them.
    from supervisor_agents.drivers.turn import TurnFailed
    from supervisor_agents.vendors.codex import lockdown

    catalog, answer = cli.folder / "models.json", cli.folder / "answer"
    bundled = await cli.run("debug", "models", "--bundled")
    model = cli.model or _small_model(cli, bundled)
    try:
        catalog.write_text(lockdown.catalog_without_tools(bundled))
    except TurnFailed as error:
        raise ModelFailed(str(error)) from None
    settings = lockdown.settings(str(catalog))
    flags = [f"--config={setting}" for setting in settings if not setting.startswith("features.")]
    # Unlike the app server, `exec` wants a feature turned off by a flag, and refuses one that it does not have.
    features = (await cli.run("features", "list")).decode(errors="replace").split()
    flags += [f"--disable={feature}" for feature in features if f"features.{feature}=false" in settings]
    # It prints a list, and a frame must be an object.
    servers = frames_at(parse_frame(b'{"all":%s}' % await cli.run("mcp", "list", "--json", *flags)), "all")
    events = await cli.run(
        *("exec", "--json", "--ephemeral", "--skip-git-repo-check", "--sandbox", "read-only", *flags),
        *(*cli.model_flags(model), '--config=model_reasoning_effort="low"'),
        *(f"--config=mcp_servers.{text_at(server, 'name')}.enabled=false" for server in servers),
        f"--config=developer_instructions={json.dumps(question.instructions, ensure_ascii=False)}",
        *("--output-last-message", str(answer), "-"),
        stdin=question.evidence,
    )
    text = answer.read_text(encoding="utf-8", errors="replace") if answer.exists() else ""
    return Answer(text, await asyncio.to_thread(_usage_in, events, model), model)


def _small_model(cli: Cli, bundled: bytes) -> str:
    """Its catalog is OpenAI's. With another provider, the model that the user has set is the only one known."""
    variables = cli.launcher.variables
    home = variables.get("CODEX_HOME") or Path(variables.get("HOME") or Path.home(), ".codex")
    config = read_small(f"{home}/config.toml")
    offered = [each for each in frames_at(parse_frame(bundled), "models") if each.get("visibility") == "list"]
    best_first = [text_at(each, "slug") for each in sorted(offered, key=lambda each: count_at(each, "priority"))]
    small = [name for name in best_first if name.endswith(_SMALL) and provider_of(config) == "openai"]
    return small[0] if small else text_at(config, "model")


def _usage_in(events: bytes, model: str) -> Usage:
    ending = parse_frame(events.strip().rpartition(b"\n")[2])
    counts = ("input_tokens", "output_tokens", "cached_input_tokens")
    usage = Usage(**{name: count_at(ending, "usage", name) for name in counts})
    if listing := listing_of(EngineSpec(model=model)):
        listing.estimate(usage)
    return usage


HOOK = Hook("codex", _read_stop, _ask, session_variables=("CODEX_THREAD_ID",))
