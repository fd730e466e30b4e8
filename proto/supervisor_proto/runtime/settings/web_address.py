"""Where the web server listens, and finding out who is there."""

import hashlib
import http.client
import os
import re
from contextlib import closing
from dataclasses import dataclass
from typing import Self
from urllib.parse import urlsplit

from supervisor_proto.runtime.errors import Busy, InvalidArgument
from supervisor_proto.runtime.system.paths import StatePaths
from supervisor_proto.runtime.text import one_line

HOST_VARIABLE = "AGENT_SWITCHBOARD_HOST"
PORT_VARIABLE = "AGENT_SWITCHBOARD_PORT"
# On every response. It tells our server from a stranger, and from the server of another state file.
STATE_HEADER = "Agent-Supervisor-State"

_LOOPBACK_OF = {"0.0.0.0": "127.0.0.1", "::": "::1"}
_USUAL_PORTS = {"http": 80, "https": 443}
# Our own server, starting on a busy machine, must not be taken for a stranger.
_PROBE_TIMEOUT_S = 30


@dataclass(frozen=True)
class WebAddress:
    host: str
    port: int

    @classmethod
    def locate(cls, host: str | None = None, port: int | None = None) -> Self:
        host = host or os.environ.get(HOST_VARIABLE) or "127.0.0.1"
        if not re.fullmatch(r"[\w-]{1,63}(\.[\w-]{1,63})*|[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:.]*", host, re.ASCII):
            raise InvalidArgument(f"{one_line(host)!r} is not a host. Give a name or an IP address, with no port.")
        if port is None:
            text = os.environ.get(PORT_VARIABLE) or "17920"
            if not re.fullmatch(r"[0-9]{1,5}", text) or int(text) > 65535:
                raise InvalidArgument(f"{PORT_VARIABLE}: {one_line(text)!r} is not a port from 0 to 65535.")
            port = int(text)
        return cls(host, port)

    @property
    def url(self) -> str:
        host = _LOOPBACK_OF.get(self.host, self.host)
        return f"http://{f'[{host}]' if ':' in host else host}:{self.port}"

    @property
    def socket_name(self) -> str:
        """Of the private socket of the server on this port. A state file may have several servers."""
        return f"web-{self.port}"

    @property
    def variables(self) -> dict[str, str]:
        return {HOST_VARIABLE: self.host, PORT_VARIABLE: str(self.port)}

    def connection(self, timeout_s: float) -> closing[http.client.HTTPConnection]:
        """Direct, whatever proxy the environment names."""
        return closing(http.client.HTTPConnection(_LOOPBACK_OF.get(self.host, self.host), self.port, timeout_s))

    def is_serving(self, paths: StatePaths) -> bool:
        """False if the port is free. `Busy` if anything has it but the web server of this state file."""
        with self.connection(_PROBE_TIMEOUT_S) as connection:
            try:
                connection.connect()
            except OSError:
                return False
            try:
                connection.request("HEAD", "/")
                theirs = connection.getresponse().getheader(STATE_HEADER)
            except (OSError, http.client.HTTPException):
                theirs = None
        if theirs != state_mark(paths):
            raise self.taken("the web server of another state file" if theirs else "another program")
        return True

    def taken(self, holder: str) -> Busy:
        return Busy(f"Port {self.port} of {self.host} is held by {holder}. Choose another: --port or {PORT_VARIABLE}.")


def public_origin(url: str) -> str:
    """As a browser would send it in an Origin header."""
    refusal = InvalidArgument(
        f"{one_line(url)!r} is not a public address. Write it like https://desk.example, with no path."
    )
    try:
        parts = urlsplit(url.strip())
        port = parts.port
    except ValueError:
        raise refusal from None
    has_more = parts.path.strip("/") or parts.query or parts.fragment or parts.username is not None
    if parts.scheme not in _USUAL_PORTS or not re.fullmatch(r"[\w.:-]+", parts.hostname or "", re.ASCII) or has_more:
        raise refusal
    host = f"[{parts.hostname}]" if ":" in (parts.hostname or "") else parts.hostname
    return f"{parts.scheme}://{host}" + ("" if port in (None, _USUAL_PORTS[parts.scheme]) else f":{port}")


def state_mark(paths: StatePaths) -> str:
    return hashlib.sha256(os.fsencode(paths.database)).hexdigest()[:16]
