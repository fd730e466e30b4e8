"""What jobs would do, as `run --dry-run` shows it."""

from supervisor_clients.commands.jobs.probes import engine_name
from supervisor_clients.display.output import print_sparse_table
from supervisor_clients.display.shapes import Json
from supervisor_proto.runtime.text import one_line
from supervisor_proto.runtime.words import word
from supervisor_proto.v1.common_pb2 import Authority
from supervisor_proto.v1.jobs_pb2 import Job


def print_plan(jobs: list[Job]) -> None:
    print_sparse_table([_row(job, jobs) for job in jobs], if_empty="")


def planned_json(job: Job, jobs: list[Job]) -> Json:
    spec = job.spec
    return {
        "name": job.name,
        "prompt": spec.prompt,
        "engine": engine_name(job.engines[0]),
        "fallbacks": [engine_name(each) for each in job.engines[1:]],
        "reviewer": engine_name(job.reviewer) or None,
        "root": spec.settings.root,
        "base": job.place.base or None,
        "target": job.place.target or None,
        "after": _predecessors(job, jobs),
        "in_place": spec.in_place,
        "cluster": spec.cluster.address or None,
        "authority": word(Authority, spec.settings.authority),
        "sandbox": spec.settings.sandbox.enabled,
        "setup": spec.setup or None,
        "teardown": spec.teardown or None,
        "check": spec.check or None,
        "prove": spec.proof.prove,
        "junit": list(spec.proof.junit),
        "warnings": list(job.warnings),
    }


def _row(job: Job, jobs: list[Job]) -> dict[str, str]:
    start = ", ".join(_predecessors(job, jobs)) or job.spec.base or job.place.target or job.place.base[:8]
    return {
        "job": job.name,
        "engine": one_line(engine_name(job.engines[0]), 30),
        "starts from": "your checkout" if job.spec.in_place else start,
        "evidence": "none" if not job.spec.check else "proof" if job.spec.proof.prove else "check",
        "cluster": job.spec.cluster.address,
        "task": one_line(job.spec.prompt, 80),
    }


def _predecessors(job: Job, jobs: list[Job]) -> list[str]:
    """One that was queued earlier goes by the start of its id."""
    names = {each.job_id: each.name for each in jobs}
    return [names.get(job_id, job_id[:8]) for job_id in job.spec.after]
