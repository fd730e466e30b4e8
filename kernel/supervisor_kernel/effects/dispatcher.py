"""Takes an attempt's tool calls through authority, the journal and the tool host.

Guarantee 1, journal first, is kept in `_perform`. The tool host is given a call only after the commit that marks it
`dispatched` has been synced. Logging afterwards would be simpler, but a crash in between would leave a command that ran
and no trace of it. This way the worst case is a record of something that may not have run.

Once dispatched, a call is never cancelled, because its receipt is the only evidence of what it did. To stop it, the
tool host is told to close, and it then sends that receipt.
"""

import asyncio
import uuid
from collections.abc import Awaitable, Callable, Collection

from supervisor_kernel.db.database import Database, now_ms
from supervisor_kernel.effects import approvals, rules, store
from supervisor_kernel.effects.rules import Decision, Verdict
from supervisor_kernel.hosts.tool_stream import AttemptTools
from supervisor_proto.runtime.rpc import tracing
from supervisor_proto.runtime.rpc.tasks import Tasks
from supervisor_proto.runtime.system.crash_points import crash_point
from supervisor_proto.runtime.text import one_line
from supervisor_proto.runtime.words import word
from supervisor_proto.v1.common_pb2 import PERMISSION_POLICY_DENY, Authority, Manifest, ToolCall
from supervisor_proto.v1.engine_pb2 import PermissionRequest
from supervisor_proto.v1.records_pb2 import Approval, Attempt, Effect, EffectStatus
from supervisor_proto.v1.tool_host_pb2 import CommandQuestion, ToolOrder

# How soon a timeout is noticed after the machine has slept through it.
_CLOCK_CHECK_S = 5.0


