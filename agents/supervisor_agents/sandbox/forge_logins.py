"""Where the programs that reach a forge keep their logins. A sandbox hides these even in a folder that it is shown."""

import os
from collections.abc import Mapping
from pathlib import Path

_IN_CONFIG = ("gh", "hub", "glab-cli", "tea", "git/credentials")
_IN_HOME = (".git-credentials", ".netrc", ".local/share/forgejo-cli", "Library/Application Support/glab-cli")
_NAMED_BY = ("GH_CONFIG_DIR", "GLAB_CONFIG_DIR")


def forge_logins(variables: Mapping[str, str], home: Path) -> list[Path]:
    config_homes = {home / ".config", Path(variables.get("XDG_CONFIG_HOME") or home / ".config")}
    paths = [folder / name for folder in config_homes for name in _IN_CONFIG]
    paths += [home / name for name in _IN_HOME]
    paths += [Path(variables.get(name, "")) for name in _NAMED_BY]
    return [path for path in paths if os.path.isabs(path)]
