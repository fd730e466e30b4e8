from supervisor_agents.cluster.transfer.service import Transfers
from supervisor_agents.forges.service import Forges
from supervisor_agents.proof.service import Proofs
from supervisor_agents.tools.service import ToolHost
from supervisor_agents.worktrees.service import Worktrees
from supervisor_proto.runtime.server.service_process import run_service

if __name__ == "__main__":
    worktrees = Worktrees()
    run_service("tool-host", ToolHost, worktrees, Proofs(worktrees), Forges(), Transfers(worktrees))
