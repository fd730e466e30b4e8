"""Making text fit to publish: without secrets or local paths, and unable to act on the forge.

A forge obeys what it reads. "@ada" calls a person, "fixes #7" closes an issue, and on GitLab a line such as "/merge" is
a command. Markdown's own quoting does not stop all of that, and a commit message has none. So a space of no width goes
inside each such word, which then reads the same to a person and means nothing to the forge.
"""

import os
import re

from supervisor_agents.credentials import redact
from supervisor_proto.runtime.system.secrets import Secrets
from supervisor_proto.runtime.text import visible
from supervisor_proto.v1.common_pb2 import Environment
from supervisor_proto.v1.worktrees_pb2 import Place

_BREAK = "\u200b"
_CODE_CHARS = 300
_REFERENCE = r"(?:[\w./-]*[#!]\d|https?://|[A-Z][A-Z\d_]*-\d)"
# Each ends where the break goes.
_ACTIVE = re.compile(
    r"(?<![A-Za-z0-9])@(?=\w)"
    r"|[#!](?=\d)|\bGH-(?=\d)"
    rf"|\b(?:clo|fi|res|imp|reo)(?=(?:s|x|olv|lement|pen)\w*[\s:*_`]*(?:issues?\s+)?[\[(<]*{_REFERENCE})"
    r"|^[ >]*/(?=[a-z])",
    re.IGNORECASE | re.MULTILINE,
)
# HTML, which could hide the evidence, an entity, which could spell "@", and an image or a disguised link.
_MARKUP = re.compile(r"<(?=[A-Za-z/!?])|&(?=#?\w+;)|\](?=[(\[:])")
_LOCAL_PATH = re.compile(
    r"(?:(?<=file://)|(?<![\w./~]))/(?:home|Users|root|tmp|private|var/(?:folders|tmp)|mnt|media|Volumes|run/user)"
    r"(?:/[^/\s\"'`:;,)]+)*/([^/\s\"'`:;,)]+)"
)


class PublicText:
    def __init__(self, place: Place, environment: Environment, secrets: Secrets) -> None:
        self._secrets = secrets
        home = os.fsdecode(environment.variables.get("HOME", b"")).rstrip("/")
        folders = {home: "~", os.path.dirname(place.worktree): "…", os.path.dirname(place.scratch): "…"}
        folders |= {place.worktree: ".", place.repository: "."}
        self._folders = sorted((each for each in folders.items() if len(each[0]) > 1), key=lambda each: -len(each[0]))

    def plain(self, text: str) -> str:
        """For a commit message or a title."""
        text = redact(text, self._secrets)
        for folder, stand_in in self._folders:
            inside = "" if stand_in == "." else f"{stand_in}/"
            text = re.sub(rf"(?<![\w.]){re.escape(folder)}(?![\w-])", stand_in, text.replace(f"{folder}/", inside))
        text = visible(_LOCAL_PATH.sub(r"…/\1", text.replace(_BREAK, "")))
        return _ACTIVE.sub(rf"\g<0>{_BREAK}", text)

    def markdown(self, text: str) -> str:
        return _MARKUP.sub(rf"\g<0>{_BREAK}", self.plain(text))

    def code(self, text: str) -> str:
        """On one line, as a Markdown code span."""
        line = " ".join(self.plain(text).replace("<!--", f"<{_BREAK}!--").split())[:_CODE_CHARS]
        ticks = "`" * (max(map(len, re.findall(r"`+", line)), default=0) + 1)
        return f"{ticks} {line} {ticks}" if "`" in line else f"`{line}`"
