"""The flags that choose an engine and its authority, for every command that runs turns."""

import functools
import os
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import click

from supervisor_clients.settings.config_file import Config, Flags, load_config
from supervisor_clients.settings.options import NAMES, POSITIVE_DURATION, TEXT
from supervisor_proto.runtime.text import storable
from supervisor_proto.runtime.words import numbers_by_word
from supervisor_proto.v1.common_pb2 import Authority, EngineSpec, PermissionPolicy, TurnOptions, Worker
from supervisor_proto.v1.sandbox_pb2 import Sandbox
from supervisor_proto.v1.sessions_pb2 import SessionSettings

_AUTHORITIES = numbers_by_word(Authority)
_POLICIES = numbers_by_word(PermissionPolicy)
_PROVIDERS = ("openai", "anthropic", "openrouter", "custom")
_ENGINES_WITH_A_COMMAND = ("acp", "claude", "codex")
# These make sense only for the engine that they were written for.
_OF_ONE_ENGINE = {
    *("agent", "engine", "engine_address", "provider", "base_url", "api_key_env", "model", "reasoning"),
    *("api", "context_window"),
    *("codex_command", "claude_command", "acp_command", "acp_arg", "acp_permissions", "codex_native"),
}
SANDBOX_ALLOWANCES = ("sandbox_write", "sandbox_read", "sandbox_host")


@dataclass(frozen=True)
class EngineChoice:
    # What was asked for, which a session that is resumed must agree with.
    settings: SessionSettings
    # What a new session gets besides.
    defaults: SessionSettings
    options: TurnOptions


def _choice(*words: str) -> click.Choice[str]:
    return click.Choice(words, case_sensitive=False)


def flag(name: str, metavar: str | None, help: str, **more: Any) -> click.Option:
    return click.Option([name], metavar=metavar, help=help, **{"type": TEXT, **more})


def switch(name: str, help: str) -> click.Option:
    """With a --no- form, to turn off what the config file turns on."""
    return click.Option([f"{name}/--no-{name.removeprefix('--')}"], default=None, help=help)


# Each is also a key of the config file.
SETTINGS = [
    flag("--agent", "NAME", "An agent on PATH, such as claude, codex, opencode, qwen or gemini."),
    flag("--engine", None, "Which engine, where no other flag says.", type=_choice("hosted", *_ENGINES_WITH_A_COMMAND)),
    flag("--provider", None, "Run our own loop on this provider.", type=_choice(*_PROVIDERS)),
    flag(
        "--api",
        None,
        "How to speak to it. Default: responses for openai, else chat.",
        type=_choice("responses", "chat"),
    ),
    flag("--base-url", "URL", "An OpenAI-compatible endpoint."),
    flag("--api-key-env", "VAR", "The variable that holds the provider's key."),
    flag("--model", "MODEL", "Needed with a provider. An agent has its own default."),
    flag("--reasoning", "LEVEL", "Reasoning effort. Default: the agent's own setting."),
    flag(
        "--context-window",
        "TOKENS",
        "Compact the conversation before it outgrows this. Default: the model's, where that is known.",
        type=click.IntRange(1024, 100_000_000),
    ),
    flag("--codex-command", "PATH", "The codex program."),
    flag("--claude-command", "PATH", "The claude program."),
    flag("--acp-command", "PATH", "Any program that speaks ACP."),
    flag("--acp-arg", "ARG", "An argument for it. Repeatable; write --acp-arg=--flag.", multiple=True),
    flag("--acp-permissions", None, "Answer an external agent so, whatever the authority.", type=_choice(*_POLICIES)),
    flag("--engine-address", "TARGET", "Someone else's Engine service, as a gRPC target."),
    flag("--root", "DIR", "The folder to work in. Default: this one.", type=click.Path()),
    flag("--authority", None, "What the agent may do unasked.", type=_choice(*_AUTHORITIES)),
    flag("--allow", "WORDS", "Let commands that start with these words run unasked. Repeatable.", multiple=True),
    switch(
        "--repo-settings",
        "Also load the repository's agent settings that can run programs, such as hooks and MCP servers.",
    ),
    switch("--sandbox", "Confine the agent and all that it runs. The default authority is then full."),
    flag("--sandbox-write", "PATH", "Let the sandbox write here too. Repeatable.", type=click.Path(), multiple=True),
    flag("--sandbox-read", "PATH", "Let the sandbox read here too. Repeatable.", type=click.Path(), multiple=True),
    flag(
        "--sandbox-host",
        "HOST[:PORT]",
        "Let the sandbox reach this too, as in *.example.com or localhost:5432. Repeatable.",
        multiple=True,
    ),
    switch("--codex-native", "Let Codex use its own tools. It needs --sandbox, and is recorded as external."),
    flag("--tools", "A,B", "Offer only these tools.", type=NAMES),
    flag("--system-prompt", "TEXT", "Replaces ours, or is added to an agent's own."),
    flag("--approval-timeout", "D", "Deny what is unanswered after this long. Default: 10m.", type=POSITIVE_DURATION),
    flag(
        "--idle-timeout", "D", "Fail a turn that produces nothing for this long. Default: 15m.", type=POSITIVE_DURATION
    ),
    flag("--lease", "D", "Give up on an engine with no heartbeat for this long. Default: 60s.", type=POSITIVE_DURATION),
    flag("--max-model-calls", "N", "The most in one hosted turn. Default: 50.", type=click.IntRange(1, 100_000)),
]
FLAGS = [flag("--profile", "NAME", "A profile of the config file. Other flags beat it."), *SETTINGS]


