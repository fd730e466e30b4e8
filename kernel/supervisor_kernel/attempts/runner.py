"""Starts and stops attempts: turns, children, retries and checks. The kernel owns their tasks, never a caller."""

import asyncio
import json
import logging
import uuid
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any, NamedTuple

from supervisor_kernel.attempts import lifecycle
from supervisor_kernel.attempts.lifecycle import Accepted
from supervisor_kernel.attempts.opening import check_holds_no_secret, given_or_own
from supervisor_kernel.attempts.running import Provisions, RunningAttempt
from supervisor_kernel.attempts.workspaces import sandbox_folder, workspace_of
from supervisor_kernel.db.database import Database
from supervisor_kernel.db.transaction import Reader
from supervisor_kernel.delegation import rules as delegation_rules
from supervisor_kernel.delegation import store as delegations
from supervisor_kernel.effects import rules as effect_rules
from supervisor_kernel.effects import store as effects
from supervisor_kernel.hosts.host import Host
from supervisor_kernel.hosts.hosts import Hosts
from supervisor_kernel.sessions import rules, store
from supervisor_proto.runtime.errors import NotFound, SupervisorError, WrongStatus
from supervisor_proto.runtime.rpc import tracing
from supervisor_proto.runtime.rpc.tasks import Tasks
from supervisor_proto.runtime.server.activity import Activity
from supervisor_proto.runtime.system.secrets import Secrets
from supervisor_proto.runtime.text import one_line
from supervisor_proto.runtime.turn import COMPACT
from supervisor_proto.runtime.words import word
from supervisor_proto.v1.common_pb2 import TIER_HOSTED, AgentIdentity, Environment, Tier
from supervisor_proto.v1.effects_pb2 import RetryEffectRequest
from supervisor_proto.v1.git_pb2 import GitBaseline
from supervisor_proto.v1.records_pb2 import (
    ATTEMPT_STATUS_COMPLETED,
    ATTEMPT_STATUS_RUNNING,
    Attempt,
    AttemptStatus,
    Effect,
    Session,
)
from supervisor_proto.v1.sandbox_pb2 import OCCUPANT_CHECK, OCCUPANT_SET_UP
from supervisor_proto.v1.sessions_pb2 import RunTurnRequest, SessionSettings
from supervisor_proto.v1.worktrees_pb2 import Place

log = logging.getLogger(__name__)

_KERNEL_STOPPED = "The kernel was stopped."


class Started(NamedTuple):
    attempt_id: str
    # False for a retried request, which finds its attempt on record.
    is_new: bool


class OwnCommand(NamedTuple):
    attempt_id: str
    session: str
    # Such as "check" or "setup".
    tool: str
    command: str
    timeout_ms: int
    # An attempt of the turn that it follows, so that stopping that turn stops this too.
    continues: str = ""
    # A trial's checkout, to run in that and not in the session's root.
    place: Place | None = None
    # As in Confinement.
    runs_users_code: bool = False


