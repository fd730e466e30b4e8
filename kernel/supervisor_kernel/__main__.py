"""python -m supervisor_kernel STATE_FILE [--foreground]"""

import gc
from collections.abc import Callable

from supervisor_proto.runtime.rpc.daemon import run_daemon
from supervisor_proto.runtime.system.paths import StatePaths


def serve(paths: StatePaths, on_ready: Callable[[], None]) -> None:
    # Its objects are nearly all freed by their counts, well before a collection of this size is due.
    gc.set_threshold(20_000)
    # Imported after the fork, which gRPC does not survive.
    import asyncio

    from supervisor_kernel.kernel import Kernel
    from supervisor_proto.runtime.rpc import tracing
    from supervisor_proto.runtime.server.serving import configure_logging

    async def main() -> None:
        await Kernel(paths).serve(on_ready)

    configure_logging("kernel")
    tracing.start("kernel")
    # What was imported lives for ever, so no collection need look at it.
    gc.freeze()
    asyncio.run(main())


if __name__ == "__main__":
    run_daemon("kernel", serve)
