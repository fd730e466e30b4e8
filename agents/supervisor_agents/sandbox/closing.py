"""What is done once an attempt's processes are gone."""

from contextlib import suppress

from supervisor_agents.files.removing import remove_path
from supervisor_agents.sandbox import blocks, logins, private_git
from supervisor_agents.sandbox.folders import Folders
from supervisor_proto.runtime.system.files import replace_file
from supervisor_proto.runtime.text import storable
from supervisor_proto.v1.tool_host_pb2 import CloseSandboxResponse, Workspace


def note_failure(workspace: Workspace, why: str) -> None:
    """Its sandbox would not start."""
    with suppress(OSError):
        replace_file(Folders(workspace).failure, storable(why))


def close(workspace: Workspace) -> CloseSandboxResponse:
    folders = Folders(workspace)
    logins.take_back(folders.logins)
    closed = CloseSandboxResponse(blocks=blocks.recorded(folders.blocks))
    for link in folders.placeholders.glob("*"):
        with suppress(OSError):
            link.readlink().rmdir()
    if folders.failure.exists():
        closed.failure = folders.failure.read_text()
    try:
        closed.notices.extend(map(storable, private_git.take_back(folders)))
    finally:
        remove_path(folders.temporary)
    return closed
