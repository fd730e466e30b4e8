"""python -m supervisor_kernel STATE_FILE [--foreground]"""

import gc
import os
from collections.abc import Callable

from supervisor_proto.runtime.rpc.daemon import FIRST_CALL, run_daemon
from supervisor_proto.runtime.system.paths import StatePaths


def serve(paths: StatePaths, on_ready: Callable[[], None]) -> None:
    # Collecting garbage among the imports would add a tenth to their time. `prepare_process` lowers it again.
    gc.set_threshold(200_000)
    import asyncio

    asyncio.run(_serve(paths, on_ready))


async def _serve(paths: StatePaths, on_ready: Callable[[], None]) -> None:
    from supervisor_kernel.hosts import service_processes

    # They load their libraries while the kernel loads its own.
    spawned = await service_processes.spawn_for(os.environ.pop(FIRST_CALL, ""), paths)

    # Imported after the fork, which gRPC does not survive.
    from supervisor_kernel.kernel import Kernel
    from supervisor_proto.runtime.server.serving import prepare_process

    prepare_process("kernel")
    await Kernel(paths, spawned).serve(on_ready)


if __name__ == "__main__":
    run_daemon("kernel", serve)
