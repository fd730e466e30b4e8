"""What a dry run tries: each distinct worktree, set-up, check and engine, by the calls that a job would make."""

import asyncio
import time
import uuid
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Hashable, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from supervisor_kernel.attempts import lifecycle
from supervisor_kernel.attempts.runner import Attempts, OwnCommand
from supervisor_kernel.db.database import Database
from supervisor_kernel.hosts.host import Host
from supervisor_kernel.jobs import refusals
from supervisor_kernel.jobs.commands import JobWorktree, own_command
from supervisor_kernel.jobs.nodes.records import move_session
from supervisor_kernel.jobs.nodes.seating import Seating
from supervisor_kernel.jobs.nodes.visit import Visit
from supervisor_kernel.jobs.submitting import session_for
from supervisor_kernel.sessions import store as sessions
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import SupervisorError, WrongStatus
from supervisor_proto.runtime.records.job_status import passed
from supervisor_proto.runtime.text import one_line
from supervisor_proto.runtime.words import format_duration
from supervisor_proto.v1 import jobs_pb2 as api
from supervisor_proto.v1 import worktrees_pb2 as git
from supervisor_proto.v1.common_pb2 import AUTHORITY_READ_ONLY, TOOL_KIND_READ, Environment
from supervisor_proto.v1.jobs_pb2 import Job, JobEngine, Probe
from supervisor_proto.v1.records_pb2 import ATTEMPT_STATUS_COMPLETED, Attempt
from supervisor_proto.v1.sessions_pb2 import RunTurnRequest

_QUESTION = "This only tests the connection. Use no tool, and answer with the one word: ready"


class Stopped(WrongStatus):
    """Its caller or the kernel is leaving."""


def by_place(jobs: Iterable[Job]) -> list[list[Job]]:
    """In groups whose worktrees would be the same once they were set up."""

    def conditions(job: Job) -> Hashable:
        spec = job.spec
        commands = spec.setup, spec.teardown
        return spec.settings.root, spec.in_place, job.place.base, tuple(spec.copy), commands, _surroundings_of(job)

    return _grouped(jobs, conditions)


