from supervisor_agents.cluster.driver import Driver
from supervisor_proto.runtime.server.service_process import run_service

if __name__ == "__main__":
    run_service("driver", lambda attempts: Driver())
