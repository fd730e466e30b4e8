"""The file that holds the URLs that messages go to.

A URL is a secret: it holds a token, or a topic that anyone who knows it can read. Messages must still go out after the
kernel has restarted, so memory will not do. It is kept beside the config file, where only the user can read it.
"""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from supervisor_proto.runtime.errors import InvalidArgument
from supervisor_proto.runtime.settings.web_address import state_mark
from supervisor_proto.runtime.system.files import replace_file
from supervisor_proto.runtime.system.paths import StatePaths, notify_folder


class Saved(NamedTuple):
    urls: list[str]
    # How the shell that gave them reaches the network, which the kernel does not know. A proxy's may hold a password.
    variables: dict[str, str]


def file_for(paths: StatePaths) -> Path:
    return notify_folder() / f"{state_mark(paths)}.json"


def save(path: Path, urls: Sequence[str]) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.touch(mode=0o600)
    path.chmod(0o600)
    variables = {name: value for name, value in os.environ.items() if name.lower().endswith("_proxy")}
    # Apprise's HTTP library knows only the first name.
    if certificates := os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("SSL_CERT_FILE"):
        variables["REQUESTS_CA_BUNDLE"] = os.path.abspath(certificates)
    replace_file(path, json.dumps(Saved(list(urls), variables)._asdict()))


def load(path: Path) -> Saved:
    try:
        return Saved(**json.loads(path.read_text(encoding="utf-8-sig")))
    except (OSError, ValueError, TypeError):
        raise InvalidArgument(f"{path} is gone or damaged. Run `agent-supervisor inbox notify --url` again.") from None