def engine_flags(*, default_authority: str) -> Callable[[click.Command], click.Command]:
    """Add the flags to a command, whose function gets them as one `choice`. Goes above `@click.command`."""

    def decorate(command: click.Command) -> click.Command:
        function = command.callback
        assert function

        @functools.wraps(function)
        def with_choice(**values: Any) -> Any:
            flags = {str(each.name): values.pop(str(each.name)) for each in FLAGS}
            return function(choice=choice_from(flags, default_authority, with_project=True), **values)

        command.params += FLAGS
        command.callback = with_choice
        return command

    return decorate


def choice_from(flags: Flags, default_authority: str, *, with_project: bool = False) -> EngineChoice:
    """Flags beat the profile that they name, which beats the project's engine, which beats the file's defaults."""
    config = load_config(SETTINGS)
    asked = overlaid(config.profile(flags.get("profile")), flags)
    of_project = _projects_engine(config, asked.get("root") or config.defaults.get("root")) if with_project else {}
    whole = overlaid(overlaid(config.defaults, of_project), asked)
    whole.setdefault("authority", "full" if whole.get("sandbox") else default_authority)
    if not whole.get("sandbox"):
        # The config file's wait until a sandbox is asked for. The kernel refuses those that were typed without one.
        whole = {name: value for name, value in whole.items() if name not in SANDBOX_ALLOWANCES or flags.get(name)}
    options = TurnOptions(
        allow=whole.get("allow"),
        approval_timeout_ms=whole.get("approval_timeout", 0),
        idle_timeout_ms=whole.get("idle_timeout", 0),
        lease_ms=whole.get("lease", 0),
        max_model_calls=whole.get("max_model_calls", 0),
        repo_settings=whole.get("repo_settings", False),
        context_tokens=whole.get("context_window", 0),
    )
    defaults = _settings(whole)
    if with_project:
        defaults.MergeFrom(SessionSettings(prices=config.prices))
    return EngineChoice(_settings(asked), defaults, options)


def _projects_engine(config: Config, root: str | None) -> Flags:
    """The rest of its table is for jobs, the sandbox included, without which Codex may not use its own tools."""
    folder = config.project_folder(root)
    project = config.with_profile(config.projects[folder].only(FLAGS).as_flags(FLAGS)) if folder else {}
    return {name: value for name, value in project.items() if name in _OF_ONE_ENGINE - {"codex_native"}}


def overlaid(under: Flags, over: Flags) -> Flags:
    """`over` wins key by key. If it names another engine, what `under` says of its own engine is dropped."""
    over = {name: value for name, value in over.items() if value not in (None, ())}
    dropped: set[str] = set()
    if engine_of(under) and engine_of(over) not in ("", engine_of(under)):
        dropped = _OF_ONE_ENGINE
    elif engine_of(under) == "hosted":
        if over.get("provider") not in (None, under.get("provider", "custom")):
            dropped = _OF_ONE_ENGINE
        elif over.get("base_url") not in (None, under.get("base_url")):
            # A key goes only to the server that it was written down for.
            dropped = {"provider", "api_key_env"}
    return {name: value for name, value in under.items() if name not in dropped} | over


def engine_of(flags: Flags) -> str:
    named = [flags.get("engine_address"), flags.get("agent", "").lower(), flags.get("engine")]
    implied = [kind for kind in _ENGINES_WITH_A_COMMAND if flags.get(f"{kind}_command")]
    hosted = "hosted" if flags.get("provider") or flags.get("base_url") else ""
    return next(filter(None, [*named, *implied]), hosted)


def _settings(given: Flags) -> SessionSettings:
    flags: dict[str, Any] = defaultdict(lambda: None, given)
    commands = {kind: command for kind in _ENGINES_WITH_A_COMMAND if (command := flags[f"{kind}_command"])}
    kinds = {*commands, *filter(None, [flags["engine"]])}
    if len(kinds) > 1:
        raise click.UsageError(f"These flags ask for more than one engine: {' and '.join(sorted(kinds))}.")
    kind = "".join(kinds)
    command = commands.get(kind, "")
    engine = EngineSpec(kind=kind, provider=flags["provider"], base_url=flags["base_url"], model=flags["model"])
    engine.MergeFrom(EngineSpec(reasoning=flags["reasoning"], address=flags["engine_address"], api=flags["api"]))
    engine.own_tools = bool(flags["codex_native"])
    worker = Worker(
        agent=(flags["agent"] or "").lower(),
        command=_absolute(command) if os.sep in command else command,
        args=flags["acp_arg"],
        api_key_env=flags["api_key_env"],
        permissions=_POLICIES.get(flags["acp_permissions"], 0),
    )
    return SessionSettings(
        root=flags["root"] and _absolute(flags["root"]),
        engine=engine,
        worker=worker,
        authority=_AUTHORITIES.get(flags["authority"], 0),
        system_prompt=flags["system_prompt"],
        tools=(flags["tools"] or "").replace(",", " ").split(),
        sandbox=sandbox_from(given),
    )


def sandbox_from(flags: Flags) -> Sandbox | None:
    """None if the flags say nothing of it."""
    if flags.get("sandbox") is False:
        return Sandbox(enabled=False)
    write, read, hosts = (list(filter(None, flags.get(name) or [])) for name in SANDBOX_ALLOWANCES)
    sandbox = Sandbox(enabled=flags.get("sandbox"), write=map(_absolute, write), read=map(_absolute, read), hosts=hosts)
    return sandbox if sandbox.ListFields() else None


def _absolute(path: str) -> str:
    # Links are kept: a launcher may go by the name that it was started under.
    return storable(os.path.abspath(os.path.expanduser(path)))
