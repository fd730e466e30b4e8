"""The person whose night it is: their home folder, their shell and their two checkouts."""

import json
import os
import shutil
import sys

import tomlkit

from tests.support import real_agents
from tests.support.world import BIN, Command

# Reached only when something is wrong.
PATIENCE_S = 900


class User:
    def __init__(self, world, mirror, *, uses_init):
        self.world, self.uses_init = world, uses_init
        self.virtualenv = None
        # The state is where it is by default.
        del world.env["AGENT_SUPERVISOR_STATE"]
        world.state = world.home / ".agent-supervisor" / "state.db"
        (world.bin / "npm").symlink_to(shutil.which("npm"))
        (world.home / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.invalid\n")

        real_agents.claude(world)
        real_agents.codex(world)
        real_agents.opencode(world)
        # OpenCode's test settings switch npm's network off.
        del world.env["npm_config_offline"]
        self._use_mirror(mirror)

    def _use_mirror(self, mirror):
        pip_conf = self.world.home / ".config" / "pip" / "pip.conf"
        pip_conf.parent.mkdir(parents=True)
        # The empty keys cancel any that the machine's own pip.conf has.
        pip_conf.write_text(f"[global]\nindex-url = {mirror.index_url}\nextra-index-url =\nfind-links =\n")
        (self.world.home / ".npmrc").write_text(f"registry={mirror.registry_url}\n")

    def checkout(self, project):
        return self.world.home / "code" / project.name

    def unpack(self, project):
        self.checkout(project).mkdir(parents=True)
        self._run(
            ["tar", "--extract", "--no-same-owner", "--strip-components=1", "--file", project.archive],
            cwd=self.checkout(project),
        )

    def activate_virtualenv(self, project):
        """Makes one in the project's checkout. It stays active for the rest of the night."""
        self.virtualenv = self.checkout(project) / ".venv"
        self._run([sys.executable, "-m", "venv", self.virtualenv])
        self.world.env["VIRTUAL_ENV"] = str(self.virtualenv)
        self.world.env["PATH"] = os.pathsep.join([str(self.virtualenv / "bin"), self.world.env["PATH"]])

    def install_and_commit(self, project):
        (self.checkout(project) / ".gitignore").write_text(project.ignored)
        self.shell(project, project.users_install)
        self.shell(project, "git init --initial-branch=main && git add --all && git commit --message 'Import it'")

    def queue(self, project):
        jobs = []
        for task in project.tasks:
            keys = {"name": task.name, "agent": task.agent, "prompt": task.prompt}
            keys |= {"after": task.after, "allow": [] if self.uses_init else list(task.allow)}
            keys |= {"protect": list(project.protect)}
            jobs.append({key: value for key, value in keys.items() if value})
        jobs_file = self.world.home / f"{project.name}.toml"
        jobs_file.write_text(tomlkit.dumps({"job": jobs}))
        flags = [] if self.uses_init else ["--setup", project.setup, "--check", project.check]
        self.supervisor("run", "--file", jobs_file, *flags, "--detach", cwd=self.checkout(project))

    def jobs_that_went_wrong(self):
        well = ("queued", "running", "paused", "verified")
        return [job for job in self.supervisor("job", "list") if job["status"] not in well]

    def jobs_that_paused(self):
        events = self.supervisor("events", "--task", "jobs", "--cursor", "0")
        return {event["lane"] for event in events if event["event"] == "job" and event["to"] == "paused"}

    def supervisor(self, *args, **options):
        """The JSON that a command of ours prints."""
        return json.loads(self._run([BIN / "agent-supervisor", *args, "--json"], **options))

    def shell(self, project, command):
        return self._run(["bash", "-c", command], cwd=self.checkout(project))

    def _run(self, argv, cwd=None, exit_code=0):
        command = Command(self.world, argv, cwd=cwd or self.world.home)
        command.process.wait(PATIENCE_S)
        return command.finish(exit_code).stdout