class Dispatcher:
    def __init__(
        self,
        db: Database,
        attempt: Attempt,
        manifest: Manifest,
        tools: AttemptTools,
        *,
        known_tools: Collection[str],
        delegate: Callable[[Effect], Awaitable[Effect]],
        on_error: Callable[[BaseException], object],
    ) -> None:
        self._db, self._attempt, self._tools = db, attempt, tools
        self._kinds = {tool.name: tool.kind for tool in manifest.tools}
        self._known_tools = known_tools
        self._delegate = delegate
        # A call may be cancelled at any await. One that is dispatched moves to the second group, to get its receipt.
        self._calls = Tasks(on_error)
        self._in_flight = Tasks(on_error)
        self._last_mutation: list[asyncio.Task[Effect]] = []

    def __len__(self) -> int:
        return len(self._calls) + len(self._in_flight)

    def call(self, call: ToolCall) -> asyncio.Task[Effect]:
        """Reads run side by side. A write or a command waits for all earlier calls, and later ones wait for it.

        The task is the dispatcher's, and nobody else may cancel it.
        """
        draft = Effect(effect_id=uuid.uuid4().hex, attempt_id=self._attempt.attempt_id, call_id=call.call_id)
        draft.tool, draft.arguments = call.tool, call.arguments
        if call.tool in self._kinds:
            draft.kind = self._kinds[call.tool]
        mutates = draft.kind in rules.MUTATING
        earlier = [*self._calls, *self._in_flight] if mutates else self._last_mutation
        task = self._calls.start(self._run_after(earlier, draft))
        if mutates:
            self._last_mutation = [task]
        return task

    async def run_planned(self, effect: Effect) -> Effect:
        """Run an effect that no model asked for."""
        return await asyncio.shield(self._calls.start(self._run_planned(effect)))

    async def permit(self, request: PermissionRequest) -> Approval:
        policy = self._attempt.worker.permissions
        decision = Decision(rules.verdict(self._attempt.authority, request.kind, policy))
        if request.kind == rules.COMMAND and policy != PERMISSION_POLICY_DENY:
            decision = await self._decide_command(decision.verdict, request.summary, request.directory)
        approval = await self._db.write(approvals.ask_for_agent, self._attempt.attempt_id, request, decision)
        return await self._answered(approval)

    async def close(self) -> bool:
        """Start nothing more and collect the receipts. True once the tool host is known to have stopped."""
        await self._calls.cancel()
        stopped = await self._tools.close()
        await self._in_flight.wait()
        return stopped

    async def _run_planned(self, effect: Effect) -> Effect:
        """A write is planned afresh, against the file as it is now."""
        write = None
        if effect.kind in rules.MUTATING:
            plan = await self._tools.request(ToolOrder(plan=effect))
            if not plan.ok:
                return await self._db.write(store.record_receipt, plan)
            write = plan.write
        return await self._perform(self._db.write(store.dispatch, effect.effect_id, write))

    async def _run_after(self, earlier: list[asyncio.Task[Effect]], draft: Effect) -> Effect:
        # Only if need be: an extra trip round the event loop would let a later call be journaled first.
        if any(not task.done() for task in earlier):
            await asyncio.wait(earlier)
        name = draft.tool if draft.kind else "unknown"
        attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}
        with tracing.span(f"execute_tool {name}", attributes | {"supervisor.effect.id": draft.effect_id}) as late:
            effect = await self._run(draft)
            late["supervisor.effect.status"] = word(EffectStatus, effect.status)
        return effect

    async def _run(self, draft: Effect) -> Effect:
        if draft.tool not in self._kinds:
            return await self._refuse_absent_tool(draft)
        if draft.kind in rules.DELEGATING:
            return await self._delegate(draft)
        if draft.kind in rules.MUTATING:
            decision = Decision(rules.verdict(self._attempt.authority, draft.kind))
            plan = await self._tools.request(ToolOrder(plan=draft, summarize=decision.verdict is not Verdict.ALLOW))
            if not plan.ok:
                return await self._db.write(store.journal, draft, rules.FAILED, plan.text)
            if plan.HasField("write"):
                draft.write.CopyFrom(plan.write)
            if draft.kind == rules.COMMAND:
                decision = await self._decide_command(decision.verdict, plan.text)
            if decision.verdict is not Verdict.ALLOW:
                return await self._run_if_approved(draft, plan.text, decision)
        return await self._perform(self._db.write(store.journal, draft, rules.DISPATCHED))

    async def _refuse_absent_tool(self, draft: Effect) -> Effect:
        offered = f"The tools of this session are: {', '.join(self._kinds) or 'none'}."
        if draft.tool in self._known_tools:
            authority = word(Authority, self._attempt.authority)
            refusal = f"{draft.tool} is denied in this session, whose authority is {authority}. {offered}"
            return await self._db.write(store.journal, draft, rules.DENIED, refusal)
        refusal = f"Unknown tool {one_line(draft.tool)!r}. {offered}"
        return await self._db.write(store.journal, draft, rules.FAILED, refusal)

    async def _run_if_approved(self, draft: Effect, summary: str, decision: Decision) -> Effect:
        approval = await self._answered(await self._db.write(approvals.ask_about_effect, draft, summary, decision))
        if approval.status != approvals.ALLOWED:
            return store.get(self._db.read, draft.effect_id)
        crash_point("after_approval")
        return await self._perform(self._db.write(store.dispatch, draft.effect_id))

    async def _answered(self, approval: Approval) -> Approval:
        approval_id = approval.approval_id
        while approval.status == approvals.PENDING:
            if (remaining_s := (approval.expires_ms - now_ms()) / 1000) <= 0:
                return await self._db.write(approvals.time_out, approval_id)
            try:
                async with asyncio.timeout(min(remaining_s, _CLOCK_CHECK_S)):
                    await self._db.until(
                        approvals.topic(approval_id),
                        lambda db: approvals.get(db, approval_id).status != approvals.PENDING,
                    )
            except TimeoutError:
                continue
            approval = approvals.get(self._db.read, approval_id)
        return approval

    async def _perform(self, dispatching: asyncio.Future[Effect]) -> Effect:
        self._in_flight.take_current_from(self._calls)
        effect = await dispatching
        crash_point("after_dispatch")
        receipt = await self._tools.request(ToolOrder(perform=effect))
        crash_point("before_receipt")
        return await self._db.write_when_possible(store.record_receipt, receipt)

    async def _decide_command(self, verdict: Verdict, command: str, directory: str = "") -> Decision:
        """Ours and an external agent's alike. The tool host is asked only where its answer could change the verdict."""
        options = self._attempt.options
        if verdict is Verdict.ALLOW or (verdict is Verdict.ASK and rules.is_plainly_allowed(command, options)):
            return Decision(Verdict.ALLOW)
        if not (rules.is_refusal(verdict, options) or options.allow or options.allow_exactly):
            return Decision(verdict)
        question = CommandQuestion(question_id=uuid.uuid4().hex, command=command, directory=directory)
        if verdict is Verdict.ASK:
            question.known.extend(options.allow_exactly)
        judged = await self._tools.request(ToolOrder(judge=question))
        return rules.decide_command(judged.command, verdict, options)
