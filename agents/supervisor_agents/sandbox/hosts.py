"""Which hosts a sandbox may reach."""

import ipaddress
import re
from collections.abc import Iterable
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import NamedTuple
from urllib.parse import urlsplit

from supervisor_agents.network.addresses import own_ips
from supervisor_proto.runtime.errors import InvalidArgument
from supervisor_proto.runtime.text import one_line

WEB_PORTS = (80, 443)
_HOST = re.compile(r"[a-z0-9_*.:-]{1,253}")


class Rule(NamedTuple):
    # "*" stands for any text.
    host: str
    # Zero for any.
    port: int

    @classmethod
    def parse(cls, given: str) -> "Rule":
        """From HOST, HOST:PORT or a URL. Raises InvalidArgument."""
        try:
            parts = urlsplit(given.strip() if "://" in given else f"//{given.strip()}")
            host = (parts.hostname or "").removesuffix(".")
            port = {"http": 80, "https": 443}.get(parts.scheme, 0) if parts.port is None else parts.port
        except ValueError:
            host, port = "", 0
        if not _HOST.fullmatch(host) or given.endswith(":0"):
            raise InvalidArgument(
                f"--sandbox-host {one_line(given)!r} is no host. Write it like example.com, *.example.com or "
                "localhost:5432.",
                field="sandbox",
            )
        if is_loopback(host) and not port:
            raise InvalidArgument(
                f"--sandbox-host {host} needs a port, as in localhost:5432. The sandbox has a localhost of its own.",
                field="sandbox",
            )
        return cls(host, port)

    def fits(self, host: str, port: int) -> bool:
        if is_loopback(host):
            return is_loopback(self.host) and port == self.port
        return fnmatchcase(host, self.host) and self.port in (0, port)


class Hosts:
    def __init__(
        self, asked_for: Iterable[str], found: Iterable[str], quiet: Iterable[str], guarded_ips: Iterable[str] = ()
    ) -> None:
        """`found` came from someone's settings, so one that is no host is skipped. With no port it is the web's."""
        self.rules = [Rule.parse(each) for each in asked_for]
        for each in found:
            with suppress(InvalidArgument):
                rule = Rule.parse(each)
                self.rules += [rule] if rule.port else [Rule(rule.host, port) for port in WEB_PORTS]
        self._quiet = list(quiet)
        self._guarded_ips = set(guarded_ips)
        # Ray listens on every address that its machine has.
        if self._guarded_ips:
            self._guarded_ips.update(own_ips())

    def allows(self, host: str, port: int) -> bool:
        if host in self._guarded_ips:
            return self.names_exactly(host, port)
        return any(rule.fits(host, port) for rule in self.rules)

    def names_exactly(self, host: str, port: int) -> bool:
        """On a cluster the port must be named too, since the host may be a node, and Ray's ports are many."""
        exact = [rule for rule in self.rules if "*" not in rule.host and (rule.port or not self._guarded_ips)]
        return any(rule.fits(host, port) for rule in exact)

    def is_guarded(self, address: str) -> bool:
        return address.removeprefix("::ffff:") in self._guarded_ips

    def is_quiet(self, host: str) -> bool:
        return any(fnmatchcase(host, pattern) for pattern in self._quiet)

    def on_loopback(self) -> dict[int, str]:
        """The ports of this machine that it may reach, each with the name that it was given by."""
        return {rule.port: rule.host for rule in self.rules if is_loopback(rule.host)}


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified


def is_off_limits(address: str) -> bool:
    """This machine itself, and where a cloud keeps a machine's credentials. A wildcard reaches neither."""
    parsed = ipaddress.ip_address(address)
    parsed = getattr(parsed, "ipv4_mapped", None) or parsed
    return parsed.is_loopback or parsed.is_unspecified or parsed.is_link_local
