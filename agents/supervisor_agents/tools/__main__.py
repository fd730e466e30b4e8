from supervisor_agents.tools.service import ToolHost
from supervisor_agents.worktrees.service import Worktrees
from supervisor_proto.runtime.server.service_process import run_service

if __name__ == "__main__":
    run_service("tool-host", ToolHost, Worktrees())
