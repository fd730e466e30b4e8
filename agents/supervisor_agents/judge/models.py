"""Which model the judge asks: a configured endpoint, else the runtime's own CLI with the login that it has."""

import asyncio
import functools
import importlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from urllib.parse import urlsplit

from supervisor_agents.drivers.context import AgentContext
from supervisor_agents.drivers.providers import SMALL_MODEL_BY_HOST
from supervisor_agents.harnesses.cli import Answer, Question
from supervisor_agents.judge import runtime_cli
from supervisor_agents.launch.launcher import find_program
from supervisor_agents.vendors import registry
from supervisor_proto.runtime.server.service_process import ServedAttempts
from supervisor_proto.runtime.system.environment import variables_of
from supervisor_proto.runtime.words import listed
from supervisor_proto.v1.common_pb2 import EngineSpec, Environment, TurnOptions
from supervisor_proto.v1.judge_pb2 import JudgeSettings

_NAME_AN_ENDPOINT = "Set AGENT_SUPERVISOR_JUDGE_BASE_URL and AGENT_SUPERVISOR_JUDGE_MODEL."


class NoModel(Exception):
    """There is no model to ask. The message gives the cause and the next step."""


@dataclass(frozen=True)
class Model:
    name: str
    # Raises ModelFailed. The caller sets the time limit.
    ask: Callable[[Question], Awaitable[Answer]]


def choose_model(settings: JudgeSettings, environment: Environment, runtime: str, attempts: ServedAttempts) -> Model:
    if settings.offline:
        raise NoModel("AGENT_SUPERVISOR_JUDGE keeps the judge offline. Unset it to let a model be asked.")
    variables = variables_of(environment)
    if settings.base_url:
        return _endpoint(settings, variables)
    agent = registry.agents_by_runtime().get(runtime)
    if not agent:
        only = f"It can also ask the CLI of {listed(list(registry.hooks()))}, about that agent's own stops"
        raise NoModel(f"No model is configured for the judge. {only}. {_NAME_AN_ENDPOINT}")
    program = find_program(agent, variables.get("PATH", ""))
    if not program:
        raise NoModel(f"`{agent}` is not on PATH. Put it there, or: {_NAME_AN_ENDPOINT}")
    ask = functools.partial(runtime_cli.ask, agent, program, settings.model, environment, attempts)
    return Model(f"{settings.model or 'the small model'} through `{agent}`", ask)


def use_sessions_provider(settings: JudgeSettings, engine: EngineSpec, api_key_env: str) -> None:
    """For a hosted session, with no endpoint configured for the judge. A proxy may serve no model but the session's."""
    settings.base_url, settings.provider, settings.api = engine.base_url, engine.provider, engine.api
    settings.api_key_env = api_key_env
    settings.model = settings.model or SMALL_MODEL_BY_HOST.get(urlsplit(engine.base_url).hostname or "", engine.model)


def runtime_at_hand(environment: Environment) -> str:
    """For stops that came from no runtime: the first whose CLI is on PATH and has a login. Empty if there is none."""
    context = AgentContext(environment, "", "", TurnOptions())
    for agent, hook in registry.hooks().items():
        if find_program(agent, context.variables.get("PATH", "")) and registry.presets()[agent].has_login(context):
            return hook.runtime
    return ""


def _endpoint(settings: JudgeSettings, variables: dict[str, str]) -> Model:
    try:
        url = urlsplit(settings.base_url)
    except ValueError:
        url = urlsplit("")
    if url.scheme not in ("http", "https") or not url.hostname or url.password:
        raise NoModel("AGENT_SUPERVISOR_JUDGE_BASE_URL must be an http or https URL with no password in it.")
    if not settings.model:
        raise NoModel("The judge's endpoint needs a model. Set AGENT_SUPERVISOR_JUDGE_MODEL.")
    if settings.api_key_env and not variables.get(settings.api_key_env, "").strip():
        raise NoModel("The variable that AGENT_SUPERVISOR_JUDGE_API_KEY_ENV names is not set. Put the key in it.")

    engine = EngineSpec(provider=settings.provider, api=settings.api, base_url=settings.base_url, model=settings.model)

    async def ask(question: Question) -> Answer:
        # Slow to load, which an offline verdict must not pay or wait for.
        await asyncio.to_thread(importlib.import_module, "supervisor_agents.judge.endpoint")
        from supervisor_agents.judge import endpoint

        return await endpoint.ask(engine, variables.get(settings.api_key_env, "").strip(), variables, question)

    return Model(f"{settings.model} at {settings.base_url}", ask)
