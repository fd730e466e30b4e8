"""agent-supervisor config"""

import shlex

import click

from supervisor_clients.display.output import print_fields, print_json
from supervisor_clients.display.shapes import Json
from supervisor_clients.settings import job_flags
from supervisor_clients.settings.config_file import Flags, load_config
from supervisor_clients.settings.engine_flags import SETTINGS, overlaid
from supervisor_clients.settings.options import result_options
from supervisor_clients.settings.toml_file import as_keys


@click.command("config", epilog="Example: agent-supervisor config --json")
@result_options
def command(as_json: bool) -> None:
    """Check the config file, and show the flags that it stands for.

    \b
    Its keys are the flags' names. A project, which `init` writes, takes those of `run`:
      [defaults]
      agent = "opencode"
      [profiles.local]
      base-url = "http://127.0.0.1:11434/v1"
      model = "qwen3-coder"
      [projects."~/code/app"]
      check = "npm test"
    """
    config = load_config(SETTINGS)
    path, defaults = config.file.path, _engine_keys(config.defaults)
    profiles = {name: _engine_keys(overlaid(config.defaults, flags)) for name, flags in config.profiles.items()}
    projects = {str(folder): as_keys(flags, job_flags.FLAGS) for folder, flags in job_flags.projects_in(config).items()}
    if as_json:
        tables = {"defaults": defaults, "profiles": profiles, "projects": projects, "forges": config.forges}
        return print_json({"path": str(path), "exists": path.exists(), **tables})
    return print_fields(
        [
            ("file", str(path) if path.exists() else f"{path} (not there; `agent-supervisor init` starts it)"),
            ("defaults", _as_typed(defaults)),
            *((f"--profile {name}", _as_typed(values) or "sets nothing") for name, values in profiles.items()),
            *(("project", f"{folder}\n{_as_typed(values) or 'sets nothing'}") for folder, values in projects.items()),
            *(("forge", f"{url}\n{_as_typed(values)}") for url, values in config.forges.items()),
        ]
    )


def _engine_keys(flags: Flags) -> Json:
    return {key: value for key, value in as_keys(flags, SETTINGS).items() if value}


def _as_typed(values: Json) -> str:
    pairs = [(key, one) for key, value in values.items() for one in (value if isinstance(value, list) else [value])]
    return " ".join(_as_flag(key, value) for key, value in pairs)


def _as_flag(key: str, value: object) -> str:
    if isinstance(value, bool):
        return f"--{key}" if value else f"--no-{key}"
    return f"--{key}={shlex.quote(str(value))}"
