"""A job's worktree on a node, which keeps the one at home up to date.

Guarantees 12 and 14 across the network: `commit` returns only when its commit is at home. The kernel records a step's
result after that, so no check is believed, and no grade given, for work that the user does not have.
"""

import asyncio
from collections.abc import AsyncIterator
from functools import partial

import grpc

from supervisor_kernel.db.database import Database
from supervisor_kernel.hosts.host import Host
from supervisor_kernel.hosts.node import NodeHost
from supervisor_kernel.jobs import store
from supervisor_kernel.jobs.commands import JobWorktree
from supervisor_kernel.jobs.nodes import records, view
from supervisor_kernel.jobs.nodes.records import Arrival
from supervisor_proto.runtime.errors import WrongStatus
from supervisor_proto.runtime.system.crash_points import crash_point
from supervisor_proto.v1 import nodes_pb2 as api
from supervisor_proto.v1 import worktrees_pb2 as git
from supervisor_proto.v1.common_pb2 import Environment
from supervisor_proto.v1.jobs_pb2 import Job
from supervisor_proto.v1.nodes_pb2_grpc import TransferServiceStub


class Visit(JobWorktree):
    """Its own methods take the job as it is on record, and those that it inherits as the node sees it."""

    def __init__(self, db: Database, home: Host, node: NodeHost, job: Job, given: Environment) -> None:
        super().__init__(db, node, view.on_node(job, node), view.environment_on(node, job, given))
        self.node, self.home = node, JobWorktree(db, home, job, given)
        self.at_home = self.home.environment
        # As in Changes: those that are kept at home.
        self._remarks: list[str] = []

    def seen(self, job: Job) -> Job:
        return view.on_node(job, self.node)

    async def arrive(self, job: Job) -> Arrival:
        """Make the job's worktree on the node from the one at home, unless the one that it left there is as new."""
        at_home = await self.home.commit(job, "changes made by hand")
        if not at_home.changes.commit:
            raise WrongStatus(f"A merge or a rebase is half done in {job.place.worktree}. Finish it, or abort it.")
        self._remarks = list(at_home.changes.remarks)
        if at_home.changes.commit == job.placement.incoming_commit:
            await self._db.write_when_possible(records.record_homecoming, job.job_id, at_home)
            job = store.by_id(self._db.read, job.job_id)
        placement, seen = job.placement, self.seen(job)
        async with self.node.mirror_locks[seen.place.repository]:
            was_here = placement.has_worktree and placement.disk_id == self.node.disk_id
            is_there = was_here and job.job_id in await visitors_on(self.node)
            is_as_new = is_there and placement.commit == at_home.changes.commit
            if is_there and not is_as_new:
                await self._give_up_worktree(job)
                at_home = await self.home.commit(job, "changes made by hand")
            await self._send_out(job)
            if not is_as_new:
                preparing = git.PreparePlaceRequest(workspace=self.workspace, place=seen.place, copy=job.spec.copy)
                preparing.after.append(at_home.changes.commit)
                await self.call(lambda stub: stub.PreparePlace(preparing))
        node_has_newer = is_as_new and (placement.has_unsent_strays or placement.has_unsent_work)
        if at_home.changes.strays and not node_has_newer:
            await self._send_out(job, api.CARGO_STRAYS)
        return Arrival(self.node.node.name, self.node.disk_id, seen.place.root, None if is_as_new else at_home)

    async def commit(self, job: Job, subject: str, *, after_own_command: bool = False) -> git.CommitWorkResponse:
        work = await super().commit(job, subject, after_own_command=after_own_command)
        # A dry run's job is on no record, and its work is not wanted.
        if not store.exists(self._db.read, job.job_id):
            return work
        recorded, changes = store.by_id(self._db.read, job.job_id), work.changes
        has_new_remarks = not set(changes.remarks) <= set(recorded.changes.remarks)
        if changes.commit != recorded.placement.commit or has_new_remarks or recorded.placement.has_unsent_submodule:
            await self._db.write_when_possible(records.record_incoming, job.job_id, changes.commit)
            crash_point("before_commit_comes_home")
            brought = await self._bring_home(recorded, changes)
            self._remarks = list(brought.remarks)
            crash_point("after_commit_comes_home")
            if brought.is_partial:
                self._remarks.append(f"It added a submodule whose commits are only on the node {self.node.node.name}.")
            else:
                await self._db.write_when_possible(records.record_submodules_home, job.job_id)
        await self._db.write_when_possible(records.record_homecoming, job.job_id, work)
        changes.remarks[:] = dict.fromkeys([*self._remarks, *changes.remarks, *recorded.placement.left_behind])
        if not changes.commit:
            work.base = recorded.place.base
        return work

    async def bring_strays_home(self, job: Job) -> bool:
        """Whether all of them came."""
        brought = await self._bring_home(job, job.changes, api.CARGO_STRAYS)
        self._remarks = list(brought.remarks)
        await self._db.write_when_possible(records.record_strays_brought, job.job_id, brought)
        return not brought.is_partial

    async def remove(self, job: Job) -> None:
        await remove_visitor(self.node, job.job_id, self.seen(job).place)

    async def _give_up_worktree(self, job: Job) -> None:
        """A person has changed the one at home. What only the node's has comes home first, or else this refuses."""
        placement, changes = job.placement, job.changes
        refusal = WrongStatus(
            f"Some of its work cannot leave the node {self.node.node.name}, and its branch has moved here. Put the "
            f"branch back at {placement.commit[:8]}, or discard the job."
        )
        has_strays = placement.has_unsent_strays
        if placement.has_unsent_work or placement.has_unsent_submodule:
            changes = (await super().commit(self.seen(job), "work that had not come home")).changes
            if not changes.commit:
                raise refusal
            brought = await self._bring_home(job, changes, set_aside=True)
            if brought.is_partial:
                raise refusal
            self._remarks, has_strays = list(brought.remarks), bool(changes.strays)
            await self._db.write_when_possible(records.record_submodules_home, job.job_id)
        if has_strays and not await self.bring_strays_home(job):
            raise refusal
        await self._db.write_when_possible(records.record_worktree_given_up, job.job_id)

    async def _send_out(self, job: Job, cargo: api.Cargo.ValueType = api.CARGO_UNSPECIFIED) -> None:
        packing = api.PackRequest(side=api.Side(workspace=self.home.workspace, place=job.place), cargo=cargo)
        packing.other_commits.extend(_of_its_pull_request(job))
        await self._transfer(self.home.host, packing, self.node, api.UnpackRequest(side=self._side_on_node(job)))

    async def _bring_home(
        self,
        job: Job,
        changes: git.Changes,
        cargo: api.Cargo.ValueType = api.CARGO_UNSPECIFIED,
        *,
        set_aside: bool = False,
    ) -> api.UnpackResponse:
        packing = api.PackRequest(side=self._side_on_node(job), cargo=cargo)
        packing.side.place.last_commit = changes.commit or job.placement.commit
        packing.unfinished_tree = "" if changes.commit else changes.tree
        unpacking = api.UnpackRequest(side=api.Side(workspace=self.home.workspace, place=job.place))
        unpacking.side.place.last_commit, unpacking.set_aside = job.placement.commit, set_aside
        return self.secrets.redact_message(await self._transfer(self.node, packing, self.home.host, unpacking))

    def _side_on_node(self, job: Job) -> api.Side:
        return api.Side(workspace=self.workspace, place=self.seen(job).place, is_node=True)

    async def _transfer(
        self, sender: Host, packing: api.PackRequest, receiver: Host, unpacking: api.UnpackRequest
    ) -> api.UnpackResponse:
        if packing.cargo != api.CARGO_STRAYS:
            asking = api.ListHeldRequest(side=unpacking.side)
            packing.held.CopyFrom(await receiver.transfers(lambda stub: stub.ListHeld(asking)))
        # Each end is its own host's call, so that a failure is put down to the right one.
        pieces: asyncio.Queue[api.UnpackRequest] = asyncio.Queue(maxsize=2)
        pieces.put_nowait(unpacking)
        packed = asyncio.create_task(sender.tool_host.call(partial(_pack, packing, pieces), tries=1))
        unpacked = asyncio.create_task(receiver.tool_host.call(partial(_unpack, pieces), tries=1))
        try:
            await asyncio.gather(packed, unpacked)
        finally:
            packed.cancel()
            unpacked.cancel()
        return unpacked.result()


