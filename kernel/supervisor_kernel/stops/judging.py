"""Taking a stop through the goal's check and the Judge service to a verdict."""

import asyncio
import hashlib
from collections.abc import AsyncGenerator
from weakref import WeakValueDictionary

from supervisor_kernel.attempts.opening import given_or_own
from supervisor_kernel.attempts.runner import Attempts, OwnCommand
from supervisor_kernel.db.database import Database
from supervisor_kernel.goals import store as watches
from supervisor_kernel.goals.rules import active_goal
from supervisor_kernel.hosts.host import Host
from supervisor_kernel.hosts.services import Service
from supervisor_kernel.sessions import store as sessions
from supervisor_kernel.stops import own_stops, rules, store
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import Fenced, InvalidArgument, SupervisorError
from supervisor_proto.runtime.rpc import tracing
from supervisor_proto.v1 import judge_pb2 as judge
from supervisor_proto.v1 import stops_pb2 as api
from supervisor_proto.v1.common_pb2 import AUTHORITY_READ_ONLY, Environment, Manifest
from supervisor_proto.v1.judge_pb2_grpc import JudgeServiceStub
from supervisor_proto.v1.records_pb2 import ATTEMPT_STATUS_COMPLETED, Session

_TIMEOUT_S = limits.JUDGE_TIMEOUT_MS_MAX / 1000 + 30


