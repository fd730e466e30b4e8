import asyncio

from supervisor_kernel.hosts.local import LocalHost
from supervisor_kernel.hosts.services import Services
from supervisor_proto.runtime.system.paths import StatePaths
from tests.support.world import PATIENCE_S


def test_a_tool_host_started_during_the_stop_does_not_keep_the_kernel_alive(tmp_path, monkeypatch):
    async def scenario():
        paths = StatePaths(tmp_path / "state.db")
        paths.create_folder()
        host, engine_has_left = LocalHost(paths, Services(paths, {})), asyncio.Event()
        monkeypatch.setattr(host.engine, "stop", engine_has_left.wait)
        first = await host.tool_stream()

        closing = asyncio.create_task(host.close())
        await first.host.died()
        late = await host.tool_stream()
        engine_has_left.set()

        await asyncio.wait_for(closing, PATIENCE_S)
        assert late.host.process.returncode is not None

    asyncio.run(scenario())
