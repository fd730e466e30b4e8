"""A person's acts on a job, over HTTP as the review page sends them. Each returns why it was refused, or nothing."""

import json
import threading
import time
import uuid
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException

from tests.crash.campaign.victims import living
from tests.support.web import Server
from tests.support.world import PATIENCE_S, eventually, is_alive

_STILL_RUNNING = 202
# Sooner than the page, so that little of an act's time passes after its end.
_ASK_AGAIN_S = 0.05
_VICTIMS = ["web", "web", "web", "web", "kernel"]
_VICTIMS_OF_GIT_WORK = ["web", "web", "kernel", "tool-host"]


class Page:
    def __init__(self, world, killer, port):
        self._server, self._killer = Server(world, port), killer
        self._starting, self._process = threading.Lock(), None
        self.acts_done = self.acts_sent_again = 0
        world.cleanup.callback(self.close)

    def queue(self, project, prompt):
        return self._act("queue", 1.2, "jobs", {"project": str(project), "prompt": prompt})

    def resume(self, job):
        # With a setting, the server runs the command line. Without one, it calls the kernel.
        if job.revision % 5 == 0:
            return self._act_on(job, "resume", 0.8, settings={"max_attempts": 20})
        return self._act_on(job, "resume", 0.04)

    def allow(self, job, approval):
        return self._act_on(job, "allow", 0.04, approval_id=approval.approval_id)

    def reply(self, job, text):
        return self._act_on(job, "reply", 0.04, text=text)

    def merge(self, job, *, squash):
        return self._act_on(job, "merge", 1.2, squash=squash)

    def discard(self, job):
        return self._act_on(job, "discard", 0.2)

    def close(self):
        if self._process and is_alive(self._process):
            self._process.terminate()
            eventually(lambda: not is_alive(self._process), "the web server to stop")

    def _act_on(self, job, act, usual_s, **body):
        on_screen = {"commit": job.changes.commit or "0" * 40}
        return self._act(act, usual_s, f"jobs/{job.job_id}/{act}", on_screen | body)

    def _act(self, act, usual_s, route, body):
        """It keeps its id until the server has said whether it was done."""
        body = body | {"request_id": uuid.uuid4().hex}
        choices = _VICTIMS_OF_GIT_WORK if act in ("merge", "discard") else _VICTIMS
        deadline = time.monotonic() + PATIENCE_S
        while True:
            server = self._open()
            with suppress(OSError, HTTPException), self._killer.ambush(act, usual_s, choices, [server]):
                status, answer = self._post(route, body)
                if status == 200:
                    self.acts_done += 1
                    return ""
                if status < 500 and answer.get("way_out") != "review":
                    return f"{status}: {answer['error']}"
            assert time.monotonic() < deadline, f"the server never said what came of {route}"
            self.acts_sent_again += 1

    def _post(self, route, body):
        headers = self._server.act_authorization | {"Prefer": "respond-async"}
        while True:
            status, answer = self._ask("POST", route, json.dumps(body), headers)
            if status != _STILL_RUNNING:
                return status, answer
            time.sleep(_ASK_AGAIN_S)

    def _open(self):
        """The server's process. If it has died, `review` starts another."""
        with self._starting:
            with suppress(OSError, HTTPException):
                self._ask("GET", "health")
                return self._process
            # The port is free only once the last one has gone.
            eventually(lambda: not (self._process and is_alive(self._process)), "the web server to die")
            self._server.review()
            (self._process,) = living([self._ask("GET", "health")[1]["pid"]])
            return self._process

    def _ask(self, method, route, body=None, headers=None):
        with closing(HTTPConnection("127.0.0.1", self._server.port, PATIENCE_S)) as connection:
            connection.request(method, f"/v1/{route}", body, headers or {})
            response = connection.getresponse()
            return response.status, json.load(response)
