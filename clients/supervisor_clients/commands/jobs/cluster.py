"""agent-supervisor cluster"""

import click

from supervisor_clients.display.output import print_json, print_table, say
from supervisor_clients.display.shapes import Json
from supervisor_clients.settings import cluster_flags, engine_flags, job_flags
from supervisor_clients.settings.config_file import load_config
from supervisor_clients.settings.options import TEXT, connect, result_options
from supervisor_proto.runtime.client import Client
from supervisor_proto.runtime.errors import InvalidArgument
from supervisor_proto.runtime.records.json_form import to_json
from supervisor_proto.runtime.system.environment import own_environment
from supervisor_proto.runtime.words import count, format_size, some
from supervisor_proto.v1.cluster_pb2 import ClusterSpec, GetClusterStatusRequest, NodeStatus
from supervisor_proto.v1.cluster_pb2_grpc import ClusterServiceStub
from supervisor_proto.v1.jobs_pb2 import ListJobsRequest


@click.group("cluster", epilog="Example: agent-supervisor cluster status --cluster ray://10.0.0.1:10001")
def command() -> None:
    """Look at the Ray cluster that jobs run on."""


@command.command(params=[cluster_flags.PRIVATE_NETWORK])
@click.option("--cluster", "address", type=TEXT, metavar="ADDRESS", help="Default: this project's, or the last job's.")
@result_options
def status(address: str | None, private_network: bool | None, as_json: bool) -> None:
    """List its nodes, their room, their jobs, and what each lacks."""
    client = connect()
    spec = _cluster_meant(client, address)
    if private_network is not None:
        spec.is_private_network = private_network
    request = GetClusterStatusRequest(cluster=spec, environment=own_environment())
    found = client.stub(ClusterServiceStub).GetClusterStatus(request)
    if as_json:
        nodes = [_node_json(each) for each in found.nodes]
        print_json({"address": spec.address, "nodes": nodes, "waiting": list(found.waiting)})
        return
    headers = ["node", "free cpus", "free memory", "labels", "agents", "jobs", "lacks"]
    print_table(headers, [_row(each) for each in found.nodes], if_empty="It has no node.", wrap=True)
    if found.waiting:
        say(f"\n{count(len(found.waiting), 'job')} queued for it: {some(found.waiting)}.")


def _cluster_meant(client: Client, address: str | None) -> ClusterSpec:
    """What was said of its network before still holds."""
    config = load_config(engine_flags.SETTINGS)
    folder = config.project_folder(None)
    of_project = cluster_flags.spec_from(job_flags.projects_in(config)[folder]) if folder else None
    jobs = [job for page in client.jobs.ListJobs(ListJobsRequest()) for job in page.jobs]
    for known in [of_project, *(job.spec.cluster for job in reversed(jobs))]:
        if known and known.address and address in (None, known.address):
            return known
    if address is None:
        raise InvalidArgument("Neither this project nor any job names a cluster. Give one with --cluster ADDRESS.")
    return ClusterSpec(address=address)


def _node_json(status: NodeStatus) -> Json:
    return to_json(status.node) | {
        "jobs": list(status.jobs),
        "agents": list(status.agents),
        "lacks": list(status.lacks),
    }


def _row(status: NodeStatus) -> list[str]:
    node = status.node
    labels = [f"{key}={value}" for key, value in sorted(node.labels.items()) if not key.startswith("ray.io/")]
    return [
        node.name,
        f"{node.free_cpus:g} of {node.cpus:g}",
        f"{format_size(node.free_memory_bytes)} of {format_size(node.memory_bytes)}",
        ",".join(labels),
        ",".join(status.agents),
        some(status.jobs),
        "; ".join(status.lacks) if node.cpus else "CPUs, so it takes no job",
    ]
