"""Puts the trader together, and serves until it is idle or told to stop."""

import asyncio
import logging
import signal
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager

import apsw

from paper_trader import PROCESS_NAME
from paper_trader.broker import Broker
from paper_trader.service import TraderService
from paper_trader.store import OrderStore
from supervisor_proto.runtime.errors import StorageError, Unavailable, VersionMismatch
from supervisor_proto.runtime.rpc.channels import VERSION_HEADER
from supervisor_proto.runtime.server.activity import Activity, configured_idle_ms
from supervisor_proto.runtime.server.serving import start_server
from supervisor_proto.runtime.system.paths import StatePaths
from supervisor_proto.runtime.version import __version__

log = logging.getLogger(__name__)

_DRAIN_S = 3


class Server:
    def __init__(self, paths: StatePaths) -> None:
        self._paths = paths
        self._activity = Activity(configured_idle_ms())

    async def serve(self, on_ready: Callable[[], None]) -> None:
        paths = self._paths
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._leave)
        with closing(OrderStore(paths.database)) as orders, closing(Broker(paths.folder / "broker.db")) as broker:
            address = paths.address(PROCESS_NAME)
            with self._activity.holding("start"):
                server = await start_server(address, [TraderService(orders, broker, self._leave)], self._admit)
                log.info("serving %s at %s", paths.database, address)
                on_ready()
            await self._activity.leaving.wait()
            self._leave()
            await server.stop(_DRAIN_S)
        log.info("stopped")

    def _leave(self) -> None:
        # With the socket gone, the next client starts a successor, which waits for our lock.
        self._paths.socket(PROCESS_NAME).unlink(missing_ok=True)
        self._activity.leaving.set()

    @contextmanager
    def _admit(self, method: str, headers: Mapping[str, str | bytes]) -> Iterator[None]:
        if not method.endswith("/Stop"):
            # Someone who deleted the state file wants a new start, and whatever we wrote to it now would be lost.
            if self._activity.leaving.is_set() or not self._paths.database.exists():
                self._leave()
                raise Unavailable("The paper trader is stopping.")
            if headers.get(VERSION_HEADER, __version__) != __version__:
                raise VersionMismatch(f"The running paper trader is version {__version__}. Run `paper-trader stop`.")
        try:
            with self._activity.holding("call"):
                yield
        except apsw.Error as error:
            log.exception("%s failed", method)
            raise StorageError(
                f"Could not use the records of {self._paths.database}: {error}.\n"
                "Once that is put right, `paper-trader list` shows where each order stands."
            ) from None
