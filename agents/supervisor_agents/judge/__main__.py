from supervisor_agents.judge.service import Judge
from supervisor_proto.runtime.server.service_process import run_service

if __name__ == "__main__":
    run_service("judge", Judge)
