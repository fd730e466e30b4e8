"""A front end's view of `agent-supervisor gateway`: real pipes, read only when the test asks."""

import itertools
import json
import subprocess

from tests.support.world import BIN, PATIENCE_S


class FrontEnd:
    def __init__(self, world, *flags, engine=None):
        self.process = subprocess.Popen(
            [BIN / "agent-supervisor", "gateway", *(world.hosted if engine is None else engine), *map(str, flags)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=world.root,
            env=world.env,
        )
        world.cleanup.enter_context(self.process)
        world.cleanup.callback(self.process.kill)
        self.events = []
        self._ids = itertools.count(1)
        self._taken = 0
        self.ready = self.event("gateway.ready")

    def send(self, line):
        self.process.stdin.write(line + b"\n")
        self.process.stdin.flush()

    def response(self):
        while "id" not in (frame := self._read()):
            pass
        return frame

    def call(self, method, **params):
        response = self._request(method, params)
        assert "result" in response, response
        return response["result"]

    def refusal(self, method, **params):
        return self._request(method, params)["error"]["code"]

    def start_turn(self, session, text="go"):
        self.call("session.create", name=session)
        assert self.call("prompt.submit", session_id=session, text=text)["status"] == "streaming"

    def event(self, kind):
        """The payload of the next event of this kind. Those before it are passed over."""
        while True:
            while self._taken == len(self.events):
                self._read()
            self._taken += 1
            if (event := self.events[self._taken - 1])["type"] == kind:
                return event["payload"]

    def payloads(self, kind):
        return [event["payload"] for event in self.events if event["type"] == kind]

    def exit_code(self):
        code = self.process.wait(PATIENCE_S)
        assert self.process.stderr.read() == b""
        return code

    def _request(self, method, params):
        number = next(self._ids)
        self.send(json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}).encode())
        response = self.response()
        assert response["id"] == number
        return response

    def _read(self):
        line = self.process.stdout.readline()
        assert line, self.process.stderr.read().decode()
        assert line.isascii()
        frame = json.loads(line)
        assert frame["jsonrpc"] == "2.0"
        if frame.get("method") == "event":
            self.events.append(frame["params"])
        return frame
