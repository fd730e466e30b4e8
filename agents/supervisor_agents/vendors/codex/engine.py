"""Codex's app-server as a managed engine: its loop and its login, our tools.

Its own tools are turned off (lockdown.py), and ours are offered in their place, so every call goes through the kernel's
journal. That is not taken on trust. Any sign that Codex has acted by itself is sent as a claim, at which the kernel
ends the turn and no longer calls the session managed.

With --codex-native it keeps its own tools, runs in our sandbox in place of its own, and is external from the start.

Each turn forks from the last Codex turn that the kernel committed, so a lost turn is never seen again.
"""

import asyncio
import json
import tempfile
from typing import Any

from acp import RequestError

from supervisor_agents.drivers import faults
from supervisor_agents.drivers.agent_process import agent_process, output_of
from supervisor_agents.drivers.agents_md import read_instructions
from supervisor_agents.drivers.handover import prompt_text
from supervisor_agents.drivers.json_rpc import Peer, describe_error
from supervisor_agents.drivers.listings import Listing, listing_of
from supervisor_agents.drivers.slash_commands import invocation_in
from supervisor_agents.drivers.turn import Turn, TurnFailed
from supervisor_agents.frames import Frame, count_at, dig, list_at, parse_frame, text_at, to_text
from supervisor_agents.vendors.codex import errors, lockdown, skills
from supervisor_agents.vendors.codex.command_rules import CommandRules
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.rpc import tracing
from supervisor_proto.runtime.text import one_line
from supervisor_proto.runtime.version import __version__
from supervisor_proto.v1.common_pb2 import (
    ROLE_TOOL,
    TOOL_KIND_COMMAND,
    TOOL_KIND_UNSPECIFIED,
    TOOL_KIND_WRITE,
    AgentIdentity,
    Binding,
    Claim,
    EngineSpec,
    FailureKind,
    Message,
    ToolCall,
    Usage,
)
from supervisor_proto.v1.engine_pb2 import Answer

# Codex tells the model that its sandbox is read-only, which is true only of the tools that we have taken away.
_INSTRUCTIONS = (
    "Your built-in tools are turned off. Act only through the tools that you are given, which work in the workspace "
    "whatever the sandbox notes say, and ask the user for approval themselves where they need it."
)


_KINDS = {"commandExecution": TOOL_KIND_COMMAND, "fileChange": TOOL_KIND_WRITE}


async def run(turn: Turn) -> Binding | None:
    with tracing.span("codex session"):
        if turn.manifest.engine.own_tools:
            # It loads a repository's config, hooks and MCP servers only if it trusts the repository.
            trusted = ", ".join(
                f'{json.dumps(str(each))} = {{trust_level = "trusted"}}' for each in turn.context.folders
            )
            return await _play(turn, [f"projects={{{trusted}}}"])
        catalog = lockdown.catalog_without_tools(await output_of(turn, ["debug", "models", "--bundled"]))
        with tempfile.NamedTemporaryFile("w", prefix="codex-models-", suffix=".json") as file:
            file.write(catalog)
            file.flush()
            return await _play(turn, lockdown.settings(file.name))


async def _play(turn: Turn, settings: list[str]) -> Binding | None:
    client, flags = _Client(turn), [word for setting in settings for word in ("-c", setting)]
    async with (
        agent_process(turn, ["app-server", *flags, *turn.start.worker.args]) as process,
        Peer(process, client.on_notification, client.on_request) as codex,
    ):
        try:
            return await client.converse(codex)
        except RequestError as error:
            raise TurnFailed(f"Codex refused a request: {describe_error(error)}.") from None


