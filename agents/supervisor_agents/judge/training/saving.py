"""Writing what was mined and learned. All of it is private to the user."""

import json
import shlex
from collections.abc import Iterable
from pathlib import Path

from supervisor_agents.judge.evaluation import Example
from supervisor_agents.judge.passages import request_in_context
from supervisor_agents.judge.training.mining import Pair
from supervisor_proto.runtime.errors import InvalidArgument
from supervisor_proto.runtime.settings.judge_settings import PATTERNS_FILE
from supervisor_proto.runtime.system.files import replace_file
from supervisor_proto.runtime.text import one_line


def save_patterns(path: Path, text: str) -> str:
    """Replace the patterns file, keeping a backup. Returns the shell command that puts the backup back."""
    backup = path.with_name(f"{path.name}.bak")
    # With no earlier file, an empty object is what was in effect.
    _write(backup, path.read_bytes().decode() if path.exists() else "{}\n")
    _write(path, text)
    return shlex.join(["cp", str(backup), str(path)])


def save_dataset(folder: Path, rows: Iterable[tuple[Pair, Example | None]]) -> Path:
    """In the form that `judge eval` reads."""
    keep_out_of_git(folder)
    lines = (
        json.dumps(
            {
                "source": pair.session,
                "agent": pair.harness,
                "request": request_in_context(pair.stop),
                "final_message": pair.stop.final_message,
                "tools_used": list(pair.stop.tools_used),
                "next_user_message": pair.reply,
                "label": example.label if example else None,
            }
        )
        for pair, example in rows
    )
    path = folder / "pairs.jsonl"
    _write(path, "".join(f"{line}\n" for line in lines), private=True)
    return path


def refuse_links(folder: Path) -> None:
    """A repository could have made one of these a link to a file of the user's."""
    for path in (folder, *(folder / name for name in (PATTERNS_FILE, f"{PATTERNS_FILE}.bak", ".gitignore"))):
        if path.is_symlink():
            raise InvalidArgument(f"{path} is a symbolic link. Remove it, or train with --scope user.")


def keep_out_of_git(folder: Path) -> None:
    if not (ignore := folder / ".gitignore").exists():
        _write(ignore, "*\n", private=True)


def push(dataset: Path, name: str) -> None:
    import huggingface_hub

    hub = huggingface_hub.HfApi()
    try:
        hub.create_repo(name, repo_type="dataset", private=True, exist_ok=True)
        is_private = hub.dataset_info(name).private
        if is_private:
            hub.upload_file(path_or_fileobj=dataset, path_in_repo=dataset.name, repo_id=name, repo_type="dataset")
    except Exception as error:  # Its errors and those of its HTTP library have no narrower base.
        raise InvalidArgument(f"Could not push to {name}: {one_line(str(error), 300)}\nTry `hf auth login`.") from None
    if not is_private:
        raise InvalidArgument(f"The dataset {name} is public, so nothing was pushed. Make it private, or name another.")


def _write(path: Path, text: str, *, private: bool = False) -> None:
    try:
        if private:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.touch(0o600)
        replace_file(path, text)
    except OSError as error:
        raise InvalidArgument(f"Cannot write {path}: {error.strerror}. Check the folder and its permissions.") from None
