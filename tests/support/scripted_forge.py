"""A stand-in for a hosted forge: one project, "team/app", with a scripted API and a real Git repository behind HTTP."""

import base64
import json
import os
import re
import ssl
import subprocess
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from tests.support.forge_dialects import DIALECTS, Refusal
from tests.support.servers import certificate_for

TOKEN = "forge-login-0123456789abcdef"
# Nothing in this name says that it holds a secret.
VARIABLE = "WORK_FORGE"
# Small, so that every list has several pages.
_PAGE_SIZE = 2


@dataclass
class Exchange:
    method: str
    path: str
    query: dict
    body: object
    status: int = 0
    answer: object = None


@dataclass
class Fault:
    """What happens to the requests that fit, `times` times. With no status, each is done and its reply is lost."""

    pattern: str
    status: int = 0
    headers: dict = field(default_factory=dict)
    times: int = 1


class ScriptedForge(ThreadingHTTPServer):
    def __init__(self, world, kind):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.world, self.kind, self.repository = world, kind, world.folder / "forge" / "team" / "app.git"
        self.url = f"http://127.0.0.1:{self.server_port}"
        if kind == "github":
            self._use_tls()
        self.writers, self.labels = {"ada"}, ["bug", "docs", "Agent"]
        self.issues, self.pulls, self.comments, self.statuses = [], [], [], []
        self.exchanges, self.faults, self.headers, self.pushes = [], [], {}, 0
        self.dialect, self.lock = DIALECTS[kind](self), threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        world = self.world
        world.git("clone", "--quiet", "--bare", ".", self.repository)
        world.git("remote", "add", "origin", f"{self.url}/team/app.git")
        world.configure(f'[forges."{self.url}"]\nkind = "{self.kind}"\ntoken-env = "{VARIABLE}"\n')
        world.env[VARIABLE] = TOKEN
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A client that is killed leaves a broken pipe."""

    def git(self, *args):
        return self.world.git("--git-dir", self.repository, *args).strip()

    def tip(self, branch):
        return self.git("for-each-ref", "--format=%(objectname)", f"refs/heads/{branch}")

    def add_issue(self, title, body="", author="ada", labels=("Agent",)):
        issue = {"number": len(self.issues) + 1, "title": title, "body": body, "author": author}
        self.issues.append(issue | {"labels": list(labels)})
        return len(self.issues)

    def comment(self, number, text, author="ada", path=None, line=None):
        """Pull requests are numbered from 101."""
        comment = {"id": len(self.comments) + 1, "on": number, "text": text, "author": author}
        self.comments.append(comment | {"path": path, "line": line})

    def fail_ci(self, commit, name, log):
        self.statuses.append({"id": len(self.statuses) + 1, "commit": commit, "name": name, "log": log, "text": None})

    def merge(self, pull):
        """As a squash, and the branch is then deleted."""
        with self.lock:
            pull["head"] = self.tip(pull["branch"])
            squash = self.git("commit-tree", f"{pull['head']}^{{tree}}", "-p", pull["target"], "-m", pull["title"])
            self.git("update-ref", f"refs/heads/{pull['target']}", squash)
            self.git("update-ref", "-d", f"refs/heads/{pull['branch']}")
            pull.update(state="merged", merge_commit=squash)

    def changes(self):
        return [each for each in self.exchanges if each.method != "GET"]

    def _use_tls(self):
        """`gh` insists on it."""
        certificate = certificate_for(self.world.folder, "127.0.0.1")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, certificate.with_suffix(".key"))
        self.socket, self.url = context.wrap_socket(self.socket, server_side=True), self.url.replace("http", "https")
        self.world.env |= dict.fromkeys(["SSL_CERT_FILE", "GIT_SSL_CAINFO"], str(certificate))


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        forge, address, data = self.server, urlsplit(self.path), self._body()
        with forge.lock:
            fault = next(
                (f for f in forge.faults if f.times and re.search(f.pattern, f"{self.command} {self.path}")), None
            )
            if fault:
                fault.times -= 1
            if fault and fault.status:
                reply = fault.status, fault.headers, b'{"message": "Scripted fault"}'
            elif not self._is_logged_in():
                reply = 401, {"WWW-Authenticate": "Basic"}, b'{"message": "Bad credentials"}'
            else:
                reply = self._git(address, data) if address.path.startswith("/team/") else self._api(address, data)
        if fault and not fault.status:
            return
        status, headers, body = reply
        self.send_response(status)
        for name, value in ({"Content-Type": "application/json", "Content-Length": len(body)} | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_PATCH = do_PUT = do_GET

    def _body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        data = b""
        while size := int(self.rfile.readline(), 16):
            data += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return data

    def _is_logged_in(self):
        scheme, _, given = self.headers.get("Authorization", "").partition(" ")
        password = base64.b64decode(given).decode().partition(":")[2] if scheme == "Basic" else given
        return TOKEN in (password, self.headers.get("Private-Token"))

    def _api(self, address, data):
        forge, query = self.server, dict(parse_qsl(address.query))
        path = re.sub(r"^/api(/v\d)?", "", address.path)
        exchange = Exchange(self.command, path, query, json.loads(data) if data else None)
        forge.exchanges.append(exchange)
        headers = dict(forge.headers)
        try:
            exchange.status, answer = forge.dialect.answer(exchange)
        except Refusal as refusal:
            exchange.status, answer = refusal.args
        if isinstance(answer, str):
            return exchange.status, {"Content-Type": "text/plain"}, answer.encode()
        if isinstance(answer, list) and "page" in query:
            end = int(query["page"]) * _PAGE_SIZE
            if end < len(answer):
                headers["Link"] = f'<{forge.url}{address.path}?page={int(query["page"]) + 1}>; rel="next"'
            answer = answer[end - _PAGE_SIZE : end]
        exchange.answer = answer
        return exchange.status, headers, json.dumps(answer).encode()

    def _git(self, address, data):
        forge = self.server
        forge.pushes += address.path.endswith("/git-receive-pack")
        variables = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(forge.repository.parents[1]),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "bot",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": address.path,
            "QUERY_STRING": address.query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
        }
        printed = subprocess.run(["git", "http-backend"], input=data, env=variables, capture_output=True).stdout
        head, _, body = printed.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return int(headers.pop("Status", "200").split()[0]), headers, body

    def log_message(self, *_):
        pass
