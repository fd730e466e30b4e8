"""The JudgeService."""

import asyncio

from supervisor_agents.judge.judging import judge
from supervisor_agents.judge.models import NoModel, choose_model, runtime_at_hand, use_sessions_provider
from supervisor_agents.judge.patterns import load_patterns
from supervisor_agents.judge.rubric import load_rubric
from supervisor_agents.judge.stops import read_stop
from supervisor_agents.vendors import registry
from supervisor_proto.runtime.server.service_process import ServedAttempts
from supervisor_proto.runtime.server.serving import Context
from supervisor_proto.runtime.settings.judge_settings import judge_settings
from supervisor_proto.runtime.system.environment import variables_of
from supervisor_proto.v1 import judge_pb2 as api
from supervisor_proto.v1.judge_pb2_grpc import JudgeServiceServicer


class Judge(JudgeServiceServicer):
    def __init__(self, attempts: ServedAttempts) -> None:
        self._attempts = attempts

    async def ResolveSettings(
        self, request: api.ResolveSettingsRequest, context: Context
    ) -> api.ResolveSettingsResponse:
        manifest, worker = request.session.manifest, request.session.worker
        settings = request.settings
        if not request.HasField("settings"):
            settings = judge_settings(manifest.root, variables_of(request.environment))
        if manifest.engine.base_url and not settings.base_url:
            use_sessions_provider(settings, manifest.engine, worker.api_key_env)
        hook = registry.hooks().get(worker.agent or manifest.engine.kind)
        return api.ResolveSettingsResponse(settings=settings, runtime=hook.runtime if hook else "")

    async def ReadStop(self, request: api.ReadStopRequest, context: Context) -> api.ReadStopResponse:
        return await asyncio.to_thread(read_stop, request)

    async def JudgeStop(self, request: api.JudgeStopRequest, context: Context) -> api.JudgeStopResponse:
        patterns = await asyncio.to_thread(load_patterns, request.settings.pattern_paths)
        judgement = await judge(request, patterns, self._attempts)
        judgement.warnings.extend([*request.settings.problems, *patterns.warnings])
        return api.JudgeStopResponse(judgement=judgement)

    async def DescribeJudge(self, request: api.DescribeJudgeRequest, context: Context) -> api.DescribeJudgeResponse:
        patterns = await asyncio.to_thread(load_patterns, request.settings.pattern_paths)
        rubric = load_rubric(patterns, request.settings.rubric_paths)
        response = api.DescribeJudgeResponse(
            pattern_files=patterns.files,
            rubric_files=rubric.files,
            warnings=[*request.settings.problems, *patterns.warnings, *rubric.warnings],
            weights={name: antipattern.weight for name, antipattern in patterns.antipatterns.items()},
        )
        try:
            runtime = request.runtime or await asyncio.to_thread(runtime_at_hand, request.environment)
            response.model = choose_model(request.settings, request.environment, runtime, self._attempts).name
        except NoModel as reason:
            response.no_model_reason = str(reason)
        return response
