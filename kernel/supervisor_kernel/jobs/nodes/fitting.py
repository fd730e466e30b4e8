"""Whether a node can take a job, and if not, what it lacks. Ray would let a job that fits nowhere wait in silence."""

import re
from collections.abc import Mapping, Sequence

from supervisor_kernel.attempts.opening import check_sandbox_starts
from supervisor_kernel.hosts.cluster import NO_ANSWER, Cluster
from supervisor_kernel.hosts.host import Host
from supervisor_kernel.hosts.node import NodeHost
from supervisor_kernel.jobs.nodes.view import choices_in
from supervisor_proto.runtime.errors import BadRoot, EngineNotReady, InvalidArgument, ServiceLost
from supervisor_proto.runtime.system.environment import variables_of
from supervisor_proto.runtime.text import one_line
from supervisor_proto.runtime.words import format_size, listed
from supervisor_proto.v1.cluster_pb2 import ClusterSpec, Node
from supervisor_proto.v1.common_pb2 import Environment
from supervisor_proto.v1.jobs_pb2 import Job, JobSpec
from supervisor_proto.v1.nodes_pb2 import ListHeldRequest, ListNodeAgentsRequest, ListNodeAgentsResponse, Side
from supervisor_proto.v1.sandbox_pb2 import Sandbox
from supervisor_proto.v1.tool_host_pb2 import Workspace
from supervisor_proto.v1.worktrees_pb2 import Place

_ADDRESS = re.compile(r"(ray://)?([A-Za-z0-9_][A-Za-z0-9_.-]{0,252}|\[[0-9a-fA-F:.]+\]):(?P<port>[0-9]{1,5})")
# As Ray has them.
_LABEL = r"[a-zA-Z0-9]([a-zA-Z0-9_.-]{0,61}[a-zA-Z0-9])?"
_FEWEST_CPUS = 0.001
_MOST_NODES_NAMED = 4


class Lacks(EngineNotReady):
    """The message is what one node lacks, as a phrase."""


def check_address(address: str) -> None:
    found = _ADDRESS.fullmatch(address)
    if not found or not 0 < int(found["port"]) < 2**16:
        raise InvalidArgument(
            f"--cluster {one_line(address)!r} is no cluster's address. Write it like ray://10.0.0.1:10001, or on one "
            "of its nodes like 10.0.0.1:6379.",
            field="cluster",
        )


def check_spec(spec: JobSpec) -> None:
    cluster = spec.cluster
    check_address(cluster.address)
    if spec.in_place:
        raise InvalidArgument("--in-place works in your checkout, which a node cannot see. Use --cluster local.")
    if any(each.engine.address for each in choices_in(spec)):
        raise InvalidArgument("A node runs the supervisor's own engine, so --cluster takes no --engine-address.")
    if cluster.resume_lost and not spec.settings.sandbox.enabled:
        raise InvalidArgument(
            "--resume-lost needs --sandbox. Without one, a lost attempt may have done anything.",
            field="resume_lost",
        )
    if cluster.cpus and not cluster.cpus >= _FEWEST_CPUS:
        raise InvalidArgument(f"--cpus must be {_FEWEST_CPUS} or more.", field="cpus")
    for key, value in cluster.labels.items():
        if not re.fullmatch(rf"({_LABEL}/)?{_LABEL}={_LABEL}", f"{key}={value}"):
            raise InvalidArgument(
                f"--node-label {one_line(f'{key}={value}')!r} is no label. Write it like os=linux, with letters, "
                "digits, '-', '_' and '.'.",
                field="labels",
            )


def paths_of_this_machine(job: Job, given: Environment) -> list[str]:
    """A warning for each command that may work only where it was written."""
    home = variables_of(given).get("HOME", "").rstrip("/")
    commands = {"check": job.spec.check, "set-up": job.spec.setup, "teardown": job.spec.teardown}
    return [
        f"The {name} names a path of this machine. A node has only what Git tracks, and --copy files. Try --dry-run."
        for name, command in commands.items()
        if job.place.repository in command or (home and f"{home}/" in command)
    ]


