"""Which model the judge asks: a configured endpoint, else the runtime's own CLI with the login that it has."""

import asyncio
import importlib
import os
import shutil
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from urllib.parse import urlsplit

from supervisor_proto.runtime.server.service_process import ServedAttempts
from supervisor_proto.runtime.system.environment import variables_of
from supervisor_proto.v1.common_pb2 import Environment
from supervisor_proto.v1.judge_pb2 import JudgeSettings

_PROGRAMS = {"claude-code": "claude", "codex": "codex", "opencode": "opencode"}
_NAME_AN_ENDPOINT = "Set AGENT_SUPERVISOR_JUDGE_BASE_URL and AGENT_SUPERVISOR_JUDGE_MODEL."


class NoModel(Exception):
    """Gives the cause and the next step."""


class ModelFailed(Exception):
    pass


@dataclass(frozen=True)
class Question:
    instructions: str
    evidence: str


@dataclass(frozen=True)
class Model:
    name: str
    # Raises ModelFailed. The caller sets the time limit.
    ask: Callable[[Question], Awaitable[str]]


def runtime_of(program: str) -> str:
    return next((runtime for runtime, each in _PROGRAMS.items() if each == program), "")


def choose_model(settings: JudgeSettings, environment: Environment, runtime: str, attempts: ServedAttempts) -> Model:
    if settings.offline:
        raise NoModel("AGENT_SUPERVISOR_JUDGE keeps the judge offline. Unset it to let a model be asked.")
    variables = variables_of(environment)
    if settings.base_url:
        return _endpoint(settings, variables)
    if runtime not in _PROGRAMS:
        only = "It can ask a model only in a plugin's session, through that agent's own CLI"
        raise NoModel(f"No model is configured for the judge. {only}. {_NAME_AN_ENDPOINT}")
    folders = [folder for folder in variables.get("PATH", "").split(os.pathsep) if os.path.isabs(folder)]
    if not (program := shutil.which(_PROGRAMS[runtime], path=os.pathsep.join(folders))):
        raise NoModel(f"`{_PROGRAMS[runtime]}` is not on PATH. Put it there, or: {_NAME_AN_ENDPOINT}")

    async def ask(question: Question) -> str:
        from supervisor_agents.judge import runtime_cli

        return await runtime_cli.ask(runtime, program, settings.model, environment, question, attempts)

    return Model(f"{settings.model or 'the default model'} through `{_PROGRAMS[runtime]}`", ask)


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

    async def ask(question: Question) -> str:
        # The SDK takes most of a second to load, which an offline verdict must not pay or wait for.
        await asyncio.to_thread(importlib.import_module, "supervisor_agents.judge.endpoint")
        from supervisor_agents.judge import endpoint

        return await endpoint.ask(settings, variables, question)

    return Model(f"{settings.model} at {settings.base_url}", ask)
