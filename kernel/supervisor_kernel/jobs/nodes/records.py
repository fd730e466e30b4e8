"""The transactions that record a job's comings and goings."""

from typing import NamedTuple

from supervisor_kernel.db.transaction import Tx
from supervisor_kernel.hosts.node import node_lease_ms
from supervisor_kernel.jobs import store, wording
from supervisor_kernel.jobs.transitions import Move
from supervisor_kernel.sessions import store as sessions
from supervisor_proto.runtime.records.job_status import RUNNING
from supervisor_proto.v1.cluster_pb2 import Loss
from supervisor_proto.v1.jobs_pb2 import Job
from supervisor_proto.v1.nodes_pb2 import UnpackResponse
from supervisor_proto.v1.records_pb2 import ATTEMPT_STATUS_OUTCOME_UNKNOWN
from supervisor_proto.v1.worktrees_pb2 import CommitWorkResponse


class Arrival(NamedTuple):
    host: str
    disk_id: str
    # The job's root there.
    root: str
    # The work at home, if the node's worktree was made anew from it. None if the one that the job had left is used.
    made_from: CommitWorkResponse | None


def record_arrival(tx: Tx, job_id: str, arrival: Arrival) -> None:
    with store.changing(tx, job_id) as job:
        placement = job.placement
        if arrival.made_from:
            _start_afresh(job, arrival.made_from)
        if placement.has_worktree and placement.disk_id != arrival.disk_id:
            placement.earlier_hosts[:] = sorted({*placement.earlier_hosts, placement.host})
        placement.host, placement.disk_id, placement.arrived_ms = arrival.host, arrival.disk_id, tx.now_ms
        placement.is_leased = placement.has_worktree = True
        placement.lease_ms, placement.avoids_host = node_lease_ms(job.spec.options.lease_ms), False
        move_session(tx, job.session, arrival.host, arrival.root)
        store.move(job, Move(RUNNING, f"It is on the node {arrival.host}."))


def _start_afresh(job: Job, work: CommitWorkResponse) -> None:
    """Neither what the set-up made nor the agent's own copy of the conversation is in the new worktree."""
    placement, progress = job.placement, job.progress
    job.changes.CopyFrom(work.changes)
    job.place.base, job.place.last_commit = work.base, work.changes.commit
    if placement.has_unsent_work:
        progress.ClearField("round")
        progress.turn_id = ""
        progress.to_say.append(wording.work_was_lost(job))
        placement.left_behind.append(f"What it had not committed on the node {placement.host} is not in its work.")
    if placement.has_unsent_strays:
        placement.left_behind.append(f"Its ignored files on the node {placement.host} did not all come home.")
    if placement.has_unsent_submodule:
        placement.left_behind.append(f"Commits in a submodule that it added may have stayed on {placement.host}.")
    job.changes.remarks.extend(dict.fromkeys(placement.left_behind))
    # Trials that ran on different machines say nothing about the change when they are compared.
    if not job.proof.grade:
        job.ClearField("proof")
    if placement.unsent_merge.taken_commit:
        job.wishes.take_commit = job.wishes.take_commit or placement.unsent_merge.taken_commit
    elif placement.HasField("unsent_merge"):
        job.wishes.rebase = True
    placement.ClearField("unsent_merge")
    placement.commit = work.changes.commit
    placement.has_unsent_work = placement.has_unsent_strays = placement.has_unsent_submodule = False
    job.ClearField("setup")
    progress.set_up_is_stale, progress.session_is_stale = False, True


def record_unsent_work(tx: Tx, job_id: str) -> None:
    with store.changing(tx, job_id) as job:
        job.placement.has_unsent_work = True


def record_incoming(tx: Tx, job_id: str, commit: str) -> None:
    with store.changing(tx, job_id) as job:
        job.placement.incoming_commit = commit
        # Until the parcel shows otherwise, so that a crash errs towards keeping the node's copy.
        job.placement.has_unsent_submodule = True


def record_submodules_home(tx: Tx, job_id: str) -> None:
    with store.changing(tx, job_id) as job:
        job.placement.has_unsent_submodule = False


def record_homecoming(tx: Tx, job_id: str, work: CommitWorkResponse) -> None:
    with store.changing(tx, job_id) as job:
        placement = job.placement
        placement.incoming_commit = ""
        placement.has_unsent_strays = bool(work.changes.strays)
        placement.has_unsent_work = not work.changes.commit
        if work.changes.commit:
            # The base with it, since the branch at home must never be measured from a base that it lacks.
            placement.commit, job.place.base = work.changes.commit, work.base
            if placement.unsent_merge.taken_commit:
                job.publication.taken_commit = placement.unsent_merge.taken_commit
            placement.ClearField("unsent_merge")


def record_strays_brought(tx: Tx, job_id: str, brought: UnpackResponse) -> None:
    with store.changing(tx, job_id) as job:
        job.changes.remarks[:] = dict.fromkeys([*job.changes.remarks, *brought.remarks])
        if not brought.is_partial:
            job.placement.has_unsent_strays = False


def record_worktree_given_up(tx: Tx, job_id: str) -> None:
    """Before it is removed, so that what a crash leaves of it is never used."""
    with store.changing(tx, job_id) as job:
        job.placement.has_worktree = False


def record_departure(tx: Tx, job_id: str) -> None:
    """Nothing of the job's is running on its node."""
    with store.changing(tx, job_id) as job:
        job.placement.is_leased = False
        bring_session_home(tx, job)


def record_loss(tx: Tx, job_id: str, why: str) -> None:
    """Its node is lost, and is known to have stopped."""
    with store.changing(tx, job_id) as job:
        last = sessions.find_attempt(tx, sessions.get_session(tx, job.session).last_attempt_id)
        is_unknown = last and last.status == ATTEMPT_STATUS_OUTCOME_UNKNOWN
        was_here = last and job.placement.is_leased and last.started_ms >= job.placement.arrived_ms
        was_stopped = bool(last and last.stop_reason and was_here)
        job.placement.loss.CopyFrom(Loss(why=why, was_at_work=bool(is_unknown and was_here), was_stopped=was_stopped))
        # Whatever step failed, it was for this.
        job.progress.fault = ""
    record_departure(tx, job_id)


def record_set_up_at_home(tx: Tx, job_id: str) -> None:
    with store.changing(tx, job_id) as job:
        job.placement.was_set_up_at_home = True


def bring_session_home(tx: Tx, job: Job) -> None:
    if sessions.get_session(tx, job.session).host:
        move_session(tx, job.session, "", job.place.root)


def move_session(tx: Tx, name: str, host: str, root: str) -> None:
    session = sessions.get_session(tx, name)
    session.host, session.manifest.root = host, root
    sessions.save_session(tx, session)
