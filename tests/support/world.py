"""One user's surroundings: a scratch HOME, an emptied environment, a Git repository and a scripted model."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
import uuid
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from supervisor_agents.scripted.script import Call, Reply
from supervisor_proto.runtime.client import Client

BIN = Path(sys.executable).parent
KEY = "sk-scripted-0123456789abcdef"
# Generous, since it is reached only when a test fails.
PATIENCE_S = int(os.environ.get("TEST_PATIENCE_S", "90"))


def eventually(look, what="the condition"):
    """What `look` returns, once that is true."""
    deadline = time.monotonic() + PATIENCE_S
    while not (seen := look()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.02)
    return seen


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def is_running(pid):
    try:
        return is_alive(psutil.Process(pid))
    except psutil.NoSuchProcess:
        return False


def calling(tool, text="", **arguments):
    """A reply that calls one tool."""
    return Reply(text=text, calls=[Call(tool=tool, arguments=arguments)])


def tool_results(request):
    """The tool results in a Chat Completions request."""
    return [message["content"] for message in request.body["messages"] if message["role"] == "tool"]


class Command:
    """A command of ours, running. Its output goes to files, so it can be read at any time and never blocks."""

    def __init__(self, world, argv, stdin=None, env=None, cwd=None, cold=False):
        """With `cold` it starts as a shell would start it, and not from the fork server."""
        cwd, env = cwd or world.root, world.env | (env or {})
        name = uuid.uuid4().hex
        self._out, self._err = world.folder / f"{name}.out", world.folder / f"{name}.err"
        stdin_path = world.folder / f"{name}.in"
        stdin_path.write_bytes(stdin.encode() if isinstance(stdin, str) else stdin or b"")
        with stdin_path.open("rb") as source, self._out.open("wb") as out, self._err.open("wb") as err:
            if world.forks and world.forks.can_start(argv, env) and not cold:
                self.process = world.forks.start(argv, [source, out, err], cwd, env)
            else:
                self.process = subprocess.Popen(
                    argv, stdin=source, stdout=out, stderr=err, cwd=cwd, env=env, start_new_session=True
                )

    @property
    def stdout(self):
        return self._out.read_text(errors="replace")

    @property
    def stderr(self):
        return self._err.read_text(errors="replace")

    @property
    def json(self):
        return json.loads(self.stdout)

    def signal(self, number):
        self.process.send_signal(number)

    def finish(self, exit_code=0):
        """Pass None to accept any exit code."""
        code = self.process.wait(PATIENCE_S)
        assert exit_code in (None, code), f"exit code {code}\n{self.stdout[-3000:]}\n{self.stderr[-3000:]}"
        assert "Traceback" not in self.stderr
        return self


class World:
    def __init__(self, folder, model, shared_state=None, forks=None):
        """`forks` is a `ForkServer` to start commands from. A benchmark must have none."""
        self.folder, self.model, self.forks = folder, model, forks
        self.home, self.root, self.bin = folder / "home", folder / "project", folder / "bin"
        self.state = shared_state or folder / "state" / "state.db"
        self.session = f"s-{uuid.uuid4().hex[:8]}"
        self.cleanup = ExitStack()
        self._owns_kernel = shared_state is None
        for each in (self.home, self.root, self.bin, folder / "tmp"):
            each.mkdir()
        # Nothing from the developer's PATH but these, so that their own agents are never found.
        for program in ("git", "node"):
            (self.bin / program).symlink_to(shutil.which(program))
        self.env = {
            "HOME": str(self.home),
            "PATH": os.pathsep.join([str(self.bin), str(BIN), "/usr/bin", "/bin"]),
            "TMPDIR": str(folder / "tmp"),
            "LANG": "C.UTF-8",
            "AGENT_SUPERVISOR_STATE": str(self.state),
            "MODEL_KEY": KEY,
            # Or the judge would take replies from the script. A test that wants it to sets this to "auto".
            "AGENT_SUPERVISOR_JUDGE": "offline",
        }
        self.hosted = ["--base-url", model.base_url, "--model", "scripted", "--api-key-env", "MODEL_KEY"]
        self.git("init", "--quiet", "--initial-branch=main")
        self.commit({"notes.txt": "hello\n"})

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.cleanup.close()
        if self._owns_kernel:
            self.client.stop_kernel()

    @property
    def client(self):
        """A Python client for looking at the kernel. It never starts one."""
        return Client(self.state, start=False)

    def start(self, *args, program="agent-supervisor", **options):
        command = Command(self, [BIN / program, *map(str, args)], **options)
        self.cleanup.callback(command.process.wait)
        self.cleanup.callback(command.process.kill)
        return command

    def run(self, *args, exit_code=0, **options):
        return self.start(*args, **options).finish(exit_code)

    def json(self, *args, **options):
        return self.run(*args, "--json", **options).json

    def start_chat(self, *flags, prompt="go", engine=None, **options):
        """A turn of this world's session, on the hosted engine unless `engine` has other flags."""
        engine = self.hosted if engine is None else engine
        return self.start("chat", "--json", "--session", self.session, *engine, *flags, prompt, **options)

    def chat(self, *flags, exit_code=0, **options):
        return self.start_chat(*flags, **options).finish(exit_code).json

    def refusal(self, *args, exit_code=2, **options):
        """The message of a command that is refused, checked to be a plain one."""
        command = self.run(*args, exit_code=exit_code, **options)
        assert command.stdout == ""
        assert 1 <= len(command.stderr.splitlines()) <= 2, command.stderr
        return command.stderr

    def messages(self):
        return [(each["role"], each["text"]) for each in self.json("session", "show", self.session)["messages"]]

    def waiting_approval(self):
        def look():
            with suppress(Exception):  # The kernel or the session may not be there yet.
                return self.client.list_approvals(session=self.session)

        return eventually(look, "an approval")[0]

    def git(self, *args):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
        done = subprocess.run(["git", *identity, *args], cwd=self.root, env=self.env, check=True, capture_output=True)
        return done.stdout.decode()

    def write(self, files):
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)

    def configure(self, text):
        path = self.home / ".config" / "agent-supervisor" / "config.toml"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def commit(self, files):
        self.write(files)
        self.git("add", "--all")
        self.git("commit", "--quiet", "--message", "Add files")

    def pid_of(self, name):
        """Of "kernel", or of one of its services."""
        status = self.client.kernel_status()
        return status.pid if name == "kernel" else next(each.pid for each in status.services if each.name == name)

    def kill(self, name):
        process = psutil.Process(self.pid_of(name))
        process.send_signal(signal.SIGKILL)
        eventually(lambda: not is_alive(process), f"the {name} to die")

    def attempt_processes(self, named=""):
        """Live processes that an attempt of this world started, going by their HOME and their tag.

        Select by `named`, since a process may be gone by the time that the caller asks for its name.
        """
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                environment = process.environ()
                is_ours = environment.get("HOME") == str(self.home) and "AGENT_SUPERVISOR_ATTEMPT" in environment
                if is_ours and named in process.name():
                    found.append(process)
        return found
