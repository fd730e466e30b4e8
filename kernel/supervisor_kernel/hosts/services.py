"""The processes that the kernel calls out to. Each starts on first use, and again on the next use after it dies."""

import asyncio
import logging
from asyncio.subprocess import Process
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any, Protocol, TypeVar

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from supervisor_kernel.hosts import service_processes
from supervisor_proto.runtime.errors import EngineNotReady, ServiceLost, Unavailable, from_rpc_error
from supervisor_proto.runtime.rpc.channels import CHANNEL_OPTIONS
from supervisor_proto.runtime.rpc.tasks import Tasks
from supervisor_proto.runtime.system.paths import StatePaths

log = logging.getLogger(__name__)
T = TypeVar("T")

_START_TIMEOUT_S = 60
_STOP_TIMEOUT_S = 5
_WATCH_EVERY_S = 15
_WATCH_PATIENCE_S = 45
_SUSPECT_PATIENCE_S = 3


class Endpoint:
    """One life of a service. With no process it is someone else's server, which we can neither watch nor kill."""

    def __init__(self, address: str, process: Process | None = None) -> None:
        self.channel = grpc.aio.insecure_channel(address, CHANNEL_OPTIONS)
        self.process = process

    async def died(self) -> None:
        await (self.process.wait() if self.process else asyncio.Event().wait())

    async def kill_if_frozen(self, patience_s: float = _SUSPECT_PATIENCE_S) -> bool:
        """True if it is now dead. Left alone, a frozen service could thaw and act for an attempt that has ended."""
        if not self.process:
            return False
        if self.process.returncode is None:
            health: Any = health_pb2_grpc.HealthStub(self.channel)
            try:
                await health.Check(health_pb2.HealthCheckRequest(), timeout=patience_s)
                return False
            except grpc.RpcError:
                pass
        await self.kill()
        return True

    async def kill(self) -> None:
        if self.process:
            with suppress(ProcessLookupError):
                self.process.kill()
            await self.process.wait()


class Callee(Protocol):
    """What a host needs of its engine and its tool host, wherever they run. `Service` says what each method does."""

    async def endpoint(self, address: str = "") -> Endpoint: ...
    async def call(self, rpc: Callable[[grpc.aio.Channel], Awaitable[T]], address: str = "", tries: int = ...) -> T: ...
    async def stop(self) -> None: ...


class Service:
    def __init__(self, name: str, module: str, paths: StatePaths, spawned: Process | None = None) -> None:
        self.name, self._module, self._paths = name, module, paths
        self._endpoint: Endpoint | None = None
        self._others: dict[str, Endpoint] = {}
        self._tasks = Tasks(lambda error: log.error("%s service: %s", name, error))
        self._starting = self._tasks.start(self._connect_to(spawned)) if spawned else None

    @property
    def pid(self) -> int | None:
        process = self._endpoint and self._endpoint.process
        return process.pid if process and process.returncode is None else None

    async def endpoint(self, address: str = "") -> Endpoint:
        """Our own process, or the server at `address`."""
        if address:
            return self._others.get(address) or self._others.setdefault(address, Endpoint(address))
        if self._endpoint and self.pid:
            return self._endpoint
        if not self._starting or self._starting.done():
            self._starting = self._tasks.start(self._start())
        return await asyncio.shield(self._starting)

    async def call(self, rpc: Callable[[grpc.aio.Channel], Awaitable[T]], address: str = "", tries: int = 3) -> T:
        """A call that finds the service dead is sent again to its successor. Pass 1 for one that must not be."""
        for _ in range(tries):
            endpoint = await self.endpoint(address)
            try:
                return await rpc(endpoint.channel)
            except grpc.RpcError as failure:
                if not isinstance(error := from_rpc_error(failure), Unavailable):
                    raise error from None
            self._others.pop(address, None)  # A new channel does not wait out the old one's backoff.
            await endpoint.kill_if_frozen()
        if address:
            raise EngineNotReady(f"Nothing answers at {address}. Start that {self.name}, or check the address.")
        raise ServiceLost(f"The {self.name} service died before it could answer. See {self._paths.log}.")

    async def stop(self) -> None:
        await self._tasks.cancel()
        if self._endpoint and (process := self._endpoint.process) and process.stdin:
            process.stdin.close()
            try:
                await asyncio.wait_for(process.wait(), _STOP_TIMEOUT_S)
            except TimeoutError:
                process.kill()
            self._paths.socket(self.name).unlink(missing_ok=True)

    async def _start(self) -> Endpoint:
        return await self._connect_to(await service_processes.spawn(self.name, self._module, self._paths))

    async def _connect_to(self, process: Process) -> Endpoint:
        assert process.stdout
        with suppress(TimeoutError):
            if await asyncio.wait_for(process.stdout.readline(), _START_TIMEOUT_S) == b"ready\n":
                log.info("started the %s service, pid %d", self.name, process.pid)
                self._endpoint = Endpoint(self._paths.address(self.name), process)
                self._tasks.start(self._watch(self._endpoint))
                return self._endpoint
        with suppress(ProcessLookupError):
            process.kill()
        raise ServiceLost(f"The {self.name} service did not start. See {self._paths.log}.")

    async def _watch(self, endpoint: Endpoint) -> None:
        while not await endpoint.kill_if_frozen(_WATCH_PATIENCE_S):
            with suppress(TimeoutError):
                await asyncio.wait_for(endpoint.died(), _WATCH_EVERY_S)
        log.warning("the %s service died", self.name)


class Services:
    """All of one kernel's. `kernel status` lists those that run, and they stop with the kernel."""

    def __init__(self, paths: StatePaths, spawned: Mapping[str, Process]) -> None:
        """`spawned` has those that were started beside this kernel, by name."""
        self._paths, self._spawned = paths, spawned
        self.by_name: dict[str, Service] = {}

    def named(self, name: str, module: str) -> Service:
        if name not in self.by_name:
            self.by_name[name] = Service(name, module, self._paths, self._spawned.get(name))
        return self.by_name[name]

    async def end_those_of_earlier_kernels(self) -> None:
        """Call it before any service is used."""
        await service_processes.end_all(self._paths, sparing=[process.pid for process in self._spawned.values()])

    async def stop(self) -> None:
        await asyncio.gather(*(service.stop() for service in self.by_name.values()))
