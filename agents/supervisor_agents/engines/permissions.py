"""Which kind of authority an external agent's request needs."""

from collections.abc import Sequence

from supervisor_agents.engines.turn import Turn
from supervisor_agents.tools.confinement import Confinement
from supervisor_proto.v1.common_pb2 import ToolKind


def kind_for_paths(turn: Turn, claimed: ToolKind.ValueType, paths: Sequence[str]) -> ToolKind.ValueType:
    """A read or write counts as one only where our own tools could do the same. Elsewhere it is like a command."""
    confinement = Confinement(turn.manifest.root, turn.start.private_paths)
    # The agent, unlike our tools, may expand "~".
    if paths and all(path and not path.startswith("~") and confinement.allows(path) for path in paths):
        return claimed
    return ToolKind.TOOL_KIND_UNSPECIFIED
