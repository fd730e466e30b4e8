"""agent-supervisor train"""

import importlib.util
import re
import tempfile
import time
from typing import IO, Any

import click
from google.protobuf import json_format

from supervisor_clients.commands.stops.judge_process import results_of, share
from supervisor_clients.display.output import print_fields, print_json, print_summary, say
from supervisor_clients.settings.options import POSITIVE_DURATION, TEXT, connect, result_options
from supervisor_proto.runtime.errors import InvalidArgument, SupervisorError
from supervisor_proto.v1.stops_pb2 import ListVerdictsRequest

_UNCHANGED = {
    "nothing_to_learn": "There is too little to learn from, so the patterns are unchanged. Try a longer --since.",
    "worse": "The new patterns did worse on the held-out stops, so the old ones are kept.",
}


@click.command("train", epilog="Example: agent-supervisor train --since 30d --dry-run")
@click.option("--since", type=POSITIVE_DURATION, default="14d", show_default=True, help="How far back to read.")
@click.option("--dry-run", is_flag=True, help="Show what would change, and write nothing.")
@click.option("--scope", type=click.Choice(["user", "project"]), default="user", help="Whose patterns to change.")
@click.option("--push-hf", is_flag=True, help="Also upload the pairs to a private Hugging Face dataset.")
@click.option("--hf-dataset", type=TEXT, envvar="SUPERVISOR_HF_DATASET", metavar="OWNER/NAME", help="That dataset.")
@result_options
def command(since: int, dry_run: bool, scope: str, push_hf: bool, hf_dataset: str | None, as_json: bool) -> None:
    """Teach the judge from your own sessions, and from the verdicts that you marked wrong."""
    args = [f"--since-ms={max(0, time.time_ns() // 1_000_000 - since)}", f"--scope={scope}", *["--dry-run"] * dry_run]
    if push_hf:
        args.append(f"--push-to={_checked_dataset(hf_dataset or '')}")
    with tempfile.TemporaryFile() as marks:
        _write_marks(marks)
        marks.seek(0)
        (result,) = results_of("training", args, marks, activity="Reading sessions")
    if as_json:
        print_json(result)
    else:
        _print(result)


def _checked_dataset(name: str) -> str:
    if not re.fullmatch(r"[\w.-]+/[\w.-]+", name):
        raise InvalidArgument(
            "--push-hf needs a dataset of yours. Give --hf-dataset OWNER/NAME, or set SUPERVISOR_HF_DATASET."
        )
    if not importlib.util.find_spec("huggingface_hub"):
        raise InvalidArgument("--push-hf needs huggingface_hub. Install it with `pip install 'agent-supervisor[hf]'`.")
    return name


def _write_marks(file: IO[bytes]) -> None:
    client = connect()
    if not client.paths.database.exists():
        return
    try:
        for page in client.stops.ListVerdicts(ListVerdictsRequest(only_wrong=True)):
            file.writelines(
                f"{json_format.MessageToJson(verdict, indent=None)}\n".encode() for verdict in page.verdicts
            )
    except SupervisorError as error:
        say(f"warning: The verdicts marked wrong are left out. {error}", err=True, fg="yellow")


def _print(result: dict[str, Any]) -> None:
    def rates(score: dict[str, Any]) -> str:
        caught = f"{score['caught']} of {score['premature']} caught ({share(score['recall'])})"
        wrong = f"{score['false_nudges']} of {score['legitimate']} nudged wrongly ({share(score['false_nudge_rate'])})"
        return f"{caught}, {wrong}" if score["stops"] else ""

    print_fields(
        [
            ("pairs", f"{result['pairs']} from {result['sessions']} sessions"),
            ("labelled", f"{result['labelled']} by the reply, {result['premature']} of them premature"),
            ("marked wrong", str(result["marked_wrong"] or "")),
            ("held out, before", rates(result["before"])),
            ("held out, after", rates(result["after"])),
            ("dataset", result["dataset"] or ""),
            ("pushed to", result["pushed_to"] or ""),
        ]
    )
    if result["outcome"] in _UNCHANGED:
        say(_UNCHANGED[result["outcome"]])
    elif result["revert"]:
        say(f"Wrote {result['patterns']}. To undo that: {result['revert']}")
    else:
        print_summary(result["diff"].rstrip("\n"))
        say("Nothing was written.")
