"""Merging, which runs a check and so can take minutes. How each merge stands is kept here, for any page to show."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from supervisor_gateway.web.replies import ActFailed, error_json
from supervisor_proto.runtime.client import Client
from supervisor_proto.runtime.errors import SupervisorError, WrongStatus, is_refusal
from supervisor_proto.runtime.records.board_json import Json
from supervisor_proto.runtime.records.job_status import MERGED, why_not_merged
from supervisor_proto.runtime.records.merge_order import in_order, why_held_back
from supervisor_proto.v1.jobs_pb2 import Job, MergeJobRequest

# By the hook that failed. With none, it was the check or the set-up.
_WAYS_OUT = {"": "rebase", "pre-commit": "reply", "commit-msg": "message"}


class Merges:
    def __init__(self, client: Client) -> None:
        self._client = client
        # By job: its revision when the merge was asked for, and the merge's state.
        self._states: dict[str, tuple[int, Json]] = {}

    def state_of(self, job: Job) -> Json | None:
        """A failure is forgotten once something else has happened to the job."""
        revision, state = self._states.get(job.job_id, (0, None))
        return state if revision == job.revision and not job.is_cleaned else None

    def merge(self, job: Job, request: MergeJobRequest) -> Job:
        with self._showing_progress(job):
            answer = self._client.jobs.MergeJob(request)
            if answer.HasField("failed"):
                way_out = _WAYS_OUT.get(answer.failed_hook, "")
                raise ActFailed(why_not_merged(answer), way_out=way_out, output=answer.failed.output)
            if answer.job.status != MERGED:
                raise ActFailed("It changed nothing, so there is nothing to merge.", way_out="discard")
        return answer.job

    def merge_each(
        self, jobs: Sequence[Job], left_out: Sequence[Job], requests: dict[str, MergeJobRequest]
    ) -> list[Json]:
        """In order. One that is refused is reported, and the rest go on."""
        results: list[Json] = []
        not_merged = list(left_out)
        waiting = in_order(jobs)
        for job in waiting:
            self._note(job, "waiting")
        try:
            while waiting:
                job = waiting.pop(0)
                why_not = self._merge_in_turn(job, requests[job.job_id], not_merged)
                not_merged += [job] if why_not else []
                results.append({"job_id": job.job_id, "name": job.name, "not_merged": why_not or None})
        finally:
            for job in waiting:
                self._states.pop(job.job_id, None)
        return results

    def _merge_in_turn(self, job: Job, request: MergeJobRequest, not_merged: Sequence[Job]) -> str:
        """Why it was not merged. Empty if it was."""
        if reason := why_held_back(job, not_merged):
            self._note(job, "failed", WrongStatus(reason))
            return reason
        try:
            self.merge(job, request)
        except SupervisorError as error:
            if not is_refusal(error):
                raise
            return str(error)
        return ""

    @contextmanager
    def _showing_progress(self, job: Job) -> Iterator[None]:
        self._note(job, "running")
        try:
            yield
        except SupervisorError as error:
            # A stale or mistyped commit says nothing about the job.
            if error.field != "commit":
                self._note(job, "failed", error)
            raise
        finally:
            if (state := self.state_of(job)) and state["state"] == "running":
                self._states.pop(job.job_id, None)

    def _note(self, job: Job, state: str, error: SupervisorError | None = None) -> None:
        failure = error_json(error) if error else None
        self._states[job.job_id] = (
            job.revision,
            {"state": state, "since_ms": time.time_ns() // 1_000_000, "failure": failure},
        )
