"""The life of a service that the kernel starts: it serves until its pipe from the kernel closes."""

import asyncio
import os
import select
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from supervisor_proto.runtime.rpc import tracing
from supervisor_proto.runtime.server.serving import prepare_process, start_server
from supervisor_proto.runtime.system.processes import end_tagged


class ServedAttempts:
    """The attempts that this service may have started processes for."""

    def __init__(self) -> None:
        self._open: Counter[str] = Counter()

    @contextmanager
    def serving(self, attempt_id: str) -> Iterator[None]:
        self._open[attempt_id] += 1
        try:
            yield
        finally:
            self._open -= Counter([attempt_id])

    def ids(self) -> list[str]:
        return list(self._open)


def run_service(name: str, make_servicer: Callable[[ServedAttempts], object], *others: object) -> None:
    """Serve at the address given as the only argument, and say so on stdout."""
    prepare_process(name)
    attempts = ServedAttempts()

    async def serve() -> None:
        # If the kernel has died already, the socket may be the next kernel's service's by now.
        if select.select([sys.stdin], [], [], 0)[0]:
            return
        server = await start_server(sys.argv[1], [make_servicer(attempts), *others])
        # A thread, so that the kernel's death is noticed even while the event loop is busy.
        threading.Thread(target=_leave_with_the_kernel, args=[attempts], daemon=True).start()
        with suppress(BrokenPipeError):
            os.write(sys.stdout.fileno(), b"ready\n")
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        await server.wait_for_termination()

    asyncio.run(serve())


def _leave_with_the_kernel(attempts: ServedAttempts) -> None:
    while os.read(sys.stdin.fileno(), 1024):
        pass
    try:
        if ids := attempts.ids():
            end_tagged(ids)
        tracing.flush()
    finally:
        # An orderly stop would unlink the socket, which the next kernel's service may own by now.
        os._exit(0)
