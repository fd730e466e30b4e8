"""`.supervisor/` in a project: which session is current there, and which are switched off."""

from contextlib import suppress
from pathlib import Path

from supervisor_proto.runtime.errors import InvalidArgument
from supervisor_proto.runtime.settings.judge_settings import project_folder
from supervisor_proto.runtime.system.files import replace_file


def note_session(directory: str, session: str) -> None:
    """A project that cannot be written to is judged all the same."""
    folder = project_folder(directory)
    with suppress(OSError):
        folder.mkdir(exist_ok=True)
        for name, text in [(".gitignore", "*\n"), ("current_session", f"{session}\n")]:
            path = folder / name
            # A repository could have made either a link to a file of the user's.
            if not (folder.is_symlink() or path.is_symlink()) and (name == "current_session" or not path.exists()):
                path.write_text(text, encoding="utf-8")


def is_disabled(directory: str, session: str) -> bool:
    return session.lower() in map(str.lower, _lines(project_folder(directory) / "disabled"))


def enable(directory: str, session: str) -> None:
    path = project_folder(directory) / "disabled"
    if is_disabled(directory, session):
        replace_file(path, "".join(f"{each}\n" for each in _lines(path) if each.lower() != session.lower()))


def _lines(path: Path) -> list[str]:
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return []
    if "\0" in text:
        raise InvalidArgument(f"{path} is not UTF-8 text. Save it as UTF-8.")
    return text.split()
