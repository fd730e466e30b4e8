"""Keeping our place in each live agent's session. The board and the tree share it, so a transcript is read once."""

import time
from dataclasses import dataclass, field

from supervisor_agents.files.polling import Stamp
from supervisor_agents.harnesses.entries import label
from supervisor_agents.harnesses.harness import Harness, RunningAgent, Session
from supervisor_agents.observer.channels import Channel
from supervisor_agents.observer.programs import Program
from supervisor_agents.observer.table import Process, ProcessTable
from supervisor_proto.runtime.system.platforms import system
from supervisor_proto.v1.observer_pb2 import ObserverSettings

# A process can move on to another session, as after /clear.
_RELOCATE_S = 10
# The start of a process is known only to the second.
_CLOCK_SLACK_MS = 1000


@dataclass(eq=False)
class LiveAgent:
    process: Process
    program: Program
    harness: Harness
    settings: ObserverSettings
    # The bridge script that runs it.
    bridge: Program | None
    started_ms: int
    cwd: str
    interactive: bool
    session: Session | None = None
    progress: list[Stamp] = field(default_factory=list)
    # The id of its session, by its harness or its channel. That session may have no file yet.
    named_session: str = ""
    located_s: float = 0

    @property
    def channel(self) -> Channel:
        return Channel(self.bridge.channel if self.bridge else "", self.settings)

    def model(self) -> str:
        return label(
            self.program.model
            or (self.bridge.model if self.bridge else "")
            or (self.session.model() if self.session else "")
            or self.channel.model()
            or self.harness.default_model(self.settings)
        )


class LiveAgents:
    def __init__(self, table: ProcessTable) -> None:
        self._table = table
        self._agents: dict[Process, LiveAgent] = {}

    def forget_the_ended(self) -> None:
        recognised = self._table.recognised
        self._agents = {
            process: agent
            for process, agent in self._agents.items()
            if recognised.get(process.pid) is process and process.program is agent.program
        }

    def refresh(self, process: Process, settings: ObserverSettings, *, thorough: bool = False) -> LiveAgent:
        """Bring an agent's session up to date."""
        agent = self._agent(process, settings)
        now_s = time.monotonic()
        if thorough or not agent.progress or now_s - agent.located_s >= _RELOCATE_S:
            agent.located_s = now_s
            self._locate(agent)
        agent.progress = agent.session.refresh() if agent.session else []
        return agent

    def _agent(self, process: Process, settings: ObserverSettings) -> LiveAgent:
        if (agent := self._agents.get(process)) and agent.settings == settings:
            return agent
        program = process.program
        assert program and program.harness
        above = (each.program for each in self._table.ancestors(process) if each.program)
        nearest = next(above, None)
        # A copy, since a part of a request would keep the whole of it alive.
        own_settings = ObserverSettings()
        own_settings.CopyFrom(settings)
        self._agents[process] = agent = LiveAgent(
            process,
            program,
            program.harness,
            own_settings,
            bridge=nearest if nearest and nearest.is_bridge else None,
            started_ms=process.started_ms(),
            cwd=process.cwd(),
            interactive=not program.is_headless and system.is_on_terminal(process.pid, 1),
        )
        return agent

    def _locate(self, agent: LiveAgent) -> None:
        own_processes = self._table.own_processes(agent.process)
        agent.cwd = own_processes[-1].cwd() or agent.cwd
        running = RunningAgent(
            agent.settings,
            pids=[part.pid for part in own_processes],
            start_ticks=own_processes[-1].start_ticks,
            started_ms=agent.started_ms - _CLOCK_SLACK_MS,
            args=agent.program.args,
            cwd=agent.cwd,
            rivals_started_ms=lambda: self._rivals_started_ms(agent),
        )
        named = agent.named_session = agent.harness.locate(running) or agent.channel.session_id()
        if named and not (agent.session and agent.session.id == named):
            agent.session = agent.harness.open(named, running)

    def _rivals_started_ms(self, agent: LiveAgent) -> list[int]:
        return [
            other.started_ms() - _CLOCK_SLACK_MS
            for other in self._table.recognised.values()
            if other is not agent.process and other.harness is agent.harness
            if self._table.is_agent(other) and other.cwd() == agent.cwd
        ]
