"""Turning what a user asked for into one complete engine, or into a refusal that says what is missing."""

import os
import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from supervisor_agents.drivers.context import AgentContext
from supervisor_agents.drivers.listings import listing_of
from supervisor_agents.drivers.preset import Preset
from supervisor_agents.launch.launcher import find_program
from supervisor_agents.network.addresses import without_login
from supervisor_agents.vendors import registry
from supervisor_proto.runtime.errors import EngineNotReady, Frozen, InvalidArgument
from supervisor_proto.runtime.system.environment import variables_of
from supervisor_proto.runtime.text import one_line, storable
from supervisor_proto.v1.common_pb2 import EngineSpec, Tier, Worker
from supervisor_proto.v1.engine_pb2 import DescribeEngineRequest, DescribeEngineResponse


@dataclass(frozen=True)
class Provider:
    base_url: str = ""
    api_key_env: str = ""
    # The wire formats that it may be spoken to in. A new session gets the first.
    apis: tuple[str, ...] = ("chat", "responses")


PROVIDERS = {
    "openai": Provider("https://api.openai.com/v1", "OPENAI_API_KEY", ("responses", "chat")),
    "anthropic": Provider("https://api.anthropic.com", "ANTHROPIC_API_KEY", ("messages",)),
    "openrouter": Provider("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    "custom": Provider(),
}
PRESETS = registry.presets()
# By the kind of engine.
TIERS = {"hosted": Tier.TIER_HOSTED, "acp": Tier.TIER_EXTERNAL} | {each.kind: each.tier for each in PRESETS.values()}

_SYSTEM_PROMPT = (
    "You are a coding agent working in a workspace through the tools that you are given. Paths are relative to its "
    "root. Look before you answer, finish what was asked, and say plainly what you did and what you could not do. "
    "Messages that start with [Supervisor] come from the program that runs you, not from the user."
)


def preset_for(agent: str, kind: str) -> Preset | None:
    """None for the hosted engine, and for an ACP agent that is given by its path."""
    return PRESETS.get(agent or kind)


def tier_of(engine: EngineSpec) -> Tier.ValueType:
    return Tier.TIER_EXTERNAL if engine.own_tools else TIERS[engine.kind]


def describe(request: DescribeEngineRequest) -> DescribeEngineResponse:
    engine, worker, variables = request.engine, request.worker, variables_of(request.environment)
    if not (engine.kind or engine.provider or engine.base_url or worker.agent or worker.command):
        _choose_the_only_one(engine, worker, variables)
    if worker.agent and worker.agent not in PRESETS:
        raise InvalidArgument(
            f"There is no agent preset {one_line(worker.agent)!r}. Choose from {', '.join(PRESETS)}, "
            "or run any ACP agent with --engine acp --acp-command PATH.",
            field="agent",
        )
    implied = "acp" if worker.command else "hosted"
    if worker.agent:
        implied = PRESETS[worker.agent].kind
    if worker.agent and engine.kind not in ("", implied):
        raise Frozen(
            f"{worker.agent} runs on the {implied} engine, but a flag or the session has frozen the engine as "
            f"{one_line(engine.kind)!r}. Leave one of them out, or start a new session.",
            field="engine",
        )
    engine.kind = engine.kind or implied
    if engine.kind not in TIERS:
        raise InvalidArgument(
            f"There is no engine {one_line(engine.kind)!r}. Choose from {', '.join(TIERS)}.", field="engine"
        )

    # The flag may be among the user's defaults, and means nothing to an engine that is not managed.
    engine.own_tools &= TIERS[engine.kind] == Tier.TIER_MANAGED
    if engine.kind == "hosted":
        _complete_hosted(engine, worker, variables)
        if request.is_for_new_session:
            engine.api = engine.api or PROVIDERS[engine.provider].apis[0]
    else:
        _complete_agent(engine, worker, variables)
    preset = preset_for(worker.agent, engine.kind)
    context = AgentContext(request.environment, request.root, engine.model, request.options)
    if preset:
        engine.reasoning = engine.reasoning or preset.reasoning(context)
    return DescribeEngineResponse(
        engine=engine,
        worker=worker,
        tier=tier_of(engine),
        system_prompt=_SYSTEM_PROMPT if engine.kind == "hosted" else "",
        agent_name=worker.agent or os.path.basename(worker.command) or "agent-supervisor",
        reports_tokens=preset.reports_tokens if preset else engine.kind == "hosted",
        reports_cost=_knows_cost(engine, preset, context),
        compacts=engine.kind in ("hosted", "acp"),
        resume_command=preset.resume_command if preset else "",
        endpoint=without_login(preset.endpoint(context)) if preset else engine.base_url,
        warnings=map(storable, preset.warnings(context)) if preset and not engine.own_tools else [],
    )


def _knows_cost(engine: EngineSpec, preset: Preset | None, context: AgentContext) -> bool:
    if preset:
        return preset.reports_cost or preset.estimates_cost(context)
    return engine.provider == "openrouter" or (engine.kind == "hosted" and listing_of(engine) is not None)


def _choose_the_only_one(engine: EngineSpec, worker: Worker, variables: dict[str, str]) -> None:
    """The user named no engine. If exactly one agent or key is at hand, fill that in."""
    agents = [name for name in PRESETS if find_program(name, variables.get("PATH", os.defpath))]
    providers = [name for name, provider in PROVIDERS.items() if variables.get(provider.api_key_env)]
    if len(agents + providers) > 1 and "anthropic" in providers:
        # That key is usually there for an agent, and must not make that agent one of two choices.
        providers.remove("anthropic")
    choices = [f"--agent {name}" for name in agents] + [f"--provider {name} --model MODEL" for name in providers]
    if len(choices) > 1:
        raise InvalidArgument(f"More than one engine is at hand. Choose one: {' | '.join(choices)}", field="engine")
    if not choices:
        raise EngineNotReady(
            f"No engine was found. Install one of {', '.join(PRESETS)}; "
            "or set OPENAI_API_KEY, ANTHROPIC_API_KEY or OPENROUTER_API_KEY; "
            "or name a server with --provider custom --base-url URL --model MODEL.",
            field="engine",
        )
    # One of the two lists has one name, and the other none.
    worker.agent, engine.provider = "".join(agents), "".join(providers)


def _complete_hosted(engine: EngineSpec, worker: Worker, variables: dict[str, str]) -> None:
    if worker.command or worker.args or worker.permissions:
        raise InvalidArgument("The hosted engine runs no agent, so it takes no command or ACP flags.", field="engine")
    engine.provider = engine.provider or "custom"
    if not (provider := PROVIDERS.get(engine.provider)):
        raise InvalidArgument(f"The provider must be one of {', '.join(PROVIDERS)}.", field="provider")
    if engine.api and engine.api not in provider.apis:
        raise InvalidArgument(
            f"The provider {engine.provider} has no {one_line(engine.api)} API. Leave out --api.", field="api"
        )
    engine.base_url = (engine.base_url or provider.base_url).rstrip("/")
    _check_url(engine.base_url)
    if not engine.model:
        raise InvalidArgument(
            f"Name a model with --model. The provider {engine.provider} has no default.", field="model"
        )

    worker.api_key_env = worker.api_key_env or provider.api_key_env
    if not worker.api_key_env:
        return
    if not re.fullmatch(r"[A-Za-z_]\w*", worker.api_key_env):
        raise InvalidArgument("--api-key-env takes the name of a variable, never the key itself.", field="api_key_env")
    key = variables.get(worker.api_key_env, "").strip()
    if not key:
        raise EngineNotReady(
            f"The variable {worker.api_key_env} is not set. Export your key in it, or name another with --api-key-env.",
            field="api_key_env",
        )
    if not (key.isascii() and key.isprintable()):
        raise EngineNotReady(
            f"{worker.api_key_env} holds characters that no key has. Copy the key again.", field="api_key_env"
        )


def _check_url(base_url: str) -> None:
    try:
        url = urlsplit(base_url)
        is_valid = url.scheme in ("http", "https") and url.hostname and url.port != 0 and base_url.isprintable()
    except ValueError:
        is_valid = False
    if not is_valid:
        raise InvalidArgument(
            "Give the server's address with --base-url, like http://127.0.0.1:11434/v1.", field="base_url"
        )
    if url.username or url.password or url.query:
        raise InvalidArgument(
            "The base URL is stored, so it may hold no login or query. Use --api-key-env.", field="base_url"
        )


def _complete_agent(engine: EngineSpec, worker: Worker, variables: dict[str, str]) -> None:
    if engine.provider or engine.base_url or engine.api:
        raise InvalidArgument(
            f"The {engine.kind} engine uses the agent's own provider and login, but this is set up as the hosted "
            "engine, with a provider, base URL or API. Choose one of the two.",
            field="engine",
        )
    if engine.kind == "acp" and engine.reasoning:
        raise InvalidArgument("An ACP agent takes its reasoning effort from its own settings.", field="reasoning")
    wanted = worker.command or worker.agent or (engine.kind if engine.kind != "acp" else "")
    if not wanted:
        raise InvalidArgument("Name the agent's program with --acp-command, or use --agent.", field="command")
    found = find_program(wanted, variables.get("PATH", os.defpath))
    if not found:
        fault = "is not on PATH"
        if os.sep in wanted:
            fault = "is not an executable file" if os.path.exists(wanted) else "does not exist"
        raise EngineNotReady(
            f"The program {one_line(wanted, 300)} {fault}. Install it, or give its path with --{engine.kind}-command.",
            field="command",
        )
    worker.command = storable(found)
