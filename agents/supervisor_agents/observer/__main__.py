from supervisor_agents.observer.service import Observer
from supervisor_proto.runtime.server.service_process import run_service

if __name__ == "__main__":
    run_service("observer", lambda attempts: Observer())
