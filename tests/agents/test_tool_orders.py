"""Attempts share one tool host and one stream to it, so no call of one may stall or end another's."""

import asyncio
import json
import math
import os
import sys
import threading

import pytest

from supervisor_agents.tools import reading, stale_caches
from supervisor_agents.tools.orders import serve_orders
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.rpc.tasks import Outbox
from supervisor_proto.runtime.server.service_process import ServedAttempts
from supervisor_proto.v1.records_pb2 import Effect
from supervisor_proto.v1.tool_host_pb2 import ToolOrder, UseToolsRequest, Workspace
from tests.support.world import PATIENCE_S, calling, tool_results


class Host:
    def __init__(self, root, *attempts):
        self._requests, replies = Outbox(), Outbox()
        self._replies = aiter(replies)
        self._serving = asyncio.create_task(serve_orders(aiter(self._requests), replies, ServedAttempts()))
        for attempt in attempts:
            self.order(attempt, open=Workspace(root=str(root), attempt_id=attempt))

    def order(self, attempt, **order):
        self._requests.send(UseToolsRequest(orders=[ToolOrder(attempt_id=attempt, **order)]))

    def perform(self, attempt, tool, **arguments):
        self.order(attempt, perform=Effect(effect_id=tool, tool=tool, arguments=json.dumps(arguments)))

    async def reply(self):
        return await asyncio.wait_for(anext(self._replies), PATIENCE_S)

    async def finish(self):
        self._requests.close()
        await self._serving
        return [reply async for reply in self._replies]


def test_a_path_longer_than_any_file_has_is_refused_before_it_is_resolved(tmp_path):
    async def scenario():
        host = Host(tmp_path, "a")
        host.perform("a", "read_file", path="a/" * 5000)
        return await host.finish()

    assert "4,096 characters" in asyncio.run(scenario())[0].result.text


def test_a_diff_too_long_to_send_fails_its_call_and_leaves_the_host_alive(warm):
    # Each of these bytes is shown as four, before and after.
    warm.write({"blob": b"x".ljust(limits.TOOL_FILE_BYTES, b"\xff")})
    warm.model.play(calling("edit_file", path="blob", old_text="x", new_text="y"), "Done.")

    assert warm.chat("--authority", "ask")["approvals"] == []
    assert "too long to show" in tool_results(warm.model.requests[-1])[0]


def test_slow_searches_hold_up_neither_another_attempt_nor_the_end_of_their_own(tmp_path, monkeypatch):
    may_end = threading.Event()
    monkeypatch.setattr(reading, "search_files", lambda *_: may_end.wait() and "found")

    async def scenario():
        host = Host(tmp_path, "slow", "other")
        for _ in range(limits.OPEN_TOOL_CALLS):
            host.perform("slow", "search_files", pattern="x")
        try:
            host.perform("other", "list_files")
            assert (await host.reply()).result.text == "[no files]"

            host.order("slow", close=True)
            for _ in range(limits.OPEN_TOOL_CALLS):
                assert "the turn ended" in (await host.reply()).result.text
            assert (await host.reply()).closed
        finally:
            may_end.set()
        await host.finish()

    asyncio.run(scenario())


@pytest.mark.parametrize("caches", ["", "PYTHONPYCACHEPREFIX=../elsewhere"])
def test_a_check_never_runs_the_cached_code_of_the_check_before(tmp_path, caches):
    root = tmp_path / "root"
    root.mkdir()

    async def scenario():
        host = Host(root, "a")
        for version in "123":
            (root / "answer.py").write_text(f"print({version})")
            host.perform("a", "check", command=f"{caches} {sys.executable} -S -c 'import answer'", timeout=PATIENCE_S)
            assert (await host.reply()).result.text == f"{version}\n[exit code 0]"
        await host.finish()

    asyncio.run(scenario())


@pytest.mark.parametrize(
    ("name", "written", "is_at_risk"),
    [
        ("a.txt", 100.1, False),
        ("a.py", 99.9, False),
        ("a.py", 100.1, True),
        ("a.cache", 100.6, True),
        ("__pycache__/a.cpython-311.pyc", 100.6, False),
    ],
)
def test_a_quick_check_waits_only_if_it_may_have_left_a_stale_cache(tmp_path, name, written, is_at_risk):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).touch()
    os.utime(tmp_path / name, (written, written))

    assert stale_caches.may_have_cached(str(tmp_path), began=100.5, give_up_at=math.inf) is is_at_risk


def test_a_quick_check_waits_if_python_cached_a_fresh_script_that_has_no_suffix(tmp_path):
    (tmp_path / "__pycache__").mkdir()
    (tmp_path / "tool").touch()
    os.utime(tmp_path / "tool", (100.1, 100.1))

    assert stale_caches.may_have_cached(str(tmp_path), began=100.5, give_up_at=math.inf)
