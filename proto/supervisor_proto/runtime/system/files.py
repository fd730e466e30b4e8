"""Writing a file that others may be reading."""

import os
import shutil
import uuid
from contextlib import suppress
from pathlib import Path


def replace_file(path: Path, text: str) -> None:
    """Readers see the old text or the new, never a part. A link is followed, and the file's mode is kept."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        path.write_text(text, encoding="utf-8")  # Such as /dev/null, which must not be replaced.
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        draft.write_text(text, encoding="utf-8", newline="")
        with suppress(FileNotFoundError):
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise OSError(error.errno, error.strerror, str(path)) from None
