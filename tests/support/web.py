"""A web server of a world's own, whose every answer is checked against its OpenAPI file, and a browser to look with."""

import json
import re
import shutil
import subprocess
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from importlib.resources import files
from typing import NamedTuple
from urllib.parse import urlsplit

from jsonschema import Draft202012Validator
from playwright.sync_api import sync_playwright

from supervisor_proto.runtime.system.identity import identify
from supervisor_proto.v1.lanes_pb2 import AdmitLaneRequest, Lane
from tests.support.ports import free_port
from tests.support.world import PATIENCE_S, eventually

PACKAGE = files("supervisor_gateway.web")
# These list only a few of their fields, and name the protobuf message that has the rest.
_OPEN_SCHEMAS = ("Session", "Log", "Job")


def _strict_description():
    """A client must accept new fields. We may not send one without describing it."""
    description = json.loads((PACKAGE / "openapi.json").read_text())
    for name, schema in description["components"]["schemas"].items():
        if "properties" in schema and name not in _OPEN_SCHEMAS:
            schema["additionalProperties"] = False
    return description


OPENAPI = _strict_description()


def check_against_openapi(method, path, status, body):
    template = re.sub(r"^/v1/jobs/[^/]+", "/v1/jobs/{id}", path)
    responses = OPENAPI["paths"].get(template, {}).get(method.lower(), {}).get("responses", {})
    if status < 300:
        response = responses[str(status)]
        response = OPENAPI["components"]["responses"].get(response.get("$ref", "").rpartition("/")[2], response)
        schema = response["content"]["application/json"]["schema"]
    else:
        schema = {"$ref": "#/components/schemas/Error"}
    Draft202012Validator(schema | {"components": OPENAPI["components"]}).validate(body)


class Answer(NamedTuple):
    status: int
    headers: dict
    body: object


class Server:
    def __init__(self, world, port=None):
        self.world, self.port = world, free_port() if port is None else port

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def env(self):
        return {"AGENT_SWITCHBOARD_PORT": str(self.port)}

    @property
    def authorization(self):
        return {"Authorization": f"Bearer {(self.world.client.paths.folder / 'web-token').read_text()}"}

    @property
    def act_authorization(self):
        return {"Authorization": f"Bearer {(self.world.client.paths.folder / 'web-act-token').read_text()}"}

    def start(self, **settings):
        """On the same port as before, if it has run before. `settings` are AGENT_SWITCHBOARD_ variables."""
        env = {f"AGENT_SWITCHBOARD_{name}": value for name, value in settings.items()}
        self.command = self.world.start("serve", "--port", self.port, "--json", program="switchboard", env=env)
        eventually(lambda: self.command.stdout.endswith("\n") or self.command.process.poll(), "the server")
        assert self.command.stdout, self.command.stderr
        self.port = urlsplit(self.command.json["url"]).port
        return self

    def link(self):
        return self.world.json("view", "--no-open", program="switchboard", env=self.env)["url"]

    def review(self, *args, env=None):
        """Gives the server this world's environment. Returns the link."""
        return self.world.json("review", "--no-open", *args, env=self.env | (env or {}))["url"]

    def job(self, job, route="", status=200):
        return self.get(f"/v1/jobs/{job['job_id']}{route}", status, headers=self.authorization)

    def act(self, job, name, status=200, **body):
        answer = self.ask("POST", f"/v1/jobs/{job['job_id']}/{name}", body, self.act_authorization)
        assert answer.status == status, answer.body
        return answer.body

    def send(self, method, target, body=None, headers=None):
        """Returns a function that waits for the answer, and that `select` accepts."""
        connection = self.world.cleanup.enter_context(closing(HTTPConnection("127.0.0.1", self.port, PATIENCE_S)))
        connection.request(method, target, json.dumps(body) if isinstance(body, dict) else body, headers or {})

        def answer():
            response = connection.getresponse()
            found = Answer(response.status, dict(response.headers), json.load(response))
            check_against_openapi(method, urlsplit(target).path, found.status, found.body)
            connection.close()
            return found

        answer.hang_up, answer.fileno = connection.close, connection.sock.fileno
        return answer

    def ask(self, *args, **options):
        return self.send(*args, **options)()

    def get(self, target, status=200, **options):
        answer = self.ask("GET", target, **options)
        assert answer.status == status, answer.body
        return answer.body

    def report(self, status=200, **fields):
        answer = self.ask("POST", "/v1/report", fields)
        assert answer.status == status, answer.body
        return answer.body

    def agents(self):
        """Every node of the forest, by its id."""
        nodes = list(self.get("/v1/cli")["roots"])
        for node in nodes:
            nodes += node["children"]
        return {node["id"]: node for node in nodes}


def lstart(pid):
    ps = subprocess.run(["ps", "-o", "lstart=", "-p", str(pid)], env={"LC_ALL": "C"}, capture_output=True, text=True)
    return "-".join(ps.stdout.split())


def admit_sleepers(world, task, count):
    """Real processes as lanes, by name. Each is its own wrapper, which spares a Python for each, so a kill is DIED."""
    sleepers = {}
    with world.client as client:
        for number in range(count):
            name, sleeper = f"lane-{number:03}", subprocess.Popen(["sleep", "3600"], env=world.env)
            world.cleanup.callback(sleeper.wait)
            world.cleanup.callback(sleeper.kill)
            identity = identify(sleeper.pid)
            lane = Lane(task=task, lane=name, run_id=f"sleeper-{sleeper.pid}", program="sleep")
            lane.MergeFrom(Lane(worker=identity, wrapper=identity))
            lane.budgets.stall_after_ms = lane.budgets.quiet_after_ms = 3_600_000
            client.lanes.AdmitLane(AdmitLaneRequest(lane=lane, capacity=count))
            sleepers[name] = sleeper
    return sleepers


@contextmanager
def chromium(home):
    program = shutil.which("chromium")
    assert program, "The dashboard needs `chromium` on PATH to be looked at."
    options = {"executable_path": program, "env": {"HOME": str(home), "PATH": "/usr/bin:/bin"}}
    # With no GPU, Chromium would spend seconds of CPU on imitating one.
    options["args"] = ["--disable-gpu"]
    with sync_playwright() as playwright, closing(playwright.chromium.launch(**options)) as browser:
        yield browser
