"""Removing what jobs have left on a node: after a loss, a crash, or a cancel while they were stopped."""

from supervisor_kernel.db.database import Database
from supervisor_kernel.hosts.node import NodeHost
from supervisor_kernel.jobs import store
from supervisor_kernel.jobs.nodes import records
from supervisor_kernel.jobs.nodes.visit import remove_visitor, visitors_on
from supervisor_proto.runtime.records.job_status import ENDED, SUCCEEDED, has_work_on_its_node
from supervisor_proto.v1.jobs_pb2 import Job


async def sweep(db: Database, host: NodeHost) -> None:
    for job_id, place in (await visitors_on(host)).items():
        async with host.mirror_locks[place.repository]:
            job = store.by_id(db.read, job_id) if store.exists(db.read, job_id) else None
            if job_id in host.leases_ms or (job and not may_remove(job, host.disk_id)):
                continue
            if job and job.placement.disk_id == host.disk_id:
                await db.write(records.record_worktree_given_up, job_id)
            await remove_visitor(host, job_id, place)


def may_remove(job: Job, disk_id: str) -> bool:
    if job.is_cleaned:
        return True
    # It has gone on without what is here, which a person may still want until it has succeeded.
    if job.placement.disk_id != disk_id:
        return job.status in SUCCEEDED
    return job.status in ENDED and not has_work_on_its_node(job)


def hosts_with_files_of(job: Job) -> set[str]:
    placement = job.placement
    return {*placement.earlier_hosts, *([placement.host] if placement.has_worktree else [])}