class Prober:
    def __init__(
        self,
        db: Database,
        host: Host,
        attempts: Attempts,
        seating: Seating,
        environment: Environment,
        tell: Callable[[Probe], None],
    ) -> None:
        self._db, self._host, self._attempts, self._environment, self._tell = db, host, attempts, environment, tell
        self._seating = seating
        self._stopping = asyncio.Event()
        self._engines_tried: set[Hashable] = set()

    def stop(self) -> None:
        self._stopping.set()

    async def try_place(self, sharing: Sequence[Job], everyone: Sequence[Job], *, skip_engines: bool) -> None:
        """Everything runs in the place of the first of `sharing`."""
        first = sharing[0]
        worktree = JobWorktree(self._db, self._host, first, self._environment)
        async with AsyncExitStack() as stack:
            async with self._probing(Probe(kind=api.PROBE_KIND_WORKTREE), sharing) as probe:
                request = git.PreparePlaceRequest(workspace=worktree.workspace, place=first.place, copy=first.spec.copy)
                first.place.base = (await worktree.call(lambda stub: stub.PreparePlace(request))).base
                if first.spec.HasField("cluster"):
                    worktree = await stack.enter_async_context(self._visiting(first))
            if not probe.error:
                await self._try_in(worktree, sharing, everyone, skip_engines=skip_engines)

    @asynccontextmanager
    async def _visiting(self, job: Job) -> AsyncIterator[Visit]:
        seat = await self._seating.seat_for_a_dry_run(job, self._environment)
        visit = Visit(self._db, self._host, seat.host, job, self._environment)
        try:
            arrival = await visit.arrive(job)
            await self._db.write(move_session, job.session, arrival.host, arrival.root)
            yield visit
        finally:
            seat.release()
            # What cannot be removed now is swept away when the node is next used.
            with suppress(SupervisorError):
                await visit.remove(job)

    async def _try_in(
        self, worktree: JobWorktree, sharing: Sequence[Job], everyone: Sequence[Job], *, skip_engines: bool
    ) -> None:
        first = worktree.seen(sharing[0])
        await self._try_commands(worktree, [worktree.seen(job) for job in sharing])
        for job in [] if skip_engines else sharing:
            await self._try_engines(worktree, first, job, everyone)
        if first.spec.teardown and first.place.branch:
            teardown = Probe(kind=api.PROBE_KIND_TEARDOWN, command=first.spec.teardown)
            async with self._probing(teardown, sharing) as probe:
                await self._run(worktree, first, "teardown", probe)

    async def _try_engines(self, worktree: JobWorktree, first: Job, job: Job, everyone: Sequence[Job]) -> None:
        for engine, seen in zip(_engines_of(job), _engines_of(worktree.seen(job)), strict=True):
            key = _engine_key(job, engine)
            if key in self._engines_tried:
                continue
            self._engines_tried.add(key)
            users = [each for each in everyone if key in (_engine_key(each, one) for one in _engines_of(each))]
            async with self._probing(Probe(kind=api.PROBE_KIND_ENGINE, engine=seen), users) as probe:
                await self._ask(worktree, _in_place_of(first, worktree.seen(job)), probe)

    async def _try_commands(self, worktree: JobWorktree, sharing: Sequence[Job]) -> None:
        first = sharing[0]
        if first.spec.setup:
            async with self._probing(Probe(kind=api.PROBE_KIND_SETUP, command=first.spec.setup), sharing) as probe:
                await self._run(worktree, first, "setup", probe)
            if not passed(probe.run):
                return
        checked = (job for job in sharing if job.spec.check)
        for same in _grouped(checked, lambda job: (job.spec.check, *job.spec.proof.junit)):
            async with self._probing(Probe(kind=api.PROBE_KIND_CHECK, command=same[0].spec.check), same) as probe:
                await self._run(worktree, _in_place_of(first, same[0]), "check", probe)

    @asynccontextmanager
    async def _probing(self, probe: Probe, jobs: Sequence[Job]) -> AsyncIterator[Probe]:
        """Tells of its beginning and its end. A refusal or a fault on the way becomes its `error`."""
        self._check_not_stopped()
        probe.jobs.extend(job.job_id for job in jobs)
        begun, began_s = Probe(), time.monotonic()
        begun.CopyFrom(probe)
        self._tell(begun)
        try:
            yield probe
        except SupervisorError as error:
            probe.error = one_line(str(error), 600)
        self._check_not_stopped()
        probe.has_ended, probe.duration_ms = True, round((time.monotonic() - began_s) * 1000)
        self._tell(probe)

    async def _run(self, worktree: JobWorktree, job: Job, tool: str, probe: Probe) -> None:
        text, environment = await worktree.begin(job, git.ACTOR_SET_UP, probe.command)
        ran = await worktree.run(job, own_command(job, tool, text, uuid.uuid4().hex), environment, self._see_through)
        probe.refusals.extend(refusals.by_sandbox(ran.attempt))
        await worktree.commit(job, f"changes made by the {tool}", after_own_command=True)
        probe.run.CopyFrom(worktree.command_run(job, ran, "", is_base=True))
        probe.report_problem = ran.report.problem if ran.report else ""

    async def _see_through(self, command: OwnCommand, environment: Environment) -> Attempt:
        await self._attempts.start_own_command(command, environment)
        return await self._wait_for(command.attempt_id)

    async def _ask(self, worktree: JobWorktree, job: Job, probe: Probe) -> None:
        """One turn that can only read. Nothing less shows that the login works and that the model exists."""
        host = sessions.get_session(self._db.read, job.session).host
        job.session = f"{job.session}.engine-{len(self._engines_tried)}"
        job.spec.settings.authority = AUTHORITY_READ_ONLY
        job.spec.settings.ClearField("tools")
        _, environment = await worktree.begin(job, git.ACTOR_UNSPECIFIED, "")
        # An agent with its own tools cannot be held to reading.
        probe.engine.engine.own_tools = False
        session = await session_for(worktree.host, job, probe.engine, environment)
        session.job_id, session.host = job.job_id, host
        readers = [tool for tool in session.manifest.tools if tool.kind == TOOL_KIND_READ]
        del session.manifest.tools[:]
        session.manifest.tools.extend(readers)
        await self._db.write(sessions.create_session, session)

        request = RunTurnRequest(session=session.name, prompt=_QUESTION, options=job.spec.options)
        request.environment.CopyFrom(environment)
        # An outage is to be reported at once, and not retried.
        request.options.unattended = request.options.waits_out_outages = True
        started = await self._attempts.start_turn(request, by_owner=True)
        attempt = await self._wait_for(started.attempt_id, limits.DRY_RUN_ENGINE_MS)
        probe.refusals.extend(refusals.by_sandbox(attempt))
        if attempt.status != ATTEMPT_STATUS_COMPLETED:
            probe.error, probe.failure = one_line(attempt.error, 600) or "Its turn failed.", attempt.failure

    async def _wait_for(self, attempt_id: str, timeout_ms: int | None = None) -> Attempt:
        ended = asyncio.create_task(self._attempts.ended(attempt_id))
        stopping = asyncio.create_task(self._stopping.wait())
        timeout_s = timeout_ms and timeout_ms / 1000
        await asyncio.wait([ended, stopping], timeout=timeout_s, return_when=asyncio.FIRST_COMPLETED)
        stopping.cancel()
        if not ended.done():
            is_late = timeout_ms and not self._stopping.is_set()
            why = f"It gave no answer in {format_duration(timeout_ms or 0)}." if is_late else "The dry run was stopped."
            await self._db.write_when_possible(lifecycle.stop, attempt_id, why)
        return await ended

    def _check_not_stopped(self) -> None:
        if self._stopping.is_set():
            raise Stopped("The dry run was stopped before its end.")


def _in_place_of(first: Job, job: Job) -> Job:
    """The first job, with the other's settings."""
    borrowed = Job()
    borrowed.CopyFrom(first)
    borrowed.spec.CopyFrom(job.spec)
    return borrowed


def _engines_of(job: Job) -> list[JobEngine]:
    return [*job.engines, *([job.reviewer] if job.HasField("reviewer") else [])]


def _engine_key(job: Job, engine: JobEngine) -> Hashable:
    return engine.engine.SerializeToString(), engine.worker.SerializeToString(), _surroundings_of(job)


def _surroundings_of(job: Job) -> Hashable:
    return job.spec.settings.sandbox.SerializeToString(), job.spec.cluster.SerializeToString(deterministic=True)


def _grouped(jobs: Iterable[Job], key: Callable[[Job], Hashable]) -> list[list[Job]]:
    groups = defaultdict(list)
    for job in jobs:
        groups[key(job)].append(job)
    return list(groups.values())
