"""A unit that keeps the web server, and with it the kernel, running outside any login session."""

import os
import plistlib
from pathlib import Path

from supervisor_clients.plugins.installing import Changes, our_command
from supervisor_clients.settings.server_variables import server_variables
from supervisor_proto.runtime.errors import InvalidArgument
from supervisor_proto.runtime.system.paths import StatePaths, user_folder
from supervisor_proto.runtime.system.platforms import system

NAME = "agent-supervisor"

_UNIT = """\
[Unit]
Description=Agent Supervisor

[Service]
ExecStart={command}
Environment={variables}
Restart=on-failure
# The kernel and its jobs must outlive a restart of the web server.
KillMode=process

[Install]
WantedBy=default.target
"""


def install(project: Path | None, state: str | None) -> Changes:
    if project:
        raise InvalidArgument("The service is the user's, not a project's. Leave out --scope.")
    command = [*our_command(str(StatePaths.locate(state).database)), "serve"]
    variables = server_variables() | {"PATH": os.environ.get("PATH", os.defpath), "AGENT_SWITCHBOARD_IDLE_DISABLE": "1"}
    changes = Changes()
    if system.SERVICE_MANAGER == "launchd":
        changes.put(_path(), launchd_plist(command, variables))
        changes.notes.append(f"Start it with: launchctl bootstrap gui/{os.getuid()} {_path()}")
    else:
        changes.put(_path(), systemd_unit(command, variables))
        changes.notes.append(f"Start it with: systemctl --user enable --now {NAME} && loginctl enable-linger")
    return changes


def uninstall(project: Path | None) -> Changes:
    changes = Changes()
    changes.put(_path(), None)
    stop = (
        f"launchctl bootout gui/{os.getuid()}/{NAME}"
        if system.SERVICE_MANAGER == "launchd"
        else f"systemctl --user stop {NAME}"
    )
    changes.notes += [f"If it is running, stop it with: {stop}"] if changes.files else []
    return changes


def is_installed() -> bool:
    return _path().exists()


def systemd_unit(command: list[str], variables: dict[str, str]) -> str:
    def quoted(word: str) -> str:
        return '"' + word.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n").replace("%", "%%") + '"'

    return _UNIT.format(
        command=" ".join(quoted(word).replace("$", "$$") for word in command),
        variables=" ".join(quoted(f"{name}={value}") for name, value in variables.items()),
    )


def launchd_plist(command: list[str], variables: dict[str, str]) -> str:
    job = {"Label": NAME, "ProgramArguments": command, "EnvironmentVariables": variables, "RunAtLoad": True}
    # A second server exits 0, and should stay down.
    return plistlib.dumps(job | {"KeepAlive": {"SuccessfulExit": False}, "AbandonProcessGroup": True}).decode()


def _path() -> Path:
    if system.SERVICE_MANAGER == "launchd":
        return Path.home() / "Library" / "LaunchAgents" / f"{NAME}.plist"
    return user_folder().with_name("systemd") / "user" / f"{NAME}.service"
