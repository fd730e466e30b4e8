"""`job merge`, for one job or a night's."""

import shlex
import subprocess
import tempfile
from collections.abc import Sequence

import click

from supervisor_clients.display.next_steps import on_state_file
from supervisor_clients.display.output import complain, print_json, print_summary, say, short
from supervisor_clients.reports.facts import job_json
from supervisor_proto.runtime.client import Client
from supervisor_proto.runtime.errors import Busy, GitFailed, InvalidArgument, WrongStatus
from supervisor_proto.runtime.records.job_status import MERGED, caveats, why_not_merged
from supervisor_proto.runtime.records.merge_order import why_held_back
from supervisor_proto.runtime.system.environment import own_environment
from supervisor_proto.runtime.terminal import exit_codes
from supervisor_proto.runtime.words import count
from supervisor_proto.v1.jobs_pb2 import Job, MergeJobRequest, MergeJobResponse
from supervisor_proto.v1.proof_pb2 import GRADE_SUSPECT

_LAST_LINES = 4
_ABOUT_EDITING = """\
# Lines that start with "#" are left out. An empty message stops the merge.
# The evidence is added below your message, as trailers.
"""


def merge_with_edited_message(client: Client, job: Job, how: MergeJobRequest, *, as_json: bool) -> int:
    """A message that did not land is kept in a file."""
    if not job.squash_message:
        return merge_one(client, job, how, as_json=as_json)
    how.message, how.commit = _edited(how.message or job.squash_message, job), job.changes.commit
    exit_code = exit_codes.FAILED
    try:
        exit_code = merge_one(client, job, how, as_json=as_json)
    finally:
        if exit_code != exit_codes.SUCCESS:
            with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix="-message.txt", delete=False) as file:
                file.write(f"{how.message}\n")
            say(f"Your message is kept. To use it, add: --message - < {shlex.quote(file.name)}", err=True)
    return exit_code


def _edited(message: str, job: Job) -> str:
    editor = subprocess.run(["git", "-C", job.place.repository, "var", "GIT_EDITOR"], capture_output=True, text=True)
    text = click.edit(f"{message}\n\n{_ABOUT_EDITING}", editor=editor.stdout.strip() or None, require_save=False)
    edited = "\n".join(line for line in (text or "").splitlines() if not line.startswith("#")).strip()
    if not edited:
        raise InvalidArgument("The commit message is blank, so nothing was merged.")
    return edited


def merge_one(client: Client, job: Job, how: MergeJobRequest, *, as_json: bool) -> int:
    answer = _merge(client, job, how)
    if as_json:
        print_json(job_json(answer.job))
    if answer.HasField("failed"):
        print_summary("\n".join(answer.failed.output.splitlines()[-_LAST_LINES:]), err=True)
        complain(on_state_file(_why_not(answer)))
        return exit_codes.FAILED
    if not as_json:
        say(f"{job.handle}: {_outcome(answer.job)}")
    return exit_codes.SUCCESS


def merge_each(
    client: Client, jobs: Sequence[Job], left_out: Sequence[Job], how: MergeJobRequest, *, as_json: bool
) -> int:
    """In order. One that cannot be merged is reported, and the rest go on."""
    results = []
    left: dict[str, Job] = {}
    for job in jobs:
        after, why_not = job, ""
        if reason := why_held_back(job, [*left.values(), *left_out]):
            why_not = reason
        else:
            try:
                answer = _merge(client, job, how)
                after, why_not = answer.job, _why_not(answer) if answer.HasField("failed") else ""
            except (WrongStatus, GitFailed, Busy) as refusal:
                why_not = str(refusal)
        if why_not:
            left[job.job_id] = job
        why_not = on_state_file(why_not.replace("\n", " "))
        results.append(job_json(after) | {"not_merged": why_not or None})
        say(f"{job.handle}: {why_not or _outcome(after)}", err=as_json, fg="red" if why_not else None)

    if suspect := [job.handle for job in left_out if job.proof.grade == GRADE_SUSPECT]:
        say(f"Left out as suspect: {', '.join(suspect)}.", err=as_json, fg="yellow")
    if as_json:
        print_json(results)
    elif not jobs:
        say("No verified job is waiting to be merged.")
    else:
        merged = sum(result["status"] == "merged" for result in results)
        still_to_do = f" Not merged: {', '.join(job.handle for job in left.values())}." if left else ""
        say(f"Merged {merged:,} of {count(len(jobs), 'job')}.{still_to_do}", bold=True)
    return exit_codes.FAILED if left else exit_codes.SUCCESS


def _merge(client: Client, job: Job, how: MergeJobRequest) -> MergeJobResponse:
    request = MergeJobRequest(job=job.job_id, environment=own_environment())
    request.MergeFrom(how)
    return client.jobs.MergeJob(request)


def _outcome(job: Job) -> str:
    if job.status == MERGED:
        return job.reason
    return " ".join(["It changed nothing, so there is nothing to merge.", *caveats(job)])


def _why_not(answer: MergeJobResponse) -> str:
    handle = answer.job.handle
    way_out = {
        "": f"`agent-supervisor job rebase {handle}` hands it to the agent.",
        "pre-commit": f"`agent-supervisor job reply {handle}` can ask the agent to mend it. --no-hooks skips the hook.",
        "commit-msg": "--edit or --message gives the hook another message.",
    }[answer.failed_hook]
    output = f"`agent-supervisor effect show {short(answer.failed.effect_id)}` has its output"
    return f"{why_not_merged(answer)}\n{output}, and {way_out}"
