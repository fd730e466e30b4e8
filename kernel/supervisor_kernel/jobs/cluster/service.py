"""The ClusterService."""

import asyncio

from supervisor_kernel.attempts.opening import given_or_own
from supervisor_kernel.db.database import Database
from supervisor_kernel.hosts.cluster import Cluster, Clusters
from supervisor_kernel.jobs import requests, store
from supervisor_kernel.jobs.nodes import fitting, sweeping
from supervisor_proto.runtime.errors import SupervisorError
from supervisor_proto.runtime.records.job_status import PAUSED, QUEUED
from supervisor_proto.runtime.server.serving import Context
from supervisor_proto.v1 import cluster_pb2 as api
from supervisor_proto.v1.cluster_pb2_grpc import ClusterServiceServicer
from supervisor_proto.v1.common_pb2 import Environment
from supervisor_proto.v1.sandbox_pb2 import Sandbox


class ClusterService(ClusterServiceServicer):
    def __init__(self, db: Database, clusters: Clusters) -> None:
        self._db, self._clusters = db, clusters

    async def GetClusterStatus(
        self, request: api.GetClusterStatusRequest, context: Context
    ) -> api.GetClusterStatusResponse:
        spec, given = request.cluster, given_or_own(request.environment)
        fitting.check_address(spec.address)
        cluster = self._clusters.at(spec.address)
        nodes = [api.NodeStatus(node=node) for node in await cluster.nodes_afresh(given, with_room=True)]
        await asyncio.gather(*(self._look_at(cluster, each, spec, given) for each in nodes if each.node.cpus))

        jobs = [job for job in store.unfinished(self._db.read) if job.spec.cluster.address == spec.address]
        on_some_node = {agent for each in nodes for agent in each.agents}
        for each in nodes:
            here = (job for job in jobs if job.placement.is_leased and job.placement.host == each.node.name)
            each.jobs.extend(job.name for job in here if requests.is_at_work(job))
            if each.agents:
                each.lacks.extend(sorted(on_some_node - set(each.agents)))
        waiting = [job.name for job in jobs if job.status in (QUEUED, PAUSED)]
        return api.GetClusterStatusResponse(nodes=nodes, waiting=waiting)

    async def _look_at(
        self, cluster: Cluster, status: api.NodeStatus, spec: api.ClusterSpec, given: Environment
    ) -> None:
        try:
            host = await cluster.host(status.node, spec)
            programs = await fitting.programs_on(host, given)
            status.agents.extend(sorted(programs.has_login))
            status.lacks.extend([] if programs.has_git else ["git"])
            status.lacks.extend([] if status.agents else ["an agent"])
            status.lacks.extend(f"a login for {agent}" for agent in status.agents if not programs.has_login[agent])
            await sweeping.sweep(self._db, host)
            await fitting.check_sandbox(host, Sandbox(enabled=True), given)
        except SupervisorError as error:
            status.lacks.append(str(error))
