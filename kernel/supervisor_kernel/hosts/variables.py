"""Which of a user's variables go with a job to another machine."""

import re

from supervisor_proto.runtime.system import ray_variables
from supervisor_proto.runtime.system.secrets import Secrets
from supervisor_proto.v1.common_pb2 import Environment

_OF_A_MACHINE = re.compile(
    r"\w*PATH|HOME|USER|LOGNAME|SHELL|SHLVL|HOSTNAME|TERM\w*|LANG|LANGUAGE|LC_\w+|(WAYLAND_)?DISPLAY|TMUX\w*|_\w*"
    r"|(XDG|SSH|GPG|DBUS|LD|DYLD|CONDA|PYENV|NVM|DOCKER|GIT_CONFIG)_\w+|GIT_SSH\w*|GIT_ASKPASS|AGENT_SUPERVISOR_NODE"
    rf"|{ray_variables.PREFIX}\w+|(?i:(https?|all|no|ftp)_proxy)"
)


def on_a_node(own: Environment, given: Environment) -> Environment:
    """The node's `own`, with the user's keys and settings laid over it. What describes their machine stays behind."""
    # A key may begin with a slash by chance.
    not_secret = Secrets(given).scrubbed_environment().variables
    combined = Environment()
    combined.CopyFrom(own)
    for name, value in given.variables.items():
        is_path = value.startswith((b"/", b"~/")) and (name in not_secret or _names_a_file(name))
        if not (is_path or _OF_A_MACHINE.fullmatch(name)):
            combined.variables[name] = value
    return combined


def _names_a_file(name: str) -> bool:
    return name.endswith(("_FILE", "_DIR", "_CREDENTIALS"))
