"""The ProofService."""

import asyncio
import shutil

from supervisor_agents.proof import checkout, reports
from supervisor_agents.proof.change import JobChange
from supervisor_agents.proof.diffs import read_diff
from supervisor_agents.proof.outline import outline
from supervisor_agents.proof.variants import make_variant
from supervisor_agents.worktrees import removal
from supervisor_agents.worktrees.environment import redirection
from supervisor_agents.worktrees.service import Worktrees
from supervisor_agents.worktrees.worktree import Worktree
from supervisor_proto.runtime.server.serving import Context
from supervisor_proto.v1 import proof_pb2 as api
from supervisor_proto.v1.proof_pb2_grpc import ProofServiceServicer


class Proofs(ProofServiceServicer):
    def __init__(self, worktrees: Worktrees) -> None:
        self._in_turn = worktrees.in_turn

    async def OutlineChange(self, request: api.OutlineChangeRequest, context: Context) -> api.OutlineChangeResponse:
        return api.OutlineChangeResponse(outline=await asyncio.to_thread(outline, JobChange(request.work)))

    async def ReadChange(self, request: api.ReadChangeRequest, context: Context) -> api.ReadChangeResponse:
        return api.ReadChangeResponse(diff=await asyncio.to_thread(read_diff, JobChange(request.work), request.query))

    async def PrepareTrial(self, request: api.PrepareTrialRequest, context: Context) -> api.PrepareTrialResponse:
        return await self._in_turn(Worktree(request.work.workspace, request.work.place), lambda: _prepare(request))

    async def NoteSetUp(self, request: api.NoteSetUpRequest, context: Context) -> api.NoteSetUpResponse:
        trial = Worktree(request.workspace, request.trial_place)
        await self._in_turn(trial, lambda: checkout.note_set_up(trial))
        return api.NoteSetUpResponse()

    async def RemoveTrial(self, request: api.RemoveTrialRequest, context: Context) -> api.RemoveTrialResponse:
        job = Worktree(request.workspace, request.place)
        await self._in_turn(job, lambda: removal.remove_trial_checkout(job))
        return api.RemoveTrialResponse()

    async def StampReports(self, request: api.StampReportsRequest, context: Context) -> api.StampReportsResponse:
        return api.StampReportsResponse(stamps=await asyncio.to_thread(reports.stamps, request.place, request.junit))

    async def ReadReports(self, request: api.ReadReportsRequest, context: Context) -> api.ReadReportsResponse:
        report = await asyncio.to_thread(reports.read, request.place, request.junit, request.stamps_before)
        return api.ReadReportsResponse(report=report)


def _prepare(request: api.PrepareTrialRequest) -> api.PrepareTrialResponse:
    change, trial = JobChange(request.work), Worktree(request.work.workspace, request.trial_place)
    variant = make_variant(change, request)
    if not variant.commit:
        return api.PrepareTrialResponse()
    is_new = checkout.prepare(change.worktree, trial, variant.commit, request)
    response = api.PrepareTrialResponse(commit=variant.commit, planted=variant.planted)
    response.setup.CopyFrom(redirection.describe(trial, request.setup))
    response.check.CopyFrom(redirection.describe(trial, request.work.check))
    if request.teardown:
        response.teardown.CopyFrom(redirection.describe(trial, request.teardown))
    response.free_bytes = shutil.disk_usage(trial.folder).free
    response.needs_set_up = is_new and bool(request.setup)
    if is_new and not request.setup:
        checkout.note_set_up(trial)
    return response