class _Client:
    def __init__(self, turn: Turn) -> None:
        self._turn = turn
        self._thread_id = ""
        self._listing: Listing | None = None
        self._limit_resets_s = 0
        # A fork repeats its parent's usage, which only the turn's id tells from ours.
        self._turn_id = ""
        self._streamed_items: set[str] = set()
        self._completed: asyncio.Future[Any] = asyncio.Future()
        self._command_rules = CommandRules(turn)
        self._sending_call = asyncio.Lock()
        self._give_up_timer: asyncio.TimerHandle | None = None
        self._last_call: asyncio.Future[None] | None = None

    async def converse(self, codex: Peer) -> Binding | None:
        client_info = {
            "clientInfo": {"name": "agent-supervisor", "version": __version__},
            "capabilities": {"experimentalApi": True},
        }
        greeting = await codex.request("initialize", client_info)
        await codex.notify("initialized", {})
        account = await codex.request("account/read", {})
        if dig(account, "requiresOpenaiAuth") and not dig(account, "account"):
            raise TurnFailed("Codex wants a login. Run `codex login`.", FailureKind.FAILURE_KIND_AUTHENTICATION)
        config = dig(await codex.request("config/read", {"cwd": self._turn.manifest.root}), "config")
        resumed = await self._open_thread(codex, config)
        version = text_at(greeting, "userAgent").partition("/")[2].partition(" ")[0]
        await self._turn.identify(
            AgentIdentity(name="Codex", version=one_line(version), external_session_id=self._thread_id)
        )

        prompt = await self._prompt(codex, config, resumed=resumed)
        effort = self._turn.manifest.engine.reasoning
        await codex.request("turn/start", {"threadId": self._thread_id, "input": prompt, "effort": effort})
        ended = await codex.wait_for(self._completed)
        if text_at(ended, "status") != "completed":
            error = dig(ended, "error") or {"message": f"the turn was {text_at(ended, 'status')}"}
            raise errors.failure(errors.fault_of(error, self._limit_resets_s))
        binding = Binding(external_session_id=self._thread_id, external_turn_id=text_at(ended, "id"))
        return None if self._turn.start.ephemeral else binding

    async def _prompt(self, codex: Peer, user_config: Any, *, resumed: bool) -> list[Frame]:
        turn = self._turn
        instructions = ""
        # A resumed thread already has the instructions, and with its own tools Codex reads them itself.
        if not resumed and not turn.manifest.engine.own_tools:
            other_names = [str(name) for name in list_at(user_config, "project_doc_fallback_filenames")]
            parts = [await read_instructions(turn, other_names), await skills.of_repository(turn, codex)]
            instructions = "\n\n".join(filter(None, parts))
        invocation = invocation_in(turn)
        skill = await skills.named_by(invocation, turn, codex) if invocation else None
        if not (invocation and skill):
            return [{"type": "text", "text": prompt_text(turn, resumed=resumed, instructions=instructions)}]
        request = f"${invocation.name} {invocation.arguments}\n\n{invocation.note}".strip()
        text = prompt_text(turn, resumed=resumed, instructions=instructions, request=request)
        return [{"type": "text", "text": text}, skill]

    async def _open_thread(self, codex: Peer, user_config: Any) -> bool:
        """True if it continues Codex's own copy of the conversation."""
        manifest, binding = self._turn.manifest, self._turn.start.binding
        settings = {
            "cwd": manifest.root,
            "model": manifest.engine.model or None,
            # With these two, any tool of its own that is left over can change nothing.
            "approvalPolicy": "never",
            "sandbox": "read-only",
            "config": lockdown.thread_config(user_config, self._turn),
            "developerInstructions": "\n\n".join(filter(None, [_INSTRUCTIONS, manifest.system_prompt])),
        }
        if manifest.engine.own_tools:
            settings |= {"sandbox": "danger-full-access", "developerInstructions": manifest.system_prompt or None}
        if binding.external_session_id:
            branch = {
                "threadId": binding.external_session_id,
                "lastTurnId": binding.external_turn_id,
                "excludeTurns": True,
            }
            try:
                await self._take_thread(await codex.request("thread/fork", settings | branch))
                return True
            except RequestError as error:
                self._turn.notice(
                    f"Codex could not branch its thread ({describe_error(error)}), and is given the history instead."
                )
        tools = [
            {
                "type": "function",
                "name": tool.name,
                "description": tool.description,
                "inputSchema": json.loads(tool.arguments_schema),
            }
            for tool in manifest.tools
        ]
        fresh = settings | {"dynamicTools": tools, "ephemeral": self._turn.start.ephemeral}
        await self._take_thread(await codex.request("thread/start", fresh))
        return False

    async def _take_thread(self, opened: Any) -> None:
        """Only now is it known which model Codex has chosen."""
        self._thread_id, model = text_at(opened, "thread", "id"), text_at(opened, "model")
        self._listing = await asyncio.to_thread(listing_of, EngineSpec(model=model))
        if self._turn.start.needs_cost and not self._listing:
            table = self._turn.manifest.engine.model or "codex"
            raise TurnFailed(
                f"--max-cost cannot be enforced: no price is known for Codex's model {one_line(model)!r}. "
                f'Give its prices in the config file under [prices."{table}"], or use --max-tokens.'
            )

    def on_notification(self, method: str, params: Any) -> None:
        if not self._turn.is_identified or self._is_of_a_subagent(params):
            return
        match method:
            case "turn/started" if not self._turn_id:
                self._turn_id = text_at(params, "turn", "id")
            case "item/agentMessage/delta":
                self._say(text_at(params, "itemId"), text_at(params, "delta"))
            case "item/reasoning/summaryTextDelta" | "item/reasoning/textDelta":
                self._turn.think(text_at(params, "delta"))
            case "item/started" | "item/completed":
                self._take_item(dig(params, "item"), completed=method == "item/completed")
            case "thread/tokenUsage/updated" if text_at(params, "turnId") == self._turn_id:
                last = dig(params, "tokenUsage", "last")
                usage = Usage(input_tokens=count_at(last, "inputTokens"), output_tokens=count_at(last, "outputTokens"))
                usage.cached_input_tokens = count_at(last, "cachedInputTokens")
                usage.cache_write_tokens = count_at(last, "cacheWriteInputTokens")
                if self._listing:
                    self._listing.estimate(usage)
                self._turn.add_usage(usage)
            case "account/rateLimits/updated":
                windows = [dig(params, "rateLimits", name) for name in ("primary", "secondary")]
                spent = [count_at(each, "resetsAt") for each in windows if count_at(each, "usedPercent") >= 100]
                self._limit_resets_s = max(spent, default=0)
            case "error" if dig(params, "willRetry"):
                self._take_retry(dig(params, "error"))
            case "turn/completed" if text_at(params, "threadId") == self._thread_id and not self._completed.done():
                self._completed.set_result(dig(params, "turn"))

    async def on_request(self, method: str, params: Any) -> Frame:
        if method != "item/tool/call":
            if "approval" in method.lower() or method.startswith("mcpServer/"):
                self._report_own_tool_use(text_at(params, "itemId"), method, params, "pending")
            raise RequestError.method_not_found(method)
        call = ToolCall(
            call_id=text_at(params, "callId"), tool=text_at(params, "tool"), arguments=to_text(dig(params, "arguments"))
        )
        earlier, recorded = self._last_call, asyncio.Future[None]()
        self._last_call = recorded
        answer = await self._call_unless_forbidden(call)
        # Parallel calls join the conversation in the order that they were made.
        if earlier:
            await earlier
        self._turn.end_message([call])
        self._turn.add_message(Message(role=ROLE_TOOL, call_id=call.call_id, text=answer.text))
        recorded.set_result(None)
        return {"success": answer.ok, "contentItems": [{"type": "inputText", "text": answer.text}]}

    def _is_of_a_subagent(self, params: Any) -> bool:
        return self._turn.manifest.engine.own_tools and text_at(params, "threadId") not in ("", self._thread_id)

    async def _call_unless_forbidden(self, call: ToolCall) -> Answer:
        command = text_at(parse_frame(call.arguments.encode()), "command") if call.tool == "terminal" else ""
        # The lock is fair, so calls reach the journal in the order that they were made.
        async with self._sending_call:
            if refusal := await self._command_rules.refusal(command):
                self._turn.notice(refusal)
                return Answer(text=refusal)
            answering = self._turn.call_tool(call)
        return await answering

    def _take_retry(self, error: Any) -> None:
        fault = errors.fault_of(error, self._limit_resets_s)
        self._turn.notice(f"Codex is retrying by itself, after: {one_line(fault.said, 300)}")
        # It waits as long as the provider asks, and does not say how long that is. A failure to connect is left to
        # finish its few retries, at the end of which Codex tries HTTPS where WebSockets are blocked.
        may_wait_long = fault.kind == faults.RATE_LIMITED or (fault.kind == faults.OUTAGE and fault.status)
        if self._turn.waits_out_outages and may_wait_long and not self._give_up_timer:
            loop = asyncio.get_running_loop()
            self._give_up_timer = loop.call_later(limits.BLIP_S, self._turn.give_up, errors.failure(fault))

    def _say(self, item_id: str, text: str) -> None:
        if item_id not in self._streamed_items:
            self._turn.break_paragraph()
            self._streamed_items.add(item_id)
        self._turn.say(text)

    def _take_item(self, item: Any, *, completed: bool) -> None:
        kind, item_id = text_at(item, "type"), text_at(item, "id")
        self._turn.note_progress()
        if self._give_up_timer:
            self._give_up_timer.cancel()
            self._give_up_timer = None
        if kind not in lockdown.HARMLESS_ITEMS:
            ending = "failed" if text_at(item, "status") in ("failed", "declined") else "completed"
            self._report_own_tool_use(item_id, kind, item, ending if completed else "in_progress")
        elif kind == "agentMessage" and completed and item_id not in self._streamed_items:
            self._say(item_id, text_at(item, "text"))

    def _report_own_tool_use(self, call_id: str, title: str, details: Any, status: str) -> None:
        """The kernel ends a managed turn at its first claim, and takes its tier away."""
        claim = Claim(call_id=call_id, title=title, status=status, kind=_KINDS.get(title, TOOL_KIND_UNSPECIFIED))
        command = text_at(details, "command")
        claim.arguments = to_text({"command": command} if command else details)
        claim.output = text_at(details, "aggregatedOutput")
        self._turn.claim(claim)
