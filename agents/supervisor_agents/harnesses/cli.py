"""Putting the judge's question to an agent's own CLI. The CLI uses its own login, which we never read."""

from dataclasses import dataclass
from pathlib import Path

from supervisor_agents.frames import parse_frame, text_at
from supervisor_agents.launch.launcher import Launcher, Variables
from supervisor_proto.runtime.text import one_line
from supervisor_proto.v1.common_pb2 import Usage


@dataclass(frozen=True)
class Question:
    instructions: str
    # Quoted from the conversation, so it is kept apart from the instructions.
    evidence: str


@dataclass(frozen=True)
class Answer:
    text: str
    usage: Usage
    # Empty if the CLI does not tell.
    model: str


class ModelFailed(Exception):
    """The judge's model gave no usable answer. The message is a sentence about the model."""


@dataclass(frozen=True)
class Cli:
    program: str
    launcher: Launcher
    # Where it runs: an empty folder, which is removed afterwards.
    folder: Path
    # The user's choice. Empty to use its small model.
    model: str

    def model_flags(self, small_model: str) -> list[str]:
        """With no small model either, the CLI uses its default."""
        model = self.model or small_model
        return [f"--model={model}"] if model else []

    async def run(self, *args: str, stdin: str = "", variables: Variables = None) -> bytes:
        """Its output. Raises ModelFailed unless it exits with 0."""
        try:
            done = await self.launcher.run([self.program, *args], variables=variables, stdin=stdin.encode())
        except (OSError, ValueError) as error:
            raise ModelFailed(f"It could not be started: {error}.") from None
        if done.returncode:
            last_line = (done.stdout.strip() or done.stderr.strip()).rpartition(b"\n")[2]
            frame = parse_frame(last_line)
            said = text_at(frame, "result") or text_at(frame, "error", "message") or last_line.decode(errors="replace")
            raise ModelFailed(f"It exited with {done.returncode}: {one_line(said, 300)}")
        return done.stdout
