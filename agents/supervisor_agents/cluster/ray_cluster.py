"""All that is asked of Ray. Its variables must be set before this is imported, since Ray reads them as it loads."""

import asyncio
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

import ray
from ray._private.state import available_resources_per_node
from ray.exceptions import ActorUnavailableError, RayError
from ray.util.placement_group import placement_group, placement_group_table, remove_placement_group

from supervisor_agents.cluster import actor, tunnel
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import ServiceLost
from supervisor_proto.runtime.text import one_line
from supervisor_proto.v1.cluster_pb2 import ClusterSpec, Node

_NODE_ID = "ray.io/node-id"
_RETRY_S = 0.5


def connect(address: str) -> None:
    for module in (actor, tunnel):
        ray.cloudpickle.register_pickle_by_value(module)
    ray.init(address, log_to_driver=False, logging_level=logging.ERROR)


def nodes(*, with_room: bool) -> list[Node]:
    # As a task, since a ray:// client cannot ask this itself.
    free = ray.get(ray.remote(num_cpus=0, max_retries=0)(available_resources_per_node).remote()) if with_room else {}
    return [_node(each, free.get(each["NodeID"], {})) for each in ray.nodes() if each["Alive"]]


def _node(listed: dict[str, Any], free: dict[str, float]) -> Node:
    total = listed["Resources"]
    return Node(
        node_id=listed["NodeID"],
        name=one_line(listed["NodeName"]),
        ip=listed["NodeManagerAddress"],
        cpus=total.get("CPU", 0),
        memory_bytes=int(total.get("memory", 0)),
        free_cpus=free.get("CPU", 0),
        free_memory_bytes=int(free.get("memory", 0)),
        labels=listed["Labels"],
    )


@asynccontextmanager
async def reservation(spec: ClusterSpec, excluded: Sequence[str]) -> AsyncIterator[str]:
    """Waits for room, and yields the id of the node that has it. A placement group holds it, and needs no process."""
    bundle = {"CPU": spec.cpus or 1.0} | ({"memory": float(spec.memory_bytes)} if spec.memory_bytes else {})
    selector = ({_NODE_ID: f"!in({','.join(excluded)})"} if excluded else {}) | dict(spec.labels)
    loop = asyncio.get_running_loop()
    creating = loop.run_in_executor(None, lambda: placement_group([bundle], bundle_label_selector=[selector]))
    try:
        group = await asyncio.shield(creating)
        await _result_of(await asyncio.to_thread(group.ready))
        yield (await asyncio.to_thread(placement_group_table, group))["bundles_to_node_id"][0]
    finally:
        # Also if the caller left while it was being made.
        creating.add_done_callback(lambda made: loop.run_in_executor(None, _remove, made))


async def _result_of(reference: Any) -> Any:
    """Ray's client logs a traceback if a call that it has in hand is cancelled, so it is left to finish."""
    result = asyncio.wrap_future(reference.future())
    # Or asyncio would log the failure of one that nobody waits for any more.
    result.add_done_callback(lambda done: done.cancelled() or done.exception())
    return await asyncio.shield(result)


def _remove(made: asyncio.Future[Any]) -> None:
    # If the cluster cannot be told, it goes with this driver.
    with suppress(Exception):
        remove_placement_group(made.result())


class Actor:
    """A NodeActor. Ray never restarts it, and never sends a call to it again. Making one blocks."""

    def __init__(self, node_id: str) -> None:
        options = {"num_cpus": 0, "max_restarts": 0, "max_task_retries": 0, "label_selector": {_NODE_ID: node_id}}
        self._handle: Any = ray.remote(**options)(actor.NodeActor).remote(limits.RAY_CALL_BYTES)

    async def call(self, method: str, *arguments: object) -> Any:
        try:
            return await _result_of(getattr(self._handle, method).remote(*arguments))
        except ActorUnavailableError:
            raise
        except (RayError, ConnectionError) as error:
            # Only the kind, so that no argument can reach a log.
            raise ServiceLost(f"Ray has lost the actor ({type(error).__name__}).") from None

    async def call_until_answered(self, method: str, *arguments: object) -> Any:
        """For a method that is safe to repeat. It rides out a short break in the link."""
        while True:
            with suppress(ActorUnavailableError):
                return await self.call(method, *arguments)
            await asyncio.sleep(_RETRY_S)

    def kill(self) -> None:
        # If the cluster cannot be told, the node's lease ends it.
        with suppress(Exception):
            ray.kill(self._handle)
