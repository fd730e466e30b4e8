"""What each lane's worker is doing. A quiet lane costs a system call or two, and its last answer is used again."""

import os
import time
from collections.abc import Sequence

from supervisor_agents.files.polling import Stamp, stamp_of
from supervisor_agents.harnesses.harness import Session
from supervisor_agents.observer.channels import Channel
from supervisor_agents.observer.live_agents import LiveAgents
from supervisor_agents.observer.table import Process, ProcessTable
from supervisor_proto.runtime.system.platforms import system
from supervisor_proto.v1.observer_pb2 import ActivitySource, AgentDoing, LaneObservation, WatchedLane


class LaneWatcher:
    def __init__(self, table: ProcessTable, agents: LiveAgents) -> None:
        self._table, self._agents = table, agents
        self._watches: dict[str, _Watch] = {}

    def observe(self, lanes: Sequence[WatchedLane]) -> list[LaneObservation]:
        watches = [self._watches.get(lane.key) or _Watch(lane, self._table, self._agents) for lane in lanes]
        self._watches = {watch.key: watch for watch in watches}
        return [watch.observe() for watch in watches]


class _Watch:
    def __init__(self, given: WatchedLane, table: ProcessTable, agents: LiveAgents) -> None:
        self.key = given.key
        self._table, self._agents = table, agents
        # A copy, since a part of a request would keep the whole of it alive.
        self._lane = lane = WatchedLane()
        lane.CopyFrom(given)
        self._worker = table.find(lane.worker)
        self._outputs = list(lane.output_paths)
        self._channel = Channel(lane.channel, lane.settings) if lane.channel else None
        self._channel_session: Session | None = None
        self._launchers = [each for each in map(table.find, lane.ancestors) if each and each.harness]
        self._on_terminal = system.is_on_terminal(lane.worker.pid, 0)
        self._facts: object = None
        self._observation = LaneObservation()

    def observe(self) -> LaneObservation:
        table, worker = self._table, self._worker
        family = table.family(worker) if worker and table.processes.get(worker.pid) is worker else []
        agents = [self._agents.refresh(each, self._lane.settings) for each in family if table.is_agent(each)]
        sessions = [agent.session for agent in agents if agent.session and agent.progress]
        transcripts = [stamp for agent in agents for stamp in agent.progress]
        outputs = [stamp for path in self._outputs if (stamp := stamp_of(path))]
        if self._channel:
            outputs += filter(None, map(stamp_of, self._channel.logs()))
            session = None if sessions else self._session_of(self._channel)
            if session:
                transcripts = session.refresh()
                sessions = [session] if transcripts else []
        written = None if transcripts or outputs else _bytes_written(family)
        doing = _most_urgent(sessions) if sessions else None
        launcher = next((each.pid for each in self._launchers if table.recognised.get(each.pid) is each), 0)

        facts = (transcripts, outputs, written, doing, agents, launcher)
        if facts != self._facts:
            self._facts = facts
            self._observation = LaneObservation(
                key=self.key,
                source=_source(transcripts, outputs, written),
                # The hash of integers is the same in every process.
                progress=hash((written or 0, *transcripts, *outputs)) % 2**64,
                activity_ms=max((stamp.modified_ms for stamp in transcripts + outputs), default=0),
                doing=doing,
                interactive=agents[0].interactive if agents else self._on_terminal,
                transcript_path=os.fsencode(sessions[0].path) if sessions else b"",
                harness=agents[0].harness.name if agents else "",
                launcher_cli_pid=launcher,
            )
        return self._observation

    def _session_of(self, channel: Channel) -> Session | None:
        if not self._channel_session or self._channel_session.id != channel.session_id():
            self._channel_session = channel.open_session()
        return self._channel_session


def _bytes_written(family: list[Process]) -> int | None:
    counts = [count for process in family if (count := system.bytes_written(process.pid)) is not None]
    return sum(counts) if counts else None


def _most_urgent(sessions: list[Session]) -> AgentDoing:
    now_ms = time.time_ns() // 1_000_000
    doings = (session.doing(now_ms) for session in sessions)
    return max(doings, key=lambda doing: (doing.waiting_input, doing.open_tool, doing.open_model_call))


def _source(transcripts: list[Stamp], outputs: list[Stamp], written: int | None) -> ActivitySource.ValueType:
    if transcripts:
        return ActivitySource.ACTIVITY_SOURCE_TRANSCRIPT
    if outputs:
        return ActivitySource.ACTIVITY_SOURCE_OUTPUT
    return ActivitySource.ACTIVITY_SOURCE_UNSPECIFIED if written is None else ActivitySource.ACTIVITY_SOURCE_WRITES
