"""The web server's process. `switchboard serve` becomes it, and `--ensure` launches it in the background.

Usage: STATE_FILE [--foreground [--json]]. The address and all other settings come from the environment.
"""

import asyncio
import json
import logging
import sys
from collections.abc import Callable
from pathlib import Path

from supervisor_gateway.web.server import serve
from supervisor_proto.runtime.errors import ServiceLost, SupervisorError
from supervisor_proto.runtime.rpc import tracing
from supervisor_proto.runtime.rpc.daemon import run_daemon
from supervisor_proto.runtime.settings.web_address import WebAddress
from supervisor_proto.runtime.system.paths import StatePaths


def main() -> None:
    logging.basicConfig(format="%(asctime)s web %(levelname)s %(message)s")
    if "--foreground" not in sys.argv[2:]:
        run_daemon("web server", lambda paths, on_ready: _run(paths, lambda *_: on_ready()), lock=False)
        return
    try:
        _run(StatePaths(Path(sys.argv[1])), _announce)
    except SupervisorError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1 if isinstance(error, ServiceLost) else 2)


def _run(paths: StatePaths, on_ready: Callable[[WebAddress, bool], None]) -> None:
    tracing.start("web")
    asyncio.run(serve(paths, WebAddress.locate(), on_ready))


def _announce(address: WebAddress, started: bool) -> None:
    if "--json" in sys.argv[2:]:
        print(json.dumps({"url": address.url, "started": started}), flush=True)
    else:
        print(f"{'Serving' if started else 'Already serving'} {address.url}", flush=True)


if __name__ == "__main__":
    main()
