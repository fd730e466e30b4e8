"""All that differs between Linux and macOS. `system` is this machine's module, and both have the same names.

A lane's resident wrapper imports these, so anything heavy is imported where it is used.
"""

import sys

if sys.platform == "linux":
    from supervisor_proto.runtime.system.platforms import linux as system
else:
    from supervisor_proto.runtime.system.platforms import macos as system

__all__ = ["system"]
