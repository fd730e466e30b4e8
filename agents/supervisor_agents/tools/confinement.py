"""Which paths a tool may touch: inside the root, and neither a credential nor a file of our own."""

import fnmatch
import os
import re
import stat
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

from supervisor_proto.runtime import limits

_CREDENTIAL_NAMES = """
    .env* *.env .ssh .git .aws .azure .gnupg .kube .docker .netrc _netrc .git-credentials .npmrc .pypirc .pgpass .my.cnf
    .htpasswd .vault-token .password-store .terraformrc .s3cfg .boto .credentials.json credentials.tfrc.json
    id_rsa* id_dsa* id_ecdsa* id_ed25519* *.pem *.key *.p12 *.pfx *.jks *.keystore *.kdbx *.keychain *.keychain-db
    *.tfstate *.tfstate.backup
"""
_CREDENTIAL_PLACES = """
    .config/gcloud .config/gh .config/hub .config/rclone .cargo/credentials* .gem/credentials .m2/settings.xml
    .codex/auth.json opencode/auth.json .qwen/oauth_creds.json .gemini/oauth_creds.json huggingface/token
"""


def _any_of(patterns: str) -> re.Pattern[str]:
    # Case is ignored, since on macOS .ENV opens .env.
    return re.compile("|".join(map(fnmatch.translate, patterns.split())), re.IGNORECASE)


_CREDENTIAL_NAME, _CREDENTIAL_PLACE = _any_of(_CREDENTIAL_NAMES), _any_of(_CREDENTIAL_PLACES)


class ToolError(Exception):
    """Goes to the model as the tool's result."""


class Confinement:
    def __init__(self, root: str, private_paths: Iterable[bytes] = ()) -> None:
        self.root = Path(root)
        self._private = {os.fsdecode(path).lower() for path in private_paths}
        self._prefix = os.path.join(self.root, "")
        self._root_is_private = any(str(part).lower() in self._private for part in (self.root, *self.root.parents))

    def resolve(self, given: str) -> Path:
        """The real path of `given`, which need not exist. Both the name asked for and its target must be allowed."""
        if "\0" in given:
            raise ToolError("A path cannot hold a NUL character.")
        # Resolving takes time that grows with the square of the length, and every attempt's calls wait meanwhile.
        if len(given) > limits.TOOL_PATH_CHARS:
            raise ToolError(f"A path cannot be longer than {limits.TOOL_PATH_CHARS:,} characters.")
        # In strings, since pathlib would be most of the cost of a read.
        asked = os.path.join(self._prefix, given)
        real = os.path.realpath(asked)
        if not f"{real}/".startswith(self._prefix):
            raise ToolError(f"Access denied: {given} is outside the root, {self.root}.")
        for path in {real, os.path.normpath(asked)}:
            while len(path) > len(self._prefix) and path.startswith(self._prefix):
                if self.denies(path):
                    raise ToolError(f"Access denied: {given} is a credential path, or belongs to the supervisor.")
                path = os.path.dirname(path)
        if self._root_is_private:
            raise ToolError("Access denied: the root belongs to the supervisor.")
        return Path(real)

    def allows(self, given: str) -> bool:
        try:
            self.resolve(given)
        except ToolError:
            return False
        return True

    def denies(self, path: str | Path) -> bool:
        """Judges the last name only, for a walk that has already passed the folders above it."""
        folder, name = os.path.split(path)
        return bool(
            _CREDENTIAL_NAME.match(name)
            or _CREDENTIAL_PLACE.match(f"{os.path.basename(folder)}/{name}")
            or str(path).lower() in self._private
        )

    def relative(self, path: Path) -> str:
        return os.fsencode(path.relative_to(self.root)).decode(errors="backslashreplace")


def open_regular(path: Path) -> BinaryIO:
    """Never waits on a FIFO, and never follows a link that has appeared since `path` was resolved."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    mode = os.fstat(descriptor).st_mode
    if not stat.S_ISREG(mode):
        os.close(descriptor)
        raise ToolError(f"{path.name} is a folder." if stat.S_ISDIR(mode) else f"{path.name} is not a regular file.")
    return os.fdopen(descriptor, "rb")
