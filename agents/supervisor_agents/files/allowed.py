"""Which paths a tool may touch: inside the root, and neither a credential nor a file of our own.

Comparing the path as given with the root is not enough. A link inside the root can lead out of it, or give `.env` a
harmless name. So a path is resolved first, and every name on the way is checked, both as it was given and as it
resolved. `open_regular` then refuses a link that was put anywhere in the path after that check.

This limits our own file tools, and decides which of an agent's requests count as reads or edits. It does not limit a
shell command, which can reach whatever the user can.
"""

import fnmatch
import os
import re
import stat
from collections.abc import Iterable
from io import BufferedReader
from pathlib import Path

from supervisor_agents.files.opening import open_in_place
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.system.environment import variables_of
from supervisor_proto.v1.common_pb2 import Environment

_CREDENTIAL_NAMES = """
    .env* *.env .ssh .git .aws .azure .gnupg .kube .docker .netrc _netrc .git-credentials .npmrc .pypirc .pgpass .my.cnf
    .htpasswd .vault-token .password-store .terraformrc .s3cfg .boto .credentials.json credentials.tfrc.json
    id_rsa* id_dsa* id_ecdsa* id_ed25519* *.pem *.key *.p12 *.pfx *.jks *.keystore *.kdbx *.keychain *.keychain-db
    *.tfstate *.tfstate.backup
"""
# These are a folder and a name in it, where the name alone is too common.
_CREDENTIAL_PLACES = """
    .config/gcloud .config/gh .config/glab-cli .config/hub .config/tea .config/rclone
    .cargo/credentials* .gem/credentials .m2/settings.xml
    .codex/auth.json opencode/auth.json .qwen/oauth_creds.json .gemini/oauth_creds.json huggingface/token
"""


def _pattern_for(patterns: str) -> re.Pattern[str]:
    # Case is ignored, since on macOS .ENV opens .env.
    return re.compile("|".join(map(fnmatch.translate, patterns.split())), re.IGNORECASE)


_CREDENTIAL_NAME, _CREDENTIAL_PLACE = _pattern_for(_CREDENTIAL_NAMES), _pattern_for(_CREDENTIAL_PLACES)
# These list the variables that a .env needs, without their values: .env.example, .env.local.sample, example.env.
_TEMPLATE_WORD = "(example|sample|template|tmpl|tpl|dist|schema)"
_TEMPLATE_NAME = re.compile(rf"\.env.*[._-]{_TEMPLATE_WORD}|(.*[._-])?{_TEMPLATE_WORD}\.env", re.IGNORECASE)


class ToolError(Exception):
    """A call that is refused or cannot be done. The model gets the message as the tool's result."""


class AllowedPaths:
    """Paths are relative to `root`, and must stay inside `top`, which is the root or a folder above it."""

    def __init__(self, root: str, private_paths: Iterable[bytes] = (), *, top: str = "") -> None:
        self.root, self.top = Path(root), Path(top or root)
        self._private = {os.fsdecode(path).lower() for path in private_paths}
        self._root_prefix, self._top_prefix = os.path.join(self.root, ""), os.path.join(self.top, "")
        self._root_is_private = any(str(part).lower() in self._private for part in (self.root, *self.root.parents))

    def resolve(self, given: str, *, name_only: bool = False) -> Path:
        """The real path of `given`, which need not exist. Both the name asked for and its target must be allowed.

        With `name_only` the file will not be opened, so it may be a credential.
        """
        if "\0" in given:
            raise ToolError("A path cannot hold a NUL character.")
        # Resolving takes time that grows with the square of the length, and every attempt's calls wait meanwhile.
        if len(given) > limits.TOOL_PATH_CHARS:
            raise ToolError(f"A path cannot be longer than {limits.TOOL_PATH_CHARS:,} characters.")
        # In strings, since pathlib would be most of the cost of a read.
        asked = os.path.join(self._root_prefix, given)
        real = os.path.realpath(asked)
        if not self.holds(real):
            place = "the root" if self.top == self.root else "the repository"
            raise ToolError(f"Access denied: {given} is outside {place}, {self.top}.")
        is_denied = self._is_private if name_only else self.denies
        for path in {real, os.path.normpath(asked)}:
            # The user chose the root, whatever it and the folders above it are named.
            prefix = self._root_prefix if f"{path}/".startswith(self._root_prefix) else self._top_prefix
            while len(path) > len(prefix) and path.startswith(prefix):
                if is_denied(path):
                    raise _denial(given)
                path = os.path.dirname(path)
        if self._root_is_private:
            raise ToolError("Access denied: the root belongs to the supervisor.")
        return Path(real)

    def resolve_itself(self, given: str) -> Path:
        """As `resolve`, except that a link at the end of the path is not followed."""
        folder, name = os.path.split(given)
        if name in ("", ".", "..") or "\0" in name:
            raise ToolError(f"{given} does not end in a file's name.")
        path = self.resolve(folder) / name
        if self.denies(path):
            raise _denial(given)
        return path

    def allows(self, given: str) -> bool:
        try:
            self.resolve(given)
        except ToolError:
            return False
        return True

    def holds(self, real_path: str) -> bool:
        """Whether a resolved path is inside `top`."""
        return f"{real_path}/".startswith(self._top_prefix)

    def denies(self, path: str | Path) -> bool:
        """Looks at the last name only. It is for a walk that has already checked the folders above."""
        return is_credential(path) or self._is_private(path)

    def relative(self, path: Path) -> str:
        return os.fsencode(os.path.relpath(path, self.root)).decode(errors="backslashreplace")

    def _is_private(self, path: str | Path) -> bool:
        return str(path).lower() in self._private


def is_credential(path: str | Path) -> bool:
    """Looks at the file's own name and its folder's, and at none of those above."""
    folder, name = os.path.split(path)
    if _CREDENTIAL_PLACE.match(f"{os.path.basename(folder)}/{name}"):
        return True
    return bool(_CREDENTIAL_NAME.match(name)) and not _TEMPLATE_NAME.fullmatch(name)


def repository_of(root: str, environment: Environment) -> str:
    """The top of the Git worktree that holds the root, or the root itself if there is none.

    A repository that holds the home folder does not count: it keeps a few dotfiles, and all else in it is private.
    """
    homes = {variables_of(environment).get("HOME"), os.path.expanduser("~")}
    real_homes = [Path(os.path.realpath(home)) for home in homes if home]
    for folder in (Path(root), *Path(root).parents):
        if any(home.is_relative_to(folder) for home in real_homes):
            break
        if os.path.lexists(folder / ".git"):
            return str(folder)
    return root


def _denial(given: str) -> ToolError:
    return ToolError(f"Access denied: {given} is a credential path, or belongs to the supervisor.")


def open_regular(path: Path) -> BufferedReader:
    """Never waits on a FIFO, and never follows a link that has appeared since `path` was resolved."""
    descriptor = open_in_place(path, os.O_RDONLY | os.O_NONBLOCK)
    mode = os.fstat(descriptor).st_mode
    if not stat.S_ISREG(mode):
        os.close(descriptor)
        raise ToolError(f"{path.name} is a folder." if stat.S_ISDIR(mode) else f"{path.name} is not a regular file.")
    return os.fdopen(descriptor, "rb")
