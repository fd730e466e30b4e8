"""Grok Build: a folder for each session. Written from public descriptions of its files, and never run against it."""

import os
from collections.abc import Iterator

from supervisor_agents.files.polling import Stamp, is_file_name, paths_in, read_small, stamp_of
from supervisor_agents.frames import Frame, frames_at, text_at
from supervisor_agents.harnesses.entries import Entry, Kind, label, time_ms
from supervisor_agents.harnesses.harness import Harness, LinesSession, RunningAgent, Session, option_value
from supervisor_proto.v1.observer_pb2 import AgentNode, AgentStatus, EndedSource, ObserverSettings

_KINDS = {
    "turn_started": Kind.PROMPT,
    "tool_started": Kind.TOOL_CALL,
    "tool_completed": Kind.TOOL_RESULT,
    "permission_requested": Kind.PERMISSION_REQUEST,
    "permission_resolved": Kind.PERMISSION_ANSWER,
    "turn_ended": Kind.TURN_END,
}
_ENDINGS = {
    **dict.fromkeys(["completed", "done"], AgentStatus.AGENT_STATUS_COMPLETED),
    **dict.fromkeys(["cancelled", "canceled"], AgentStatus.AGENT_STATUS_CANCELLED),
    **dict.fromkeys(["failed", "error"], AgentStatus.AGENT_STATUS_FAILED),
}


class Grok(Harness):
    name = "grok"
    utility_commands = frozenset({"login", "logout", "mcp", "models", "sessions", "export", "update"})
    headless_arguments = frozenset({"-p", "--single", "--prompt-file", "--prompt-json", "agent"})

    def locate(self, agent: RunningAgent) -> str:
        registry = read_small(f"{os.path.dirname(os.fsdecode(agent.settings.grok_sessions))}/active_sessions.json")
        # It keeps the entries of dead processes, whose pids may have been used again.
        own = [
            text_at(entry, "session_id")
            for entry in frames_at(registry)
            if entry.get("pid") in agent.pids and not 0 < time_ms(text_at(entry, "opened_at")) < agent.started_ms
        ]
        return own[-1] if own else option_value(agent.args, "-s", "--session-id", "-r", "--resume")

    def open(self, session_id: str, agent: RunningAgent) -> Session | None:
        for project in paths_in(os.fsdecode(agent.settings.grok_sessions)) if is_file_name(session_id) else []:
            folder = f"{project}/{session_id}"
            if os.path.isdir(folder):
                return _Session(session_id, folder)
        return None

    def default_model(self, settings: ObserverSettings) -> str:
        return text_at(read_small(os.fsdecode(settings.grok_config)), "models", "default")


class _Session(LinesSession):
    def __init__(self, session_id: str, folder: str) -> None:
        super().__init__(session_id, f"{folder}/events.jsonl", parse)
        self._folder = folder

    def refresh(self) -> list[Stamp]:
        # A subagent's session is a folder beside its parent's.
        children = [os.path.basename(path) for path in paths_in(f"{self._folder}/subagents")]
        streams = [f"{os.path.dirname(self._folder)}/{name}/updates.jsonl" for name in (self.id, *children)]
        return [*super().refresh(), *filter(None, map(stamp_of, [*streams, f"{self._folder}/chat_history.jsonl"]))]

    def model(self) -> str:
        return text_at(read_small(f"{self._folder}/summary.json"), "current_model_id") or super().model()

    def subagents(self) -> list[AgentNode]:
        return [node for folder in paths_in(f"{self._folder}/subagents") if (node := self._subagent(folder))]

    def _subagent(self, folder: str) -> AgentNode | None:
        meta, stamp = read_small(f"{folder}/meta.json"), stamp_of(f"{folder}/meta.json")
        if not meta or not stamp:
            return None
        node = AgentNode(
            id=f"gs:{label(self.id)}:{label(os.path.basename(folder))}",
            kind="grok-sub",
            status=AgentStatus.AGENT_STATUS_RUNNING,
            label=label(text_at(meta, "subagent_type")),
            model=label(text_at(meta, "effective_model_id")),
            cwd=text_at(meta, "child_cwd"),
            started_ms=time_ms(text_at(meta, "started_at")),
        )
        if ending := _ENDINGS.get(text_at(meta, "status").lower()):
            node.status, node.ended_source = ending, EndedSource.ENDED_SOURCE_META
            node.ended_ms = time_ms(text_at(meta, "completed_at")) or stamp.modified_ms
        return node


def parse(record: Frame) -> Iterator[Entry]:
    if kind := _KINDS.get(text_at(record, "type")):
        # Only a call's end carries its id, so the two are joined by the tool's name.
        tool = text_at(record, "tool_name")
        yield Entry(kind, tool, tool, model=text_at(record, "model_id"))


HARNESS = Grok()
