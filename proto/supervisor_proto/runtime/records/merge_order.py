"""Which of a night's jobs are merged together, and in what order."""

import graphlib
from collections.abc import Sequence

from supervisor_proto.runtime.records.job_status import UNVERIFIED, VERIFIED
from supervisor_proto.v1.jobs_pb2 import Job
from supervisor_proto.v1.proof_pb2 import GRADE_PASSES, GRADE_PROVEN


def choose_to_merge(jobs: Sequence[Job], *, only_proven: bool) -> tuple[list[Job], list[Job]]:
    """The jobs to merge, and the finished ones that are left out. Of the candidates for a task, the best is taken."""
    chosen, left_out = [], []
    for job in jobs:
        if job.status in (VERIFIED, UNVERIFIED) and job.place.branch and not job.is_cleaned:
            is_good_enough = job.proof.grade >= (GRADE_PROVEN if only_proven else GRADE_PASSES) and job.rank <= 1
            if is_good_enough:
                chosen.append(job)
            else:
                left_out.append(job)
    return chosen, left_out


def why_held_back(job: Job, not_merged: Sequence[Job]) -> str:
    """Its branch holds the work of any job that it comes after. Empty if nothing holds it back."""
    earlier = next((each for each in not_merged if each.job_id in job.spec.after), None)
    return f"It comes after {earlier.handle}, which was not merged." if earlier else ""


def in_order(jobs: Sequence[Job]) -> list[Job]:
    """As they were queued, except that none comes before a job that it is `after`."""
    by_id = {job.job_id: job for job in jobs}
    position = {job_id: number for number, job_id in enumerate(by_id)}
    sorter = graphlib.TopologicalSorter({job.job_id: by_id.keys() & set(job.spec.after) for job in jobs})
    sorter.prepare()
    ordered: list[Job] = []
    ready: list[str] = []
    while sorter.is_active():
        ready = sorted([*ready, *sorter.get_ready()], key=position.__getitem__)
        ordered.append(by_id[ready[0]])
        sorter.done(ready.pop(0))
    return ordered
