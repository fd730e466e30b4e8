"""Which forge, and which project on it, a repository's remote is."""

import re
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from supervisor_agents.git.runner import Git
from supervisor_agents.launch.launcher import Launcher
from supervisor_proto.runtime.errors import ForgeRefused
from supervisor_proto.runtime.text import one_line
from supervisor_proto.v1.common_pb2 import ForgeLogin

_PUBLIC_FORGES = [
    ForgeLogin(url="https://github.com", kind="github"),
    ForgeLogin(url="https://gitlab.com", kind="gitlab"),
]
_SSH_HOSTS = {"ssh.github.com": "github.com", "altssh.gitlab.com": "gitlab.com"}
_SCP_FORM = re.compile(r"(?:[^@/]+@)?(?P<host>[^:/]+):(?!//)(?P<path>.+)")
_USUAL_PORTS = {"http": 80, "https": 443}
_SSH_CONFIG_SECONDS = 10


@dataclass(frozen=True)
class Remote:
    name: str
    login: ForgeLogin = field(repr=False)
    # Such as "owner/name".
    project: str

    @property
    def forge_url(self) -> str:
        return self.login.url.rstrip("/")

    @property
    def token(self) -> str:
        return self.login.token.decode(errors="replace")


@dataclass(frozen=True)
class Address:
    host: str
    # None over SSH, whose port says nothing about the forge's own.
    port: int | None
    path: str


def find_remote(git: Git, branch: str) -> Remote:
    """That which `branch` follows, or else origin, or else the only one."""
    name = _remote_name(git, branch)
    # With and without `insteadOf`, which may lead to a forge or away from one.
    urls = [git.text_or_empty("remote", "get-url", "--", name), git.setting(f"remote.{name}.url")]
    addresses = [address for address in map(parse_address, urls) if address]
    if not addresses:
        raise ForgeRefused(f"The remote {one_line(name)} is on no forge: its URL is neither HTTP nor SSH.")
    logins = [*git.workspace.environment.forges, *_PUBLIC_FORGES]
    for address in addresses:
        if remote := match_forge(name, address, logins) or match_forge(name, _without_alias(git, address), logins):
            return remote
    address = addresses[0]
    origin = re.match(r"https?://", urls[0], re.IGNORECASE)
    port = f":{address.port}" if address.port not in (None, *_USUAL_PORTS.values()) else ""
    raise ForgeRefused(
        f"The remote {one_line(name)} is at {one_line(address.host)}, which is no known forge. Name it in the config "
        f'file, under [forges."{origin[0] if origin else "https://"}{address.host}{port}"], with kind and token-env.'
    )


def parse_address(url: str) -> Address | None:
    if scp := _SCP_FORM.fullmatch(url):
        return Address(scp["host"].lower(), None, scp["path"].strip("/"))
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.hostname and parts.scheme in (*_USUAL_PORTS, "ssh", "git+ssh", "git"):
            port = (parts.port or _USUAL_PORTS[parts.scheme]) if parts.scheme in _USUAL_PORTS else None
            return Address(parts.hostname, port, unquote(parts.path).strip("/"))
    return None


def match_forge(name: str, address: Address, logins: Sequence[ForgeLogin]) -> Remote | None:
    host = _SSH_HOSTS.get(address.host, address.host)
    for login in logins:
        forge = parse_address(login.url)
        if not forge or forge.host not in (host, host.removeprefix("www.")) or address.port not in (None, forge.port):
            continue
        prefix = f"{forge.path}/" if forge.path else ""
        if address.port and not address.path.startswith(prefix):
            continue
        project = address.path.removeprefix(prefix).removesuffix(".git")
        if "/" in project:
            return Remote(name, login, project)
    return None


def _remote_name(git: Git, branch: str) -> str:
    names = git.lines("remote")
    for name in (git.setting(f"branch.{branch}.remote") if branch else "", "origin"):
        if name in names:
            return name
    if len(names) == 1:
        return names[0]
    if names:
        raise ForgeRefused(f"{git.folder} has several remotes, and none is origin. Choose with `git branch -u`.")
    raise ForgeRefused(f"{git.folder} has no remote, so it has no forge. Add one with `git remote add origin URL`.")


def _without_alias(git: Git, address: Address) -> Address:
    """People with two accounts give a host another name in their SSH settings."""
    if address.port is None:
        with suppress(OSError, subprocess.TimeoutExpired):
            asking = ["ssh", "-G", "--", address.host]
            settings = Launcher(git.workspace).run_blocking(asking, folder="/", timeout_s=_SSH_CONFIG_SECONDS).stdout
            if found := re.search(r"^hostname (\S+)", settings, re.MULTILINE):
                return Address(found[1].lower(), None, address.path)
    return address
