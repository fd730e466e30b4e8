"""A program that prints, as JSON, the agents on PATH and whether each is logged in. It starts none of them."""

import json
import os
import sys

from supervisor_agents.drivers.context import AgentContext
from supervisor_agents.launch.launcher import find_program
from supervisor_agents.vendors import registry
from supervisor_proto.runtime.system.environment import own_environment
from supervisor_proto.v1.common_pb2 import TurnOptions

if __name__ == "__main__":
    context = AgentContext(own_environment(), sys.argv[1], "", TurnOptions())
    presets, path = registry.presets(), os.environ.get("PATH", os.defpath)
    print(json.dumps({name: presets[name].has_login(context) for name in presets if find_program(name, path)}))