class Judging:
    def __init__(self, db: Database, host: Host, attempts: Attempts, judge: Service) -> None:
        self._db, self._host, self._attempts, self._judge = db, host, attempts, judge
        self._one_at_a_time: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def report(self, request: api.ReportStopRequest) -> AsyncGenerator[api.ReportStopResponse, None]:
        known = store.find_verdict(self._db.read, request.request_id)
        # A client of 0.1.0 reports a stop itself, though RunTurn has now judged it.
        known = known or store.find_verdict(self._db.read, id_after(request.attempt_id))
        if known:
            yield api.ReportStopResponse(verdict=known)
            return
        request.environment.MergeFrom(given_or_own(request.environment))
        if request.attempt_id:
            await self._find_sessions_model(request)
        read = await self._read(request)
        stop = read.stop
        async with self._one_at_a_time.setdefault(stop.session_id, asyncio.Lock()):
            watch = watches.get(self._db.read, stop.session_id)
            if watch.mode == api.WATCH_MODE_OFF:
                return
            goal, question = active_goal(watch), _question(request, stop, watch)
            draft = api.Verdict(verdict_id=request.request_id, session=stop.session_id, stop=stop, goal=goal)
            question.guards_only = bool(goal.check)
            judgement = await self._ask(question)
            if goal.check and not (judgement.stage or judgement.failure):
                yield api.ReportStopResponse(checking=goal.check)
                judgement = await self._check_and_ask(request, goal, question, draft)
            draft.judgement.CopyFrom(judgement)
            draft.judgement.warnings.extend(read.warnings)
            verdict = await self._db.write(store.record, draft, request.directory or stop.directory, request.attempt_id)
        yield api.ReportStopResponse(verdict=verdict)

    async def opinion(self, request: api.ReportStopRequest) -> judge.Judgement:
        """Whether an agent whose check has failed is waiting for a person. No verdict is kept, and no nudge spent.

        The check has settled that the work is not done, so a model is asked only if there is a sign of a question.
        """
        await self._find_sessions_model(request)
        stop = (await self._read(request)).stop
        question = _question(request, stop, api.Watch())
        may_ask_model, question.settings.offline = not question.settings.offline, True
        judgement = await self._ask(question)
        if may_ask_model and rules.may_be_waiting(stop, judgement):
            question.settings.offline = False
            judgement = await self._ask(question)
            await self._db.write(store.count_usage, stop.session_id, judgement)
        return judgement

    async def _find_sessions_model(self, request: api.ReportStopRequest) -> None:
        """With no endpoint set for the judge, a session of ours is judged through its own provider or agent."""
        attempt = sessions.get_attempt(self._db.read, request.attempt_id)
        given = request.settings if request.HasField("settings") else None
        session = sessions.get_session(self._db.read, attempt.session)
        resolved = await self.settings_for(session, request.environment, given)
        request.settings.CopyFrom(resolved.settings)
        request.runtime = request.runtime or resolved.runtime

    async def settings_for(
        self, session: Session, environment: Environment, given: judge.JudgeSettings | None = None
    ) -> judge.ResolveSettingsResponse:
        request = judge.ResolveSettingsRequest(session=session, environment=environment, settings=given)
        return await self._judge.call(
            lambda channel: JudgeServiceStub(channel).ResolveSettings(request, timeout=_TIMEOUT_S)
        )

    async def describe(self, request: judge.DescribeJudgeRequest) -> judge.DescribeJudgeResponse:
        return await self._judge.call(
            lambda channel: JudgeServiceStub(channel).DescribeJudge(request, timeout=_TIMEOUT_S)
        )

    async def _read(self, request: api.ReportStopRequest) -> judge.ReadStopResponse:
        reading = judge.ReadStopRequest(environment=request.environment)
        if request.attempt_id:
            attempt = sessions.get_attempt(self._db.read, request.attempt_id)
            session = sessions.get_session(self._db.read, attempt.session)
            reading.stop.CopyFrom(own_stops.stop_of(self._db.read, session, attempt))
            reading.stop.runtime = request.runtime
        elif request.HasField("hook"):
            reading.hook.CopyFrom(request.hook)
        else:
            raise InvalidArgument("Name the stop: a hook's input, or an attempt.")
        return await self._judge.call(
            lambda channel: JudgeServiceStub(channel).ReadStop(reading, metadata=tracing.metadata(), timeout=_TIMEOUT_S)
        )

    async def _ask(self, question: judge.JudgeStopRequest) -> judge.Judgement:
        try:
            answer = await self._judge.call(
                lambda channel: JudgeServiceStub(channel).JudgeStop(
                    question, metadata=tracing.metadata(), timeout=_TIMEOUT_S
                ),
                # It may have called a model.
                tries=1,
            )
        except SupervisorError as error:
            return _failed(str(error), unfinished=bool(question.goal))
        return answer.judgement

    async def _check_and_ask(
        self, request: api.ReportStopRequest, goal: api.Goal, question: judge.JudgeStopRequest, draft: api.Verdict
    ) -> judge.Judgement:
        timeout_ms = goal.check_timeout_ms or limits.GOAL_CHECK_MS
        try:
            session = draft.session if request.attempt_id else await self._session_for_checks(request, draft.stop)
            # The request's id is the attempt's, so a retry finds the check on record and does not run it again.
            command = OwnCommand(request.request_id, session, "check", goal.check, timeout_ms, request.attempt_id)
            attempt, effect = await self._attempts.effect_of(
                self._attempts.start_own_command(command, request.environment)
            )
        except Fenced as stopped:
            return judge.Judgement(reason=str(stopped))
        except SupervisorError as error:
            return _failed(f"The check could not be run. {error}", unfinished=True)
        draft.check_effect_id = effect.effect_id
        if attempt.status != ATTEMPT_STATUS_COMPLETED:
            return _failed(f"The check did not finish. {attempt.error}", unfinished=True)
        passed = effect.HasField("exit_code") and effect.exit_code == 0
        question.check.CopyFrom(judge.CheckOutcome(command=goal.check, passed=passed, output=effect.result))
        question.guards_only = False
        return await self._ask(question)

    async def _session_for_checks(self, request: api.ReportStopRequest, stop: judge.AgentStop) -> str:
        """A runtime's session is not one of ours, so its checks are journaled in one made for them."""
        root = (await self._host.describe_workspace(request.directory or stop.directory)).root
        name = "checks-" + hashlib.sha256(f"{stop.session_id}\0{root}".encode()).hexdigest()[:12]
        manifest = Manifest(root=root, authority=AUTHORITY_READ_ONLY)
        await self._db.write(sessions.create_session, Session(name=name, manifest=manifest, ephemeral=True))
        return name


def id_after(earlier_id: str) -> str:
    """The id of the verdict on an attempt, or of the nudge that follows a verdict."""
    return hashlib.sha256(earlier_id.encode()).hexdigest()[:32]


def _question(request: api.ReportStopRequest, stop: judge.AgentStop, watch: api.Watch) -> judge.JudgeStopRequest:
    nudged = rules.nudged_so_far(watch, stop)
    return judge.JudgeStopRequest(
        stop=stop,
        settings=request.settings,
        environment=request.environment,
        goal=active_goal(watch).condition,
        nudge_number=len(nudged) + 1,
        budget=watch.budget,
        nudged=nudged,
    )


def _failed(why: str, *, unfinished: bool) -> judge.Judgement:
    return judge.Judgement(reason=f"The stop could not be judged. {why}", failure=why, unfinished=unfinished)
