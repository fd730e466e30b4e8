"""The turns and lanes of one round: what each piece asks of the model, and what its client was told."""

import os
import signal
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

from supervisor_proto.runtime.errors import SupervisorError
from supervisor_proto.runtime.system.paths import StatePaths
from supervisor_proto.v1.common_pb2 import AUTHORITY_READ_ONLY, EngineSpec, Environment, Worker
from supervisor_proto.v1.sessions_pb2 import OpenSessionRequest, SessionSettings
from tests.support import real_agents
from tests.support.jobs import only_for
from tests.support.world import calling, eventually


@dataclass
class Load:
    world: object
    # By name: the command that runs each piece. A name is also the session's or lane's, and is in its prompt.
    chats: dict = field(default_factory=dict)
    lanes: dict = field(default_factory=dict)
    listings: list = field(default_factory=list)
    # Marks that must never be made, and approvals whose answer the kernel acknowledged.
    forbidden: set = field(default_factory=set)
    answers: dict = field(default_factory=dict)
    # By the job's name. Each may send the model a request that it has had before.
    resumes: Counter = field(default_factory=Counter)
    # What was printed for each act of a person's that the kernel acknowledged.
    acts: dict = field(default_factory=dict)
    failed_acts: list = field(default_factory=list)

    @property
    def marks_path(self):
        return self.world.folder / "marks"

    @property
    def sandbox_flags(self):
        self.marks_path.touch()
        return ["--sandbox", "--sandbox-write", self.marks_path]

    def marks(self):
        return [line.split() for line in self.marks_path.read_text().splitlines()] if self.marks_path.exists() else []

    def log(self):
        return path.read_text() if (path := StatePaths(self.world.state).log).exists() else ""

    def points_reached(self):
        return [line.rpartition(" ")[2] for line in self.log().splitlines() if "dying at the crash point" in line]

    def mark(self, name, then="sleep 0.3"):
        """A command that leaves a line outside the product each time that it runs."""
        return calling("terminal", command=f"echo {name} $AGENT_SUPERVISOR_EFFECT >> {self.marks_path}; {then}")

    def script_step(self, cue, name, command):
        """Given `cue`, the agent runs `command` until it has seen that end, however many turns are lost meanwhile.

        A request takes the first reply that fits it, so script a later step before an earlier one.
        """
        # The sum keeps the command's own text from being taken for its output.
        work = self.mark(f"{name}-$AGENT_SUPERVISOR_EFFECT", then=f"{command}; echo {name}-ended-$((1 + 1))")
        replies = [*only_for(f"{name}-ended-2", "Done."), *only_for(cue, work)]
        self.world.model.play(*(each.model_copy(update={"repeat": True}) for each in replies))

    def open_sessions(self):
        """Only a long-lived client asks for background children."""
        world = self.world
        engine = EngineSpec(base_url=world.model.base_url, model="scripted")
        settings = SessionSettings(root=str(world.root), engine=engine, authority=AUTHORITY_READ_ONLY)
        settings.worker.CopyFrom(Worker(api_key_env="MODEL_KEY"))
        environment = Environment(variables={name: os.fsencode(value) for name, value in world.env.items()})
        request = OpenSessionRequest(
            name="parent", settings=settings, environment=environment, background_delegation=True
        )
        with suppress(SupervisorError):
            world.client.sessions.OpenSession(request)

    def chat(self, name, *flags, replies, engine=None):
        self.world.model.play(*only_for(f"<{name}>", *replies))
        engine = self.world.hosted if engine is None else engine
        self.chats[name] = self.world.start("chat", "--json", "--session", name, *engine, *flags, f"<{name}>")

    def run_one_turn(self):
        self.chat("turn", "--authority", "full", replies=[self.mark("turn"), "Done."])
        for chat in self.chats.values():
            chat.finish(None)

    def start(self):
        world, mark = self.world, self.mark
        write = calling("write_file", path="written.txt", content="whole\n" * 1000)
        self.chat("turn", "--authority", "full", "--lease", 4, replies=[mark("turn-1"), write, mark("turn-2"), "Done."])
        self.chat("asking", "--authority", "ask", replies=[mark("allowed"), mark("denied"), "Done."])
        self.forbidden.add("denied")
        self.chat("goal", "--check", "test -e written.txt", replies=["One.", "Two.", "Two."])
        world.model.play(*only_for("<child>", calling("list_files"), "THE CHILD'S RESULT"))
        # The goal is escaped, so that the parent's later requests do not take the child's replies.
        delegation = calling("delegate_task")
        delegation.calls[0].arguments = '{"goal": "\\u003cchild>"}'
        self.chat("parent", replies=[delegation, "Done."])

        real_agents.codex(world)
        self.keep_sandboxed_turn()
        for _ in range(3):
            self._start_lane()

    def keep_sandboxed_turn(self):
        self._keep_turn("hosted", *self.sandbox_flags)

    def keep_agents_turn(self):
        self._keep_turn("codex", engine=["--agent", "codex"])

    def keep_judged_turn(self):
        if not self.running_chats("goal"):
            self.chat(f"goal-{len(self.chats)}", "--check", "sleep 0.3; false", replies=["One.", "Two.", "Two."])

    def keep_lane(self):
        if not _running(self.lanes.values()):
            self._start_lane()

    def keep_listing(self):
        """Listing the agents is the observer's work."""
        if not _running(self.listings):
            self.listings.append(self.world.start("agents", "--json"))

    def running_chats(self, kind=""):
        return {name: chat for name, chat in self.chats.items() if name.startswith(kind) and _running([chat])}

    def answer_approvals(self):
        if not self.running_chats("asking"):
            return
        with suppress(SupervisorError), self.world.client as client:
            for approval in client.list_approvals(session="asking"):
                allow = "echo allowed" in approval.summary
                self.answers[client.answer_approval(approval.approval_id, allow=allow).approval_id] = allow

    def is_over(self):
        return not _running([*self.chats.values(), *self.lanes.values(), *self.listings])

    def finish(self):
        """Go on with the parent's conversation, which is then given its child's result."""
        world = self.world
        eventually(lambda: all(each["ended_ms"] for each in world.json("delegation", "list")), "the children to end")
        for number in range(2):
            world.model.play(*only_for(f"<again-{number}>", "Heard."))
            world.start("chat", "--session", "parent", *world.hosted, f"<again-{number}>").finish(None)

    def interrupt_a_turn(self):
        self._start_long_command("stopped")
        if not self._act("interrupt", "session", "interrupt", "stopped"):
            self.chats["stopped"].signal(signal.SIGKILL)
        self.chats["stopped"].finish(None)

    def abandon_a_turn(self):
        self._start_long_command("abandoned")
        self.chats["abandoned"].signal(signal.SIGKILL)
        self.chats["abandoned"].finish(None)

    def settle_a_lost_command(self, kill_tool_host):
        """A retry is a new effect, so this command's mark is named for its effect."""
        self._start_long_command("lost", "lost-$AGENT_SUPERVISOR_EFFECT")
        kill_tool_host()
        self.chats["lost"].finish(None)
        self.world.write({"hurry": ""})
        for effect in self._act("look", "effect", "pending", "--session", "lost") or []:
            self._act("resolve", "effect", "resolve", effect["effect_id"], "--as", "not-applied")
            self._act("retry", "effect", "retry", effect["effect_id"])

    def tidy_up(self):
        self._act("wait", "wait", "--task", "fleet", "--all")
        self._act("ack", "ack", "--task", "fleet")
        self.world.model.play(*only_for("<deleted>", "Hello."))
        self._act("chat", "chat", "--session", "deleted", *self.world.hosted, "<deleted>")
        self._act("delete", "session", "delete", "deleted")

    def _keep_turn(self, kind, *flags, engine=None):
        if not self.running_chats(kind):
            name = f"{kind}-{len(self.chats)}"
            commands = [self.mark(f"{name}-{each}", then="sleep 0.5") for each in "abcd"]
            self.chat(name, *flags, "--authority", "full", engine=engine, replies=[*commands, "Done."])

    def _start_lane(self):
        name, exit_code = f"lane-{len(self.lanes)}", len(self.lanes) % 3
        script = f"echo {name} >> {self.marks_path}; sleep {1 + exit_code}; exit {exit_code}"
        arguments = ["--task", "fleet", "--lane", name, "--exec", "sh", "--", "-c", script]
        self.lanes[name] = self.world.start(*arguments, program="agent-dispatch")

    def _start_long_command(self, name, mark=None):
        long = self.mark(mark or name, then="test -e hurry || sleep 600")
        self.chat(name, "--authority", "full", replies=[long, "Too late."])
        eventually(lambda: self.chats[name].process.poll() is not None or any(name in each[0] for each in self.marks()))

    def _act(self, name, *command):
        """It may fail only if the round's crash point is reached in the middle of it."""
        earlier = self.points_reached()
        done = self.world.start(*command, "--json").finish(None)
        if done.process.returncode == 0:
            self.acts[name] = done.json
        elif self.points_reached() == earlier:
            self.failed_acts.append(
                f"`{' '.join(map(str, command))}` exited with {done.process.returncode}: {done.stderr}"
            )
        return self.acts.get(name)


def _running(commands):
    return [each for each in commands if each.process.poll() is None]
