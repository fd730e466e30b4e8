"""python -m paper_trader STATE_FILE [--foreground]"""

from collections.abc import Callable

from paper_trader import PROCESS_NAME
from supervisor_proto.runtime.rpc import daemon, tracing
from supervisor_proto.runtime.system.paths import StatePaths


def serve(paths: StatePaths, on_ready: Callable[[], None]) -> None:
    # gRPC must not be loaded until `run_daemon` has forked.
    import asyncio

    from paper_trader.server import Server
    from supervisor_proto.runtime.server.serving import configure_logging

    configure_logging(PROCESS_NAME)
    tracing.start(PROCESS_NAME)
    asyncio.run(Server(paths).serve(on_ready))


if __name__ == "__main__":
    daemon.run_daemon(PROCESS_NAME, serve)
