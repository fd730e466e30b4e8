"""Which kind of authority an external agent's request needs."""

from collections.abc import Sequence

from supervisor_agents.drivers.turn import Turn
from supervisor_agents.files.allowed import AllowedPaths, repository_of
from supervisor_proto.v1.common_pb2 import ToolKind


def kind_for_paths(turn: Turn, claimed: ToolKind.ValueType, paths: Sequence[str]) -> ToolKind.ValueType:
    """The kind that the agent claims, if all of its paths are allowed: a write in the root, a read in the repository.

    Otherwise the kind is unspecified, which needs the same authority as a command.
    """
    root = turn.manifest.root
    top = repository_of(root, turn.start.environment) if claimed == ToolKind.TOOL_KIND_READ else root
    allowed = AllowedPaths(root, turn.start.private_paths, top=top)
    # The agent, unlike our tools, may expand "~".
    if paths and all(path and not path.startswith("~") and allowed.allows(path) for path in paths):
        return claimed
    return ToolKind.TOOL_KIND_UNSPECIFIED
