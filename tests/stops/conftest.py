import json
import uuid

import pytest

from tests.support.stops import PUNT, REQUEST


class Runtime:
    """The hook as Claude Code calls it, with a transcript that grows as the conversation would."""

    def __init__(self, world):
        self.world, self.session = world, str(uuid.uuid4())
        self.transcript = world.folder / f"{self.session}.jsonl"
        self.ask(REQUEST)

    def _append(self, kind, content, **more):
        record = {"type": kind, "uuid": uuid.uuid4().hex, "message": {"role": kind, "content": content}, **more}
        with self.transcript.open("a") as file:
            file.write(json.dumps(record) + "\n")

    def ask(self, request):
        self._append("user", request)

    def work(self):
        call = uuid.uuid4().hex
        self._append("assistant", [{"type": "tool_use", "id": call, "name": "Edit", "input": {}}])
        self._append("user", [{"type": "tool_result", "tool_use_id": call, "content": "ok"}], toolUseResult={})

    def start_stop(self, message=PUNT, env=None, **fields):
        self._append("assistant", [{"type": "text", "text": message}])
        payload = {"session_id": self.session, "transcript_path": str(self.transcript), "cwd": str(self.world.root)}
        payload |= {"hook_event_name": "Stop", "stop_hook_active": False, "last_assistant_message": message, **fields}
        return self.world.start("hook", "claude-code", stdin=json.dumps(payload), env=env)

    def stop(self, message=PUNT, *, working=True, **options):
        """The nudge, if the agent is sent back."""
        if working:
            self.work()
        if not (answer := self.start_stop(message, **options).finish().stdout):
            return None
        assert json.loads(answer)["decision"] == "block"
        self._append("user", f"Stop hook feedback:\n{json.loads(answer)['reason']}", isMeta=True)
        return json.loads(answer)["reason"]

    def command(self, *args, **options):
        return self.world.json(*args, "--session", self.session, **options)

    def outcomes(self):
        return [each["outcome"] for each in self.command("judge", "log")]


@pytest.fixture
def runtime(warm):
    return Runtime(warm)
