"""Telling a person of new items, by their own command and by message. Each is marked first, so none is told twice."""

import asyncio
import json
import logging
import os
import signal
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlencode

from supervisor_kernel.db.database import Database, now_ms
from supervisor_kernel.events import store as events
from supervisor_kernel.inbox import rules, store
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import WrongStatus
from supervisor_proto.runtime.records.json_form import to_json
from supervisor_proto.runtime.server.activity import Activity
from supervisor_proto.runtime.text import one_line
from supervisor_proto.v1.inbox_pb2 import InboxItem

log = logging.getLogger(__name__)

# A busy kernel commits far more often than the inbox is worth reading.
_BETWEEN_LOOKS_S = 0.5
# It reads the URLs, and loads the library that knows each service. The kernel does neither.
_SENDER = (sys.executable, "-P", "-m", "supervisor_clients.messages")


class Notifier:
    def __init__(self, db: Database, activity: Activity, state_file: Path) -> None:
        self._db, self._activity, self._state = db, activity, state_file

    async def run_commands_for_ever(self) -> None:
        while True:
            news = await self._next_news(store.COMMAND)
            with self._activity.holding("notify"):
                for item in news:
                    await self._db.write_when_possible(store.mark_told, store.COMMAND, [item])
                    await self._run_command(item)

    async def send_messages_for_ever(self) -> None:
        while True:
            news = await self._next_news(store.MESSAGES)
            with self._activity.holding("notify"):
                if burst := await self._whole_burst(news):
                    await self._db.write_when_possible(store.mark_told, store.MESSAGES, burst)
                    await self._send_burst(burst)

    async def test(self) -> str:
        """Returns why it failed, if it did."""
        has_command, messaging = store.notify_command(self._db.read), store.messaging(self._db.read)
        if not (has_command or messaging.urls_file):
            raise WrongStatus("There is nowhere to send it. Give --url, or a command.")
        item = InboxItem(kind="test", status="test", title="This is a test", since_ms=now_ms())
        failures = [await self._run_command(item)] if has_command else []
        if messaging.urls_file:
            body = "You will hear when something needs you, and when the queue ends."
            failures.append(await self._send(item.title, body, messaging.link, is_test=True))
        return " ".join(filter(None, failures))

    async def _next_news(self, channel: str) -> list[InboxItem]:
        while True:
            changed = self._db.next_change(events.TOPIC)
            if news := store.not_yet_told(self._db.read, channel, now_ms()):
                return news
            await changed.wait()
            await asyncio.sleep(_BETWEEN_LOOKS_S)

    async def _whole_burst(self, news: list[InboxItem]) -> list[InboxItem]:
        """What is still news once no more has come for a while. What was settled meanwhile is left out."""
        deadline = time.monotonic() + limits.MESSAGE_WAIT_SECONDS
        while True:
            await asyncio.sleep(limits.MESSAGE_QUIET_SECONDS)
            before, news = news, store.not_yet_told(self._db.read, store.MESSAGES, now_ms())
            if news == before or time.monotonic() >= deadline:
                return news

    async def _run_command(self, item: InboxItem) -> str:
        argv = ["/bin/sh", "-c", store.notify_command(self._db.read)]
        failure = await self._run(argv, to_json(item), limits.NOTIFY_SECONDS)
        if failure:
            log.warning("the notify command failed: %s", failure)
        return failure and f"The command failed. {failure}"

    async def _send_burst(self, burst: Sequence[InboxItem]) -> None:
        messaging = store.messaging(self._db.read)
        title, body = rules.as_message(burst, with_details=messaging.with_details)
        link, about = messaging.link, {job_id for item in burst for job_id in item.jobs or [""]}
        if link and len(about) == 1 and all(about):
            link += f"#{urlencode({'job': about.pop()})}"
        await self._send(title, body, link)

    async def _send(self, title: str, body: str, link: str, *, is_test: bool = False) -> str:
        urls_file = store.messaging(self._db.read).urls_file
        message = {"urls_file": urls_file, "title": title, "body": body, "link": link, "is_test": is_test}
        failure = await self._run(_SENDER, message, limits.MESSAGE_SEND_SECONDS)
        if failure:
            log.warning("a message was not delivered: %s", failure)
        await self._db.write_when_possible(store.note_delivery, failure)
        return failure

    async def _run(self, argv: Sequence[str], given: object, timeout_s: int) -> str:
        """Returns why it failed, if it did. The sender prints its reason."""
        process = await asyncio.create_subprocess_exec(
            *argv,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE if argv is _SENDER else None,
            env={**os.environ, "AGENT_SUPERVISOR_STATE": str(self._state)},
            start_new_session=True,
        )
        try:
            said, _ = await asyncio.wait_for(process.communicate(json.dumps(given).encode() + b"\n"), timeout_s)
        except TimeoutError:
            return f"It took more than {timeout_s} s."
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
        if not process.returncode:
            return ""
        return one_line((said or b"").decode(errors="replace"), 300) or f"It exited with code {process.returncode}."
