import uuid
from collections.abc import AsyncIterator
from contextlib import aclosing

from supervisor_kernel.db.database import Database, now_ms
from supervisor_kernel.goals import rules
from supervisor_kernel.goals import store as watches
from supervisor_kernel.sessions import store as sessions
from supervisor_kernel.sessions.rules import check_attempt_id
from supervisor_kernel.stops import store
from supervisor_kernel.stops.judging import Judging
from supervisor_proto.runtime.errors import InvalidArgument
from supervisor_proto.runtime.server.serving import Context
from supervisor_proto.runtime.system.secrets import Secrets
from supervisor_proto.v1 import stops_pb2 as api
from supervisor_proto.v1.judge_pb2 import DescribeJudgeRequest
from supervisor_proto.v1.stops_pb2_grpc import StopServiceServicer

_DAY_MS = 86_400_000


class StopService(StopServiceServicer):
    def __init__(self, db: Database, judging: Judging) -> None:
        self._db, self._judging = db, judging

    async def ReportStop(
        self, request: api.ReportStopRequest, context: Context
    ) -> AsyncIterator[api.ReportStopResponse]:
        request.request_id = request.request_id or uuid.uuid4().hex
        check_attempt_id(request.request_id)
        async with aclosing(self._judging.report(request)) as responses:
            async for response in responses:
                yield response

    async def WithdrawNudge(self, request: api.WithdrawNudgeRequest, context: Context) -> api.WithdrawNudgeResponse:
        return api.WithdrawNudgeResponse(verdict=await self._db.write(store.withdraw, request.verdict_id))

    async def GetWatch(self, request: api.GetWatchRequest, context: Context) -> api.GetWatchResponse:
        return api.GetWatchResponse(watch=watches.get(self._db.read, watches.full_name(self._db.read, request.session)))

    async def FindWatches(self, request: api.FindWatchesRequest, context: Context) -> api.FindWatchesResponse:
        return api.FindWatchesResponse(watches=watches.at_work_in(self._db.read, request.directory, now_ms() - _DAY_MS))

    async def UpdateWatch(self, request: api.UpdateWatchRequest, context: Context) -> api.UpdateWatchResponse:
        session, change = watches.full_name(self._db.read, request.session), request.WhichOneof("change")
        if not change or (not session and change != "mode"):
            raise InvalidArgument("Name a session, and a goal, budget or mode for it.")
        if change == "budget":
            rules.check_budget(request.budget)
        elif change == "goal":
            rules.check_goal(request.goal)
            if Secrets(request.environment).occur_in(request.goal):
                raise InvalidArgument("The goal holds the value of a secret variable, and goals are stored.")
            await self._check_can_be_judged(session, request)
        return api.UpdateWatchResponse(watch=await self._db.write(watches.update, session, request))

    async def ListVerdicts(
        self, request: api.ListVerdictsRequest, context: Context
    ) -> AsyncIterator[api.ListVerdictsResponse]:
        session = watches.full_name(self._db.read, request.session)
        for page in store.verdicts(self._db.read, session, request.last, only_wrong=request.only_wrong):
            yield api.ListVerdictsResponse(verdicts=page)

    async def MarkVerdict(self, request: api.MarkVerdictRequest, context: Context) -> api.MarkVerdictResponse:
        return api.MarkVerdictResponse(
            verdict=await self._db.write(store.mark, request.verdict_id, wrong=request.wrong)
        )

    async def GetJudgeStatus(self, request: api.GetJudgeStatusRequest, context: Context) -> api.GetJudgeStatusResponse:
        status = store.summary(self._db.read, now_ms() - 7 * _DAY_MS)
        status.judge.CopyFrom(await self._judging.describe(request.judge))
        return status

    async def _check_can_be_judged(self, session: str, request: api.UpdateWatchRequest) -> None:
        if not request.goal.condition:
            return
        runtime = request.runtime or watches.get(self._db.read, session).runtime
        asked = DescribeJudgeRequest(settings=request.settings, environment=request.environment, runtime=runtime)
        ours = sessions.find_session(self._db.read, session)
        if ours and not request.HasField("settings"):
            resolved = await self._judging.settings_for(ours, request.environment)
            asked.MergeFrom(DescribeJudgeRequest(settings=resolved.settings, runtime=resolved.runtime))
        described = await self._judging.describe(asked)
        if not described.model:
            raise InvalidArgument(
                f"A goal in words needs a model to judge it. {described.no_model_reason}\n"
                "Or give only a command that must pass, with --check.",
                field="goal",
            )