def too_small(spec: ClusterSpec, node: Node) -> str:
    """What it would lack even with nothing else to do. Empty if it could take the job."""
    cpus = spec.cpus or 1
    lacks = [f"the label {key}={value}" for key, value in sorted(spec.labels.items()) if node.labels.get(key) != value]
    if node.cpus < cpus:
        lacks.append(f"{cpus:g} CPU{'' if cpus == 1 else 's'} (it has {node.cpus:g})")
    if node.memory_bytes < spec.memory_bytes:
        lacks.append(f"{format_size(spec.memory_bytes)} of memory (it has {format_size(node.memory_bytes)})")
    return listed(lacks)


def no_node(address: str, nodes: Sequence[Node], lacking: Mapping[str, str]) -> EngineNotReady:
    """`lacking` is by node id."""
    # A head with no CPUs is not meant to take jobs.
    workers = [node for node in nodes if node.cpus]
    if not workers:
        return EngineNotReady(f"The cluster at {address} has no node with a CPU. Add one with `ray start --address`.")
    sentences = [f"{node.name} lacks {lacking[node.node_id].rstrip('.')}." for node in workers[:_MOST_NODES_NAMED]]
    return EngineNotReady(
        f"It fits no node. {' '.join(sentences)}\nSee `agent-supervisor cluster status --cluster {address}`."
    )


async def first_able_host(cluster: Cluster, job: Job, given: Environment) -> NodeHost:
    """For a person's request. It need not have room now."""
    nodes, lacking = await cluster.nodes_afresh(given), {}
    for node in sorted(nodes, key=cluster.is_suspect):
        try:
            return await able_host(cluster, node, job, given)
        except Lacks as lack:
            lacking[node.node_id] = str(lack)
    raise no_node(cluster.address, nodes, lacking)


async def able_host(cluster: Cluster, node: Node, job: Job, given: Environment) -> NodeHost:
    if lack := too_small(job.spec.cluster, node):
        raise Lacks(lack)
    try:
        host = await cluster.host(node, job.spec.cluster)
        await _check_programs(host, job, given)
        await check_sandbox(host, job.spec.settings.sandbox, given)
    except ServiceLost:
        raise Lacks(NO_ANSWER) from None
    except EngineNotReady as error:
        raise Lacks(str(error)) from None
    return host


async def needs_lfs(home: Host, workspace: Workspace, place: Place) -> bool:
    request = ListHeldRequest(side=Side(workspace=workspace, place=place))
    return any(each.lfs_objects for each in (await home.transfers(lambda stub: stub.ListHeld(request))).repositories)


async def programs_on(host: NodeHost, given: Environment) -> ListNodeAgentsResponse:
    request = ListNodeAgentsRequest(environment=host.environment_for(given))
    return await host.ask_node(lambda stub: stub.ListNodeAgents(request))


async def check_sandbox(host: NodeHost, sandbox: Sandbox, given: Environment) -> None:
    key = sandbox.SerializeToString()
    if key in host.sandboxes_tried:
        return
    try:
        await check_sandbox_starts(host, sandbox, host.empty_folder, host.environment_for(given))
    except (EngineNotReady, InvalidArgument, BadRoot) as error:
        raise Lacks(f"a sandbox that starts: {one_line(str(error), 300)}") from None
    host.sandboxes_tried.add(key)


async def _check_programs(host: NodeHost, job: Job, given: Environment) -> None:
    spec, programs = job.spec, await programs_on(host, given)
    if not programs.has_git:
        raise Lacks("git")
    if job.placement.needs_lfs and not programs.has_git_lfs:
        raise Lacks("Git LFS, which the repository uses (run `git lfs install` there)")
    for choice in choices_in(spec):
        try:
            described = await host.describe_engine(choice.engine, choice.worker, host.environment_for(given))
        except EngineNotReady as error:
            if error.field == "command":
                raise Lacks(f"the agent: {error}") from None
            # A key that is missing is the user's to give, on whatever node.
            raise InvalidArgument(str(error), field=error.field) from None
        agent = described.worker.agent or described.engine.kind
        if agent in programs.has_login and not programs.has_login[agent]:
            raise Lacks(f"a login for {agent}. Log in there, or export its key here")
