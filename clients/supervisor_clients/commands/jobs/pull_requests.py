"""agent-supervisor job pr"""

import click

from supervisor_clients.commands.jobs.progress import get_job
from supervisor_clients.display.next_steps import on_state_file
from supervisor_clients.display.output import complain, print_json, say
from supervisor_clients.reports.facts import job_json
from supervisor_clients.settings.config_file import load_config
from supervisor_clients.settings.engine_flags import SETTINGS
from supervisor_clients.settings.options import TEXT, connect, result_options
from supervisor_proto.runtime.errors import SupervisorError
from supervisor_proto.runtime.system.environment import own_environment
from supervisor_proto.runtime.terminal import exit_codes
from supervisor_proto.v1.forges_pb2 import PublishJobRequest, PublishJobResponse
from supervisor_proto.v1.jobs_pb2 import Job


@click.command("pr", epilog="Example: agent-supervisor job pr fix-login --draft")
@click.argument("job", type=TEXT, nargs=-1, required=True)
@click.option("--draft", is_flag=True, help="As a draft. Without this it is ready for review.")
@result_options
def command(job: tuple[str, ...], draft: bool, as_json: bool) -> int:
    """Push finished jobs, and open a pull request for each. Repeating it updates them."""
    load_config(SETTINGS)  # For any mistake under [forges].
    client = connect()
    jobs = {found.job_id: found for found in [get_job(client, name) for name in job]}
    exit_code, shown = exit_codes.SUCCESS, []
    for job_id, before in jobs.items():
        try:
            answer = client.pulls.PublishJob(PublishJobRequest(job=job_id, draft=draft, environment=own_environment()))
        except SupervisorError as error:
            if len(job) == 1:
                raise
            complain(on_state_file(f"{before.handle}: {error}"))
            shown.append(job_json(get_job(client, job_id)) | {"not_published": str(error)})
            exit_code = exit_codes.FAILED
            continue
        shown.append(job_json(answer.job) | {"not_published": None})
        if not as_json:
            say(f"{before.handle}: {_what_was_done(before, answer)} {answer.job.publication.pull.url}")
    if as_json:
        print_json(shown[0] if len(job) == 1 else shown)
    return exit_code


def _what_was_done(before: Job, answer: PublishJobResponse) -> str:
    kind = "draft" if answer.job.publication.pull.is_draft else "pull request"
    if not before.publication.pull.number:
        return f"opened a {kind}:"
    return f"updated its {kind}:" if answer.done else f"its {kind} is up to date:"
