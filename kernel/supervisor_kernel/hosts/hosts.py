"""Which host a session's attempts run on."""

from supervisor_kernel.hosts.host import Host
from supervisor_proto.runtime.errors import ServiceLost
from supervisor_proto.v1.records_pb2 import Session


class Hosts:
    def __init__(self, home: Host) -> None:
        # The kernel's own machine.
        self.home = home
        # By the id of each job that has a seat on a cluster.
        self.seated: dict[str, Host] = {}

    def of(self, session: Session) -> Host:
        """For a child, give its parent."""
        if not session.host:
            return self.home
        if session.job_id not in self.seated:
            raise ServiceLost(f"The job is no longer on the node {session.host}.")
        return self.seated[session.job_id]
