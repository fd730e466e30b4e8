"""agent-supervisor report"""

import time

import click

from supervisor_clients.commands.jobs.inbox import read_inbox
from supervisor_clients.display.output import print_json
from supervisor_clients.reports import formats
from supervisor_clients.reports.facts import job_json
from supervisor_clients.reports.outline import outline
from supervisor_clients.settings.options import POSITIVE_DURATION, connect, result_options
from supervisor_proto.runtime.records.json_form import to_json
from supervisor_proto.v1.jobs_pb2 import ListJobsRequest

_FORMATS = {"text": formats.print_text, "markdown": formats.print_markdown, "html": formats.print_html}


@click.command("report", epilog="Example: agent-supervisor report --format html > night.html")
@click.option("--since", type=POSITIVE_DURATION, default="24h", metavar="D", help="How far back. Default: 24h.")
@click.option("--format", "form", type=click.Choice(list(_FORMATS), case_sensitive=False), default="text")
@result_options
def command(since: int, form: str, as_json: bool) -> None:
    """Say which jobs are proven done, what they cost, and what needs you."""
    client, now_ms = connect(), time.time_ns() // 1_000_000
    jobs = [job for page in client.jobs.ListJobs(ListJobsRequest(since_ms=now_ms - since)) for job in page.jobs]
    items = read_inbox(client)
    if as_json:
        print_json({"jobs": [job_json(job) for job in jobs], "inbox": [to_json(item) for item in items]})
    else:
        _FORMATS[form](outline(jobs, items, since, now_ms))
