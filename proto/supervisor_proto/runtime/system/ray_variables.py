"""Ray's own variables. Whoever has its token or its key can run anything on every node, so no job is given them."""

import os
from collections.abc import Mapping

PREFIX = "RAY_"


def credential_files(variables: Mapping[str, str]) -> list[str]:
    """Where the token and the TLS key are, for a process with these variables."""
    named = [variables.get(name, "") for name in ("RAY_AUTH_TOKEN_PATH", "RAY_TLS_SERVER_KEY")]
    default = os.path.join(variables.get("HOME", ""), ".ray", "auth_token")
    return [path for path in [*named, default] if os.path.isabs(path)]
