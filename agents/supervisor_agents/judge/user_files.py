"""Reading a file that a person wrote for the judge."""

from pathlib import Path

from supervisor_proto.runtime import limits


class BrokenFile(Exception):
    """Says what is wrong, but not in which file."""


def read_text(path: Path) -> str | None:
    """None if there is no such file."""
    try:
        if not path.exists():
            return None
        if not path.is_file():
            raise BrokenFile("it is not a regular file.")
        if path.stat().st_size > limits.JUDGE_FILE_BYTES:
            raise BrokenFile(f"it is larger than {limits.JUDGE_FILE_BYTES // limits.KIB} KiB.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise BrokenFile(f"{error.strerror}.") from None
    except UnicodeDecodeError:
        raise BrokenFile("it is not UTF-8 text.") from None
