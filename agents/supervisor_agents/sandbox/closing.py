"""What is done once an attempt's processes are gone."""

from supervisor_agents.files.removing import remove_path
from supervisor_agents.sandbox import blocks, logins, private_git
from supervisor_agents.sandbox.folders import Folders
from supervisor_proto.runtime.text import storable
from supervisor_proto.v1.tool_host_pb2 import CloseSandboxResponse, Workspace


def close(workspace: Workspace) -> CloseSandboxResponse:
    folders = Folders(workspace)
    logins.take_back(folders.logins)
    closed = CloseSandboxResponse(blocks=blocks.recorded(folders.blocks))
    try:
        closed.notices.extend(map(storable, private_git.take_back(folders)))
    finally:
        remove_path(folders.temporary)
    return closed
