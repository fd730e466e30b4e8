"""Each engine is imported on first need, since the model and protocol libraries take up to a second each to load."""

import asyncio
import importlib
import sys
from contextlib import suppress
from types import ModuleType

from supervisor_agents.engines.choice import preset_for
from supervisor_agents.vendors import registry
from supervisor_proto.v1.common_pb2 import EngineSpec

# The module whose `run` plays a turn, for each kind of engine that needs no preset.
_GENERAL_ENGINES = {"hosted": "supervisor_agents.engines.hosted.engine", "acp": "supervisor_agents.drivers.acp.client"}


async def load_engine(agent: str, engine: EngineSpec) -> ModuleType:
    return await asyncio.to_thread(importlib.import_module, _module_name(agent, engine))


async def load_ahead(agent: str, engine: EngineSpec, variables: dict[str, str]) -> None:
    """For a turn that is still to come. That turn meets any fault again, and reports it."""
    if _module_name(agent, engine) in sys.modules:
        return
    with suppress(OSError, ValueError, ImportError):
        await load_engine(agent, engine)
        if engine.kind == "hosted":
            from supervisor_agents.network.transport import transport_for

            await asyncio.to_thread(transport_for, engine.base_url, variables)


def _module_name(agent: str, engine: EngineSpec) -> str:
    if preset_for(agent, engine.kind):
        return registry.module_name(agent or engine.kind, "engine")
    return _GENERAL_ENGINES[engine.kind]
