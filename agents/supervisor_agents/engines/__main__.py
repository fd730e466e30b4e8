from supervisor_agents.engines.service import Engine
from supervisor_proto.runtime.server.service_process import run_service

if __name__ == "__main__":
    run_service("engine", Engine)
