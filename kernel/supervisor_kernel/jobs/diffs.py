"""A job's recorded work, file by file. It never looks in the worktree, so it shows exactly the commit that it names."""

from supervisor_kernel.db.database import Database
from supervisor_kernel.hosts.host import Host
from supervisor_kernel.jobs import store
from supervisor_kernel.jobs.commands import JobWorktree
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import InvalidArgument, LimitExceeded, NotFound, WrongStatus
from supervisor_proto.runtime.records.job_status import check_has_not_moved
from supervisor_proto.runtime.text import one_line
from supervisor_proto.v1.common_pb2 import Environment
from supervisor_proto.v1.jobs_pb2 import Job, ReadJobDiffRequest, ReadJobDiffResponse
from supervisor_proto.v1.proof_pb2 import ReadChangeRequest, Work


async def read(db: Database, host: Host, request: ReadJobDiffRequest, environment: Environment) -> ReadJobDiffResponse:
    job, query = store.get(db.read, request.job), request.query
    check_has_not_moved(job, request.commit)
    if not job.place.repository:
        raise WrongStatus(f"Job {job.name} works outside Git, so it has no diff.")
    if query.sources and not query.paths:
        raise InvalidArgument("Name the files whose sources are wanted.", field="paths")
    if len(query.paths) > limits.DIFF_PAGE_FILES:
        raise LimitExceeded(f"Name at most {limits.DIFF_PAGE_FILES} files at once.", field="paths")
    if query.since:
        query.since = _earlier_commit(job, query.since)
    if not job.changes.tree:
        return ReadJobDiffResponse()

    workspace = JobWorktree(db, host, job, environment).workspace
    work = Work(workspace=workspace, place=job.place, tree=job.changes.tree, check=job.spec.check)
    work.tests.extend(job.spec.proof.tests)
    answer = await host.proofs(lambda stub: stub.ReadChange(ReadChangeRequest(work=work, query=query)))
    return ReadJobDiffResponse(diff=answer.diff, commit=job.changes.commit)


def _earlier_commit(job: Job, given: str) -> str:
    commits = {each.commit for each in job.timeline if each.commit.startswith(given.lower())}
    if len(commits) != 1:
        raise NotFound(f"{one_line(given)!r} names no one commit in the timeline of job {job.name}.", field="since")
    return commits.pop()
