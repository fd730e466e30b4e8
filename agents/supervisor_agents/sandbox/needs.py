"""What one agent needs in a sandbox, beyond what any command gets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Needs:
    # Its model and its login server. Each is a URL, or a host as --sandbox-host takes it.
    hosts: Sequence[str] = ()
    # Hosts that it calls for its own sake, such as for telemetry. They are refused, and that is not reported.
    quiet_hosts: Sequence[str] = ()
    # The variables that hold its own keys, as globs. Other secrets are removed from its environment.
    keys: Sequence[str] = ()
    # Its program, which is shown with all of its installation.
    programs: Sequence[Path] = ()
    # Where it keeps its state. Each starts empty, and lasts as long as the session.
    own_folders: Sequence[Path] = ()
    # The user's settings, and anything else that it has only to read. Those that do not exist are skipped.
    read: Sequence[Path] = ()
    # The same, for folders in which a repository may have put a link. What that leads to is not shown.
    read_without_links: Sequence[Path] = ()
    # Its settings in a repository, with "/" after a folder. In the user's own checkout it may not change them.
    project_settings: Sequence[str] = ()
    # Folders of the user's that it insists on writing in. What it writes is thrown away.
    scratch_copies: Sequence[Path] = ()
    # Files that it gets with this text in place of the user's.
    files: Mapping[Path, str] = field(default_factory=dict)
    # JSON files, directly in one of `own_folders`, in which it refreshes its tokens.
    logins: Sequence[Path] = ()
