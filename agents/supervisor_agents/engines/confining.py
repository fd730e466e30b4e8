"""What a turn's agent needs in its sandbox: what its preset says, with its own program, model and key."""

import os
from dataclasses import replace
from pathlib import Path

from supervisor_agents.drivers.preset import Preset
from supervisor_agents.drivers.providers import HOSTS_BY_PROVIDER, KEYS_OF_PROVIDERS
from supervisor_agents.drivers.turn import Turn
from supervisor_agents.sandbox.needs import Needs


def needs_of(turn: Turn, preset: Preset | None) -> Needs:
    worker = turn.start.worker
    needs = preset.needs(turn.context) if preset and preset.needs else _of_an_unknown_agent(turn)
    # The program may be an interpreter, and the agent a script among its arguments.
    scripts = [Path(each) for each in worker.args if os.path.isabs(each) and os.path.isfile(each)]
    return replace(
        needs,
        hosts=[*needs.hosts, preset.endpoint(turn.context) if preset else ""],
        keys=[*needs.keys, worker.api_key_env],
        programs=[*needs.programs, Path(worker.command)],
        read=[*needs.read, *scripts],
    )


def _of_an_unknown_agent(turn: Turn) -> Needs:
    named = [value for name, value in turn.variables.items() if name.endswith(("_BASE_URL", "_API_BASE"))]
    return Needs(
        hosts=[*named, *(host for hosts in HOSTS_BY_PROVIDER.values() for host in hosts)], keys=KEYS_OF_PROVIDERS
    )
