"""agent-supervisor config"""

import shlex

import click

from supervisor_clients.display.output import print_fields, print_json
from supervisor_clients.display.shapes import Json
from supervisor_clients.settings.config_file import Flags, load_config
from supervisor_clients.settings.engine_flags import SETTINGS, overlaid
from supervisor_clients.settings.options import POSITIVE_DURATION, result_options
from supervisor_clients.settings.toml_file import key_of
from supervisor_proto.runtime.words import format_duration


@click.command("config", epilog="Example: agent-supervisor config --json")
@result_options
def command(as_json: bool) -> None:
    """Check the config file, and show the flags that it stands for.

    \b
    Its keys are the engine flags' names:
      [defaults]
      agent = "opencode"
      [profiles.local]
      base-url = "http://127.0.0.1:11434/v1"
      model = "qwen3-coder"
    """
    config = load_config(SETTINGS)
    path, defaults = config.file.path, _by_key(config.defaults)
    profiles = {name: _by_key(overlaid(config.defaults, flags)) for name, flags in config.profiles.items()}
    if as_json:
        return print_json({"path": str(path), "exists": path.exists(), "defaults": defaults, "profiles": profiles})
    return print_fields(
        [
            ("file", str(path) if path.exists() else f"{path} (not there; `config --help` shows what to write)"),
            ("defaults", _as_typed(defaults)),
            *((f"--profile {name}", _as_typed(values) or "sets nothing") for name, values in profiles.items()),
        ]
    )


def _by_key(flags: Flags) -> Json:
    return {
        key_of(flag): format_duration(value) if flag.type is POSITIVE_DURATION else value
        for flag in SETTINGS
        if (value := flags.get(str(flag.name)))
    }


def _as_typed(values: Json) -> str:
    pairs = [(key, one) for key, value in values.items() for one in (value if isinstance(value, tuple) else [value])]
    return " ".join(f"--{key}" if value is True else f"--{key}={shlex.quote(str(value))}" for key, value in pairs)
