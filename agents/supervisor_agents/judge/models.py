"""Which model the judge asks: a configured endpoint, else the runtime's own CLI with the login that it has."""

import functools
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from urllib.parse import urlsplit

from supervisor_agents.harnesses.cli import Question
from supervisor_agents.judge import endpoint, runtime_cli
from supervisor_agents.launch.launcher import find_program
from supervisor_agents.vendors import registry
from supervisor_proto.runtime.server.service_process import ServedAttempts
from supervisor_proto.runtime.system.environment import variables_of
from supervisor_proto.v1.common_pb2 import EngineSpec, Environment
from supervisor_proto.v1.judge_pb2 import JudgeSettings

_NAME_AN_ENDPOINT = "Set AGENT_SUPERVISOR_JUDGE_BASE_URL and AGENT_SUPERVISOR_JUDGE_MODEL."


class NoModel(Exception):
    """There is no model to ask. The message gives the cause and the next step."""


@dataclass(frozen=True)
class Model:
    name: str
    # Raises ModelFailed. The caller sets the time limit.
    ask: Callable[[Question], Awaitable[str]]


def choose_model(settings: JudgeSettings, environment: Environment, runtime: str, attempts: ServedAttempts) -> Model:
    if settings.offline:
        raise NoModel("AGENT_SUPERVISOR_JUDGE keeps the judge offline. Unset it to let a model be asked.")
    variables = variables_of(environment)
    if settings.base_url:
        return _endpoint(settings, variables)
    agent = registry.agents_by_runtime().get(runtime)
    if not agent:
        only = "It can ask a model only in a plugin's session, through that agent's own CLI"
        raise NoModel(f"No model is configured for the judge. {only}. {_NAME_AN_ENDPOINT}")
    program = find_program(agent, variables.get("PATH", ""))
    if not program:
        raise NoModel(f"`{agent}` is not on PATH. Put it there, or: {_NAME_AN_ENDPOINT}")
    ask = functools.partial(runtime_cli.ask, agent, program, settings.model, environment, attempts)
    return Model(f"{settings.model or 'the default model'} through `{agent}`", ask)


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

    engine = EngineSpec(base_url=settings.base_url, model=settings.model)
    ask = functools.partial(endpoint.ask, engine, variables.get(settings.api_key_env, "").strip(), variables)
    return Model(f"{settings.model} at {settings.base_url}", ask)