class Attempts:
    def __init__(self, db: Database, hosts: Hosts, activity: Activity) -> None:
        self._db, self._hosts, self._activity = db, hosts, activity
        self._tasks = Tasks(_log_unexpected)
        self._closing = False

    def __len__(self) -> int:
        return self._activity.reasons["attempt"]

    async def start_turn(self, request: RunTurnRequest, *, by_owner: bool = False) -> Started:
        """A child's session takes turns only from its delegation, and a job's from the job. They pass `by_owner`."""
        attempt_id = request.attempt_id or uuid.uuid4().hex
        rules.check_attempt_id(attempt_id)
        rules.check_prompt(request.prompt)
        effect_rules.check_allow_rules(request.options.allow)
        session = store.get_session(self._db.read, request.session)
        environment = given_or_own(request.environment)
        worker = rules.overlaid_worker(session.worker, request.worker)
        secrets = Secrets(environment, worker.api_key_env, *session.key_variables)
        prompt = secrets.redact(request.prompt)
        if self._db.read.has_applied(attempt_id, session.name, prompt) or request.after_cursor:
            return self._on_record(attempt_id)
        if session.job_id and not by_owner:
            raise WrongStatus(f"Session {session.name} belongs to a job. Use `job reply {session.job_id[:8]} TEXT`.")
        if session.parent and not by_owner:
            raise WrongStatus(f"Session {session.name} is a child of {session.parent}, and takes no turns of its own.")
        lifecycle.check_free(session)
        check_holds_no_secret(worker, secrets)

        described, (provisions, baseline) = await asyncio.gather(
            self._host_of(session).describe_engine(session.manifest.engine, worker, environment),
            self._provide(session, attempt_id, environment, secrets),
        )
        rules.check_resumable(session.name, session.manifest, SessionSettings(engine=described.engine))
        engine = await provisions.host.engine.endpoint(session.manifest.engine.address)
        attempt = Attempt(
            attempt_id=attempt_id,
            session=session.name,
            tier=described.tier,
            agent=AgentIdentity(name=described.agent_name),
            worker=described.worker,
            options=secrets.redact_message(rules.filled_options(request.options)),
            turn_id=self._turn_named(request.continues, session),
            login_key=rules.login_key(described),
            is_compaction=described.compacts and prompt.strip() == COMPACT and not by_owner,
        )
        # Whatever the repository's settings run is confined too. A child or a reviewer has only to read.
        attempt.options.repo_settings |= session.sandbox.enabled
        accepted = await self._db.write(
            lifecycle.accept_turn, attempt, prompt, baseline, secrets.redact(request.postscript)
        )
        if not accepted:
            return self._on_record(attempt_id)
        self._launch(accepted, self._running(accepted, provisions).run_turn(engine))
        return Started(attempt_id, is_new=True)

    async def retry_effect(self, request: RetryEffectRequest) -> Effect:
        _, effect = await self.effect_of(self._start_retry(request))
        return effect

    async def _start_retry(self, request: RetryEffectRequest) -> Started:
        attempt_id = request.request_id or uuid.uuid4().hex
        rules.check_attempt_id(attempt_id)
        old = effects.get(self._db.read, request.effect_id)
        if self._db.read.has_applied(attempt_id, "retry", old.effect_id):
            return self._on_record(attempt_id)
        session = store.get_session(self._db.read, old.session)
        if session.parent:
            raise WrongStatus(f"Effect {old.effect_id[:8]} belongs to a child, which is never run again.")
        environment = given_or_own(request.environment)
        secrets = Secrets(environment, session.worker.api_key_env, *session.key_variables)
        provisions, baseline = await self._provide(session, attempt_id, environment, secrets)
        attempt = Attempt(attempt_id=attempt_id, session=session.name, tier=TIER_HOSTED, retry_of=old.effect_id)
        attempt.agent.name = "person"
        if not (planned := await self._db.write(lifecycle.accept_retry, attempt, baseline)):
            return self._on_record(attempt_id)
        accepted, effect = planned
        self._launch(accepted, self._running(accepted, provisions).run_effect(effect))
        return Started(attempt_id, is_new=True)

    async def start_own_command(self, command: OwnCommand, environment: Environment) -> Started:
        attempt_id, session = command.attempt_id, store.get_session(self._db.read, command.session)
        secrets = Secrets(environment, session.worker.api_key_env, *session.key_variables)
        provisions, _ = await self._provide(session, attempt_id, environment, secrets, command)
        attempt = Attempt(attempt_id=attempt_id, session=session.name, tier=TIER_HOSTED, is_own_command=True)
        attempt.turn_id = self._turn_named(command.continues, session)
        attempt.agent.name, attempt.title = "supervisor", one_line(f"{command.tool}: {command.command}")
        draft = Effect(effect_id=uuid.uuid4().hex, attempt_id=attempt_id, tool=command.tool, kind=effect_rules.COMMAND)
        draft.arguments = json.dumps({"command": command.command, "timeout": command.timeout_ms / 1000})
        if not (planned := await self._db.write(lifecycle.accept_own_command, attempt, draft)):
            return self._on_record(attempt_id)
        accepted, effect = planned
        self._launch(accepted, self._running(accepted, provisions).run_effect(effect))
        return Started(attempt_id, is_new=True)

    async def effect_of(self, starting: Coroutine[Any, Any, Started]) -> tuple[Attempt, Effect]:
        """See an attempt with no engine to its end. It is interrupted if the caller goes away."""
        async with self.owned_by_caller(starting) as attempt_id:
            attempt = await self.ended(attempt_id)
        return attempt, next(effects.of_attempt(self._db.read, attempt_id))

    @asynccontextmanager
    async def owned_by_caller(self, starting: Coroutine[Any, Any, Started]) -> AsyncIterator[str]:
        """Yield the attempt's id, and interrupt the attempt if the caller leaves first, however early that is."""

        async def interrupt_if_running() -> None:
            with suppress(SupervisorError):
                attempt_id, is_new = await task
                if is_new and store.get_attempt(self._db.read, attempt_id).status == ATTEMPT_STATUS_RUNNING:
                    await self._db.write(lifecycle.stop, attempt_id, "Its client went away.")

        task = self._tasks.start(starting)
        try:
            yield (await asyncio.shield(task)).attempt_id
        finally:
            self._tasks.start(interrupt_if_running())

    async def ended(self, attempt_id: str) -> Attempt:
        def look(db: Reader) -> Attempt | None:
            attempt = store.get_attempt(db, attempt_id)
            return None if attempt.status == ATTEMPT_STATUS_RUNNING else attempt

        return await self._db.until(store.attempt_topic(attempt_id), look)

    async def remove_sandbox(self, deleted: Session) -> None:
        if deleted.sandbox.enabled and not deleted.job_id:
            await self._hosts.home.remove_sandbox(sandbox_folder(self._hosts.home, deleted))

    async def close(self) -> None:
        self._closing = True
        for attempt in store.running_attempts(self._db.read):
            await self._db.write(lifecycle.stop, attempt.attempt_id, _KERNEL_STOPPED)
        await self._tasks.wait()

    def _host_of(self, session: Session) -> Host:
        return self._hosts.of(store.get_session(self._db.read, session.parent) if session.parent else session)

    def _on_record(self, attempt_id: str) -> Started:
        if not store.find_attempt(self._db.read, attempt_id):
            raise NotFound(f"Attempt {attempt_id} is no longer on record, and was not run again.")
        return Started(attempt_id, is_new=False)

    def _turn_named(self, attempt_id: str, session: Session) -> str:
        if not attempt_id:
            return ""
        if (attempt := store.get_attempt(self._db.read, attempt_id)).session != session.name:
            raise NotFound(f"Attempt {attempt_id} is not one of session {session.name}.", field="continues")
        return rules.turn_of(attempt)

    async def _provide(
        self,
        session: Session,
        attempt_id: str,
        environment: Environment,
        secrets: Secrets,
        command: OwnCommand | None = None,
    ) -> tuple[Provisions, GitBaseline]:
        host, other_place = self._host_of(session), command.place if command else None
        described = await host.describe_workspace(other_place.root if other_place else session.manifest.root)
        if not other_place:
            rules.check_resumable(session.name, session.manifest, SessionSettings(root=described.root))
        scratch = other_place.scratch if other_place else ""
        workspace = workspace_of(
            self._db.read, host, session, attempt_id, secrets, root=described.root, scratch=scratch
        )
        if command and workspace.HasField("confinement"):
            confinement = workspace.confinement
            confinement.occupant = OCCUPANT_SET_UP if command.tool == "setup" else OCCUPANT_CHECK
            confinement.runs_users_code, confinement.is_read_only = command.runs_users_code, False
        baseline = GitBaseline() if command else await host.capture_baseline(workspace)
        known_tools = {delegation_rules.TOOL_NAME, *(tool.name for tool in described.tools)}
        return Provisions(host, environment, secrets, workspace, await host.tool_stream(), known_tools), baseline

    def _running(self, accepted: Accepted, provisions: Provisions) -> RunningAttempt:
        async def delegate(draft: Effect) -> Effect:
            await asyncio.shield(self._tasks.start(self._start_child(draft, accepted.attempt, provisions.environment)))

            def look(db: Reader) -> Effect | None:
                effect = effects.get(db, draft.effect_id)
                return None if effect.status in effect_rules.OPEN else effect

            return await self._db.until(effects.topic(draft.effect_id), look)

        return RunningAttempt(self._db, accepted, provisions, delegate)

    async def _start_child(self, draft: Effect, parent: Attempt, environment: Environment) -> None:
        with self._activity.holding("child"):
            if not (delegation := await self._db.write(delegations.create, draft)):
                return
            prompt = delegation_rules.child_prompt(delegation)
            request = RunTurnRequest(
                session=delegation.child_session, prompt=prompt, options=parent.options, environment=environment
            )
            try:
                await self.start_turn(request, by_owner=True)
            except SupervisorError as error:
                await self._db.write(delegations.fail_to_start, delegation.delegation_id, str(error))

    def _launch(self, accepted: Accepted, running: Coroutine[Any, Any, Attempt]) -> None:
        attempt = accepted.attempt

        async def run() -> None:
            attributes = {
                "gen_ai.operation.name": "invoke_agent",
                "gen_ai.conversation.id": attempt.session,
                "gen_ai.request.model": accepted.session.manifest.engine.model,
                "supervisor.attempt.id": attempt.attempt_id,
            }
            with (
                self._activity.holding("attempt"),
                tracing.span(f"invoke_agent {attempt.agent.name}", attributes) as late,
            ):
                if self._closing:
                    await self._db.write(lifecycle.stop, attempt.attempt_id, _KERNEL_STOPPED)
                late.update(_outcome_attributes(await running))

        self._tasks.start(run())


def _outcome_attributes(attempt: Attempt) -> tracing.Attributes:
    status = word(AttemptStatus, attempt.status)
    log.info("attempt %s of session %s: %s", attempt.attempt_id, attempt.session, status)
    return {
        "gen_ai.agent.name": attempt.agent.name,
        "gen_ai.usage.input_tokens": attempt.usage.input_tokens,
        "gen_ai.usage.output_tokens": attempt.usage.output_tokens,
        "supervisor.tier": word(Tier, attempt.tier),
        "supervisor.attempt.status": status,
        **({} if attempt.status == ATTEMPT_STATUS_COMPLETED else {"error.type": status}),
    }


def _log_unexpected(error: BaseException) -> None:
    # A refusal has gone to whoever asked.
    if not isinstance(error, SupervisorError):
        log.error("an attempt's task failed", exc_info=error)
