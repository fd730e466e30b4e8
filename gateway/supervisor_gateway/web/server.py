"""Takes the port, puts the routes together, and serves until it is idle or told to stop."""

import asyncio
import errno
import ipaddress
import logging
import signal
import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from aiohttp import web

from supervisor_gateway.web import assets
from supervisor_gateway.web.agent_routes import AgentRoutes
from supervisor_gateway.web.board_routes import BoardRoutes
from supervisor_gateway.web.grant import Grant
from supervisor_gateway.web.guards import Tokens, add_headers, refusing_strangers
from supervisor_gateway.web.health import Health
from supervisor_gateway.web.long_polls import LongPolls
from supervisor_gateway.web.private_routes import PrivateRoutes
from supervisor_gateway.web.replies import errors_as_json
from supervisor_gateway.web.review.acting import ActRoutes
from supervisor_gateway.web.review.merges import Merges
from supervisor_gateway.web.review.once import Once
from supervisor_gateway.web.review.reading import JobReader, JobRoutes
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.client import Client
from supervisor_proto.runtime.errors import InvalidArgument
from supervisor_proto.runtime.records import board
from supervisor_proto.runtime.server.activity import Activity, configured_idle_ms
from supervisor_proto.runtime.server.serving import start_server
from supervisor_proto.runtime.settings.web_address import WebAddress
from supervisor_proto.runtime.system.paths import StatePaths

log = logging.getLogger(__name__)

# Every call to the kernel takes a thread. These are for the short ones, so that long polls cannot starve them.
_SPARE_THREADS = 16
_DRAIN_S = 3


async def serve(paths: StatePaths, address: WebAddress, on_ready: Callable[[WebAddress, bool], None]) -> None:
    """`on_ready` is told the address, and False if this state file's server was there already."""
    loop, activity, polls = asyncio.get_running_loop(), Activity(configured_idle_ms()), LongPolls()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, activity.leaving.set)
    loop.set_default_executor(ThreadPoolExecutor(polls.capacity + _SPARE_THREADS))
    # A bad setting is refused now, and not at every request.
    board.configured_budgets(), board.configured_retention()

    if not (listener := _listen(paths, address)):
        on_ready(address, False)
        return
    with listener, Client(paths.database) as client:
        address, grant = WebAddress(address.host, listener.getsockname()[1]), Grant(activity)
        app, health = build_app(client, address.host, activity, polls, grant)
        # Before the port answers, so that whoever finds the server up also finds its socket.
        private = await start_server(paths.address(address.socket_name), [grant])
        # With cancellation, a caller that hangs up gives back its long poll.
        runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=_DRAIN_S)
        await runner.setup()
        try:
            await web.SockSite(runner, listener).start()
            await asyncio.to_thread(client.start_kernel)
            on_ready(address, True)
            staying = asyncio.create_task(health.stay_while_the_fleet_is_busy())
            staying.add_done_callback(lambda _: activity.leaving.set())
            await activity.leaving.wait()
            staying.cancel()
            with suppress(asyncio.CancelledError):
                await staying
        finally:
            polls.drain()
            await private.stop(None)
            await runner.cleanup()


def build_app(
    client: Client, host: str, activity: Activity, polls: LongPolls, grant: Grant
) -> tuple[web.Application, Health]:
    agents, tokens, merges = AgentRoutes(client), Tokens(client.paths), Merges(client)
    jobs = JobReader(client, merges)
    health = Health(client, agents, activity)
    middlewares = [errors_as_json, refusing_strangers(host, grant), health.counting_viewers()]
    app = web.Application(middlewares=middlewares, client_max_size=limits.HTTP_BODY_BYTES)
    app.on_response_prepare.append(add_headers(client.paths))
    for group in (
        health,
        agents,
        BoardRoutes(client, polls),
        PrivateRoutes(client, polls, tokens, grant),
        JobRoutes(client, tokens, jobs),
        ActRoutes(client, tokens, grant, jobs, merges, Once(activity)),
        assets,
    ):
        app.add_routes(group.routes())
    return app, health


def _listen(paths: StatePaths, address: WebAddress) -> socket.socket | None:
    """None if this state file's server has the port already."""
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        listener = socket.create_server((address.host, address.port), family=family)
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            cause = str(error.strerror).partition(" (")[0]
            raise InvalidArgument(f"Cannot listen on {address.url}: {cause}. Check --host and --port.") from None
        if address.is_serving(paths):
            return None
        raise address.taken("another program") from None
    if not ipaddress.ip_address(listener.getsockname()[0]).is_loopback:
        log.warning("%s is not loopback: other machines can read the board, and nothing is encrypted.", address.host)
    return listener
