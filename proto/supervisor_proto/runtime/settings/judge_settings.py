"""The judge's settings, as a client resolves them from its own environment."""

import os
from collections.abc import Mapping
from pathlib import Path

from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import InvalidArgument
from supervisor_proto.runtime.system.paths import config_home, user_folder
from supervisor_proto.runtime.text import storable
from supervisor_proto.runtime.words import parse_duration_ms
from supervisor_proto.v1.judge_pb2 import JudgeSettings

# Every nudge starts with this, so that none is taken for a person's request.
NUDGE_MARK = "[Supervisor]"
# Set for a CLI that the judge runs, whose stop hook must then do nothing.
JUDGING = "AGENT_SUPERVISOR_JUDGING"
PATTERNS_FILE = "patterns.json"

_PREFIX = "AGENT_SUPERVISOR_JUDGE"


def judge_settings(directory: str | os.PathLike[str], variables: Mapping[str, str] = os.environ) -> JudgeSettings:
    """For an agent that works in `directory`. Never raises: what cannot be understood is listed in `problems`."""

    def setting(suffix: str) -> str:
        return storable(variables.get(_PREFIX + suffix, "").strip())

    mode = setting("").lower()
    user, project = user_folder(variables), project_folder(directory)
    rubric_folders = [config_home(variables) / "opencode" / "supervisor", user, project]
    settings = JudgeSettings(
        # A misspelt "offline" must not spend anyone's quota.
        offline=mode not in ("", "auto"),
        base_url=setting("_BASE_URL").rstrip("/"),
        model=setting("_MODEL"),
        api_key_env=setting("_API_KEY_ENV"),
        timeout_ms=limits.JUDGE_TIMEOUT_MS,
        pattern_paths=[storable(str(folder / PATTERNS_FILE)) for folder in (user, project)],
        rubric_paths=[storable(str(folder / "rubric.md")) for folder in rubric_folders],
    )
    if mode not in ("", "auto", "offline"):
        settings.problems.append(f"{_PREFIX} must be auto or offline, not {mode!r}. No model is asked.")
    if timeout := setting("_TIMEOUT"):
        try:
            settings.timeout_ms = min(parse_duration_ms(timeout), limits.JUDGE_TIMEOUT_MS_MAX)
        except InvalidArgument as error:
            settings.problems.append(f"{_PREFIX}_TIMEOUT is ignored: {error}")
    return settings


def project_folder(directory: str | os.PathLike[str]) -> Path:
    """`.supervisor` at the top of the repository that holds `directory`, or else in `directory` itself."""
    start = Path(os.path.abspath(directory))
    return next((each for each in (start, *start.parents) if os.path.exists(each / ".git")), start) / ".supervisor"
