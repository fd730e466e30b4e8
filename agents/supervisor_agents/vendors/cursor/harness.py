"""Cursor's agent. Written from public descriptions of its files, and never run against it.

Its transcript records no tool results and no permission prompts, so only its growth is used.
"""

import os
import re
from collections.abc import Sequence

from supervisor_agents.files.polling import Stamp, is_file_name, paths_in, read_small, stamp_of
from supervisor_agents.frames import text_at
from supervisor_agents.harnesses.harness import Harness, RunningAgent, Session, base_name, option_value
from supervisor_proto.v1.observer_pb2 import AgentDoing, ObserverSettings

_BUNDLE = re.compile(r"/cursor-agent/versions/[^/]+/index\.js$")


class Cursor(Harness):
    name = "cursor"
    utility_commands = frozenset({"login", "logout", "status", "mcp", "update", "ls", "models", "worker-server"})
    headless_arguments = frozenset({"-p", "--print", "acp"})

    def recognises(self, program: str, args: Sequence[str]) -> bool:
        # Its launcher runs `node [--use-system-ca] index.js` under the name that it was called by, often just `agent`.
        early = [argument for argument in args[:3] if argument != "--use-system-ca"]
        bundled = base_name(program) == "agent" and bool(early and _BUNDLE.search(early[0]))
        is_helper = "worker-server" in early
        return (bundled or base_name(program) == "cursor-agent" or bool(_BUNDLE.search(program))) and not is_helper

    def locate(self, agent: RunningAgent) -> str:
        return option_value(agent.args, "--resume")

    def open(self, session_id: str, agent: RunningAgent) -> Session | None:
        projects = f"{os.path.dirname(os.fsdecode(agent.settings.cursor_config))}/projects"
        for project in paths_in(projects) if is_file_name(session_id) else []:
            for name in (f"{session_id}/{session_id}.jsonl", f"{session_id}.jsonl", f"{session_id}.txt"):
                path = f"{project}/agent-transcripts/{name}"
                if stamp_of(path):
                    return _Session(session_id, path)
        return None

    def default_model(self, settings: ObserverSettings) -> str:
        config = read_small(os.fsdecode(settings.cursor_config))
        return text_at(config, "model", "displayModelId") or text_at(config, "model", "modelId")


class _Session(Session):
    def refresh(self) -> list[Stamp]:
        return [stamp] if (stamp := stamp_of(self.path)) else []

    def doing(self, now_ms: int) -> AgentDoing:
        return AgentDoing()


HARNESS = Cursor()