def _of_its_pull_request(job: Job) -> list[str]:
    """The commits that taking in other people's work refers to."""
    commits = [job.wishes.take_commit, job.wishes.take_fork, job.publication.taken_commit]
    commits.append(job.placement.unsent_merge.taken_commit)
    for push in job.publication.pushes[-1:]:
        commits += [push.commit, push.work_commit]
    return list(filter(None, commits))


async def _pack(request: api.PackRequest, pieces: asyncio.Queue[api.UnpackRequest], channel: grpc.aio.Channel) -> None:
    call = TransferServiceStub(channel).Pack(request)
    try:
        async for response in call:
            await pieces.put(api.UnpackRequest(piece=response.piece))
    finally:
        call.cancel()
    await pieces.put(api.UnpackRequest(is_whole=True))


async def _unpack(pieces: asyncio.Queue[api.UnpackRequest], channel: grpc.aio.Channel) -> api.UnpackResponse:
    async def requests() -> AsyncIterator[api.UnpackRequest]:
        while not (request := await pieces.get()).is_whole:
            yield request
        yield request

    (response,) = [each async for each in TransferServiceStub(channel).Unpack(requests())]
    return response


async def visitors_on(node: NodeHost) -> dict[str, git.Place]:
    request = api.ListVisitorsRequest(mirrors=node.mirrors)
    return dict((await node.transfers(lambda stub: stub.ListVisitors(request))).places)


async def remove_visitor(node: NodeHost, job_id: str, place: git.Place) -> None:
    side = api.Side(workspace=node.workspace(place.root, job_id, node.own_environment), place=place, is_node=True)
    await node.transfers(lambda stub: stub.RemoveVisitor(api.RemoveVisitorRequest(side=side)))
