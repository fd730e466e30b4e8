"""The two ways to send a request to a forge: through the user's own program, which has their login, or over HTTP."""

import json
import re
import ssl
import subprocess
from collections.abc import Callable, Mapping
from typing import NamedTuple

from supervisor_agents.launch.launcher import Launcher, find_program
from supervisor_agents.network.addresses import proxy_for
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import ForgeRefused, ForgeUnavailable
from supervisor_proto.runtime.text import one_line

_STATUS_LINE = re.compile(r"HTTP/[\d.]+ (\d{3})")
_NO_LOGIN = re.compile(r"auth login|not authenticated|unauthenticated|no token", re.IGNORECASE)
_BAD_CERTIFICATE = re.compile(r"x509:|CERTIFICATE_VERIFY_FAILED")
_ALLOW_COLOUR = "--allow-escape-sequences"
# Each of these would change what the program prints.
_PLAIN_OUTPUT = {"NO_COLOR": "1", "CLICOLOR_FORCE": "", "GH_FORCE_TTY": "", "GH_DEBUG": "", "DEBUG": ""}


class Reply(NamedTuple):
    status: int
    # By their names in lower case.
    headers: Mapping[str, str]
    text: str


# Given a method, a path below the API's root, and any JSON to send.
Transport = Callable[[str, str, object], Reply]


def through_program(launcher: Launcher, program: str, host: str, variables: Mapping[str, str]) -> Transport:
    """`gh api` and `glab api` take the same flags."""

    def run(arguments: list[str], stdin: str) -> subprocess.CompletedProcess[str]:
        found = find_program(program, launcher.variables.get("PATH", ""))
        if not found:
            raise ForgeRefused(f"{host} is reached through `{program}`, which is not on PATH. Install it, and log in.")
        try:
            return launcher.run_blocking(
                [found, "api", "--include", *arguments],
                # Not the repository, whose own settings for the program an agent may have written.
                folder="/",
                timeout_s=limits.FORGE_SECONDS,
                variables={**_PLAIN_OUTPUT, **variables},
                stdin=stdin,
            )
        except subprocess.TimeoutExpired:
            raise ForgeUnavailable(f"{host} gave no answer within {limits.FORGE_SECONDS} s.") from None
        except OSError as error:
            raise ForgeRefused(f"Could not run {found}: {error.strerror}.") from None

    def send(method: str, path: str, body: object) -> Reply:
        with_body = [] if body is None else ["--header", "Content-Type: application/json", "--input", "-"]
        done = run(["--method", method, path, *with_body], "" if body is None else json.dumps(body))
        # A newer gh will not print a coloured log without this flag, and an older one does not know it.
        if method == "GET" and _ALLOW_COLOUR in done.stderr:
            done = run([path, _ALLOW_COLOUR], "")
        if _STATUS_LINE.match(done.stdout):
            return _parse_reply(done.stdout)
        if _NO_LOGIN.search(done.stderr):
            raise ForgeRefused(f"`{program}` is not logged in to {host}. Run `{program} auth login`.")
        raise _unreached(host, done.stderr)

    return send


def over_http(root: str, authorization: str, variables: dict[str, str]) -> Transport:
    import httpx2  # Only now, since the tool host starts for every turn.

    certificates = variables.get("SSL_CERT_FILE")
    try:
        verify = ssl.create_default_context(cafile=certificates) if root.lower().startswith("https:") else False
    except OSError as error:
        raise ForgeRefused(f"SSL_CERT_FILE names {certificates}, which cannot be read: {error.strerror}.") from None

    def send(method: str, path: str, body: object) -> Reply:
        try:
            response = httpx2.request(
                method,
                f"{root}/{path}",
                json=body,
                headers={"Authorization": authorization},
                proxy=proxy_for(root, variables),
                verify=verify,
                trust_env=False,
                timeout=limits.FORGE_SECONDS,
            )
        except httpx2.HTTPError as error:
            raise _unreached(httpx2.URL(root).netloc.decode(), str(error) or type(error).__name__) from None
        return Reply(response.status_code, dict(response.headers), response.text)

    return send


def _parse_reply(printed: str) -> Reply:
    head, *body = re.split(r"\r?\n\r?\n", printed, maxsplit=1)
    status_line, *lines = head.splitlines()
    headers = {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
    return Reply(int(status_line.split()[1]), headers, "".join(body))


def _unreached(host: str, said: str) -> ForgeRefused | ForgeUnavailable:
    if _BAD_CERTIFICATE.search(said):
        return ForgeRefused(f"The certificate of {host} is not trusted. Name its authority's file in SSL_CERT_FILE.")
    return ForgeUnavailable(f"{host} could not be reached: {one_line(said, 200).rstrip('.')}.")
