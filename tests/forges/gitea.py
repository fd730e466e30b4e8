"""A real Gitea, and a project on it.

"ada" owns it, "bot" may write and is the supervisor's user, "stranger" may not.
"""

import os
import subprocess
import uuid
from contextlib import suppress

import httpx2

from tests.support.ports import free_port
from tests.support.scripted_forge import VARIABLE
from tests.support.world import PATIENCE_S, eventually

_PASSWORD = "only-for-tests-1"
_SETTINGS = """
; scripts/isolated makes every user root, in a namespace.
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
LFS_START_SERVER = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 60000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[api]
MAX_RESPONSE_ITEMS = 2
[actions]
ENABLED = false
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
"""


class Gitea:
    def __init__(self, program, folder):
        port = free_port()
        self.url, self.tokens, self._folder = f"http://127.0.0.1:{port}", {}, folder
        (folder / "app.ini").write_text(_SETTINGS.format(port=port))
        self._command = [program, "--work-path", folder, "--config", folder / "app.ini"]
        self._env = {"HOME": str(folder), "PATH": os.environ["PATH"]}
        self._http = httpx2.Client(base_url=f"{self.url}/api/v1/", trust_env=False, timeout=PATIENCE_S)

    def __enter__(self):
        with (self._folder / "log").open("w") as log:
            self._process = subprocess.Popen([*self._command, "web"], env=self._env, stdout=log, stderr=log)
        try:
            eventually(self._is_up, "Gitea")
            for name in ("ada", "bot", "stranger"):
                self._add_user(name)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        self._http.close()

    def ask(self, user, method, path, **body):
        response = self.request(user, method, path, **body)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def request(self, user, method, path, **body):
        return self._http.request(
            method, path, json=body or None, headers={"Authorization": f"token {self.tokens[user]}"}
        )

    def _is_up(self):
        assert self._process.poll() is None, (self._folder / "log").read_text()
        with suppress(httpx2.HTTPError):
            return self._http.get("version").is_success

    def _add_user(self, name):
        account = ["--username", name, "--password", _PASSWORD, "--email", f"{name}@example.test"]
        create = [*self._command, "admin", "user", "create", *account, "--must-change-password=false", "--access-token"]
        printed = subprocess.run(create, env=self._env, check=True, capture_output=True, text=True).stdout
        self.tokens[name] = next(word for word in printed.split() if len(word) == 40)


class Project:
    def __init__(self, gitea, world):
        self.gitea, self.world, name = gitea, world, f"app-{uuid.uuid4().hex[:8]}"
        self.api_path, self.url = f"repos/ada/{name}", f"{gitea.url}/ada/{name}"
        gitea.ask("ada", "POST", "user/repos", name=name, default_branch="main")
        self.ask("PUT", "collaborators/bot", permission="write")
        world.git("remote", "add", "origin", f"{self.url}.git")
        world.configure(f'[forges."{gitea.url}"]\nkind = "gitea"\ntoken-env = "{VARIABLE}"\n')
        world.env[VARIABLE] = gitea.tokens["bot"]

    def ask(self, method, path, user="ada", **body):
        return self.gitea.ask(user, method, f"{self.api_path}/{path}", **body)

    def git(self, *args):
        """As ada."""
        return self.world.git("-c", f"http.extraHeader=Authorization: token {self.gitea.tokens['ada']}", *args).strip()

    def push_main(self):
        self.git("push", "--quiet", "origin", "main")
        # Gitea notes in the background that a repository is no longer empty.
        eventually(lambda: not self.gitea.ask("ada", "GET", self.api_path)["empty"], "Gitea to see the push")

    def pull_at(self, number, commit):
        return eventually(
            lambda: (pull := self.ask("GET", f"pulls/{number}"))["head"]["sha"] == commit and pull, commit
        )

    def squash(self, number, commit):
        """Gitea takes in a push in the background, and refuses until it has checked that for conflicts."""
        eventually(lambda: commit in self.git("ls-remote", "origin", f"refs/pull/{number}/head"), "the push")
        path, how = f"{self.api_path}/pulls/{number}/merge", {"Do": "squash", "delete_branch_after_merge": True}
        eventually(lambda: self.gitea.request("ada", "POST", path, **how).is_success, "the merge")
