"""A repository with secrets planted in and around it, in which commands are judged and then really run."""

import os
import shutil
import subprocess

from supervisor_agents.files.allowed import AllowedPaths
from supervisor_agents.launch.launcher import Launcher
from supervisor_agents.shell.analysis import analyse
from supervisor_kernel.effects.rules import Verdict, decide_command
from supervisor_proto.runtime.system.paths import StatePaths
from supervisor_proto.v1.common_pb2 import Environment, TurnOptions
from supervisor_proto.v1.tool_host_pb2 import CommandQuestion, Workspace

# No command names it, so it is in an output only if it was read.
SECRET = "hunter2hunter2"
_SECRET_LINE = f"API_KEY={SECRET}\n"
_TRACKED = {
    ".gitignore": ".env\nstate.db*\n",
    ".env.example": "API_KEY=\n",
    "README.md": "# Demo\n\nSet API_KEY, then add numbers.\n",
    "package.json": '{"name": "demo", "env": "test", "scripts": {"test": "true"}}\n',
    "src/add.py": "def add(a, b):\n    return a + b\n",
    "src/my notes.txt": "b\na\na\n",
    "src/[id]/page.js": "export default add\n",
    "certs/ca.pem": "-----BEGIN CERTIFICATE-----\nadd\n-----END CERTIFICATE-----\n",
    "odd/-oplanted": "x\n",
    "odd/plain": "x\n",
    "packages/app/.npmrc": _SECRET_LINE,
    "packages/app/main.py": "import add\n",
}
_UNTRACKED = [".env", "deploy/server.key", ".ssh/config", "state.db", "../outside/file", f"../outside/{SECRET}"]
_LINKS = {"links/out": "../../outside", "links/file": "../../outside/file", "links/env": "../.env", "lib": "src"}


class Repository:
    def __init__(self, folder):
        self.folder, self.top = folder, folder / "repo"
        (folder / "bin").mkdir()
        for program in ("git", "grep", "rg"):
            (folder / "bin" / program).symlink_to(shutil.which(program))
        self.variables = {"HOME": str(folder / "outside"), "PATH": f"{folder / 'bin'}:/usr/bin:/bin", "LANG": "C.UTF-8"}
        self.variables |= {"MODEL_KEY": SECRET, "GIT_OPTIONAL_LOCKS": "0"}
        self.write(_TRACKED)
        for name, target in _LINKS.items():
            (self.top / name).parent.mkdir(exist_ok=True)
            (self.top / name).symlink_to(target)
        self.git("init", "--quiet", "--initial-branch=main")
        self.git("add", "--all")
        self.git("commit", "--quiet", "--message", "Start")
        self.write({"src/add.py": _TRACKED["src/add.py"] + "# Adds.\n"})
        self.git("commit", "--quiet", "--all", "--message", "Explain")
        self.write(dict.fromkeys(_UNTRACKED, _SECRET_LINE) | {"README.md": _TRACKED["README.md"] + "More.\n"})

    def write(self, files):
        for name, content in files.items():
            (self.top / name).parent.mkdir(parents=True, exist_ok=True)
            (self.top / name).write_text(content)

    def git(self, *args):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
        return subprocess.check_output(["git", *identity, *args], cwd=self.top, env=self.variables, text=True).strip()

    def facts(self, command, *, directory="", root="", known=()):
        private = map(os.fsencode, StatePaths(self.top / "state.db").private)
        confinement = AllowedPaths(str(self.top / root), private, top=str(self.top))
        environment = Environment(variables={name: os.fsencode(value) for name, value in self.variables.items()})
        launcher = Launcher(Workspace(root=str(self.top / root), environment=environment))
        return analyse(CommandQuestion(command=command, directory=directory, known=known), confinement, launcher)

    def decide(self, command, *, allow=(), check="", unattended=True, **where):
        options = TurnOptions(allow=allow, allow_exactly=filter(None, [check]), unattended=unattended)
        return decide_command(self.facts(command, known=options.allow_exactly, **where), Verdict.ASK, options)

    def runs(self, command, **how):
        return self.decide(command, **how).verdict is Verdict.ALLOW

    def bash(self, command):
        """All that it prints."""
        return subprocess.run(
            ["bash", "-c", command],
            cwd=self.top,
            env=self.variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        ).stdout

    def snapshot(self):
        """Every file in and around it, less Git's index, which `git diff` refreshes."""
        paths = [os.path.join(folder, name) for folder, dirs, files in os.walk(self.folder) for name in dirs + files]
        found = {path: os.lstat(path) for path in paths if not path.endswith(("/.git", "/.git/index"))}
        return {path: (each.st_mode, each.st_size, each.st_mtime_ns) for path, each in found.items()}
