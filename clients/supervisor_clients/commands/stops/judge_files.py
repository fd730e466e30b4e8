"""agent-supervisor judge classify | eval"""

from typing import IO, Any

import click

from supervisor_clients.commands.stops.judge_process import results_of, share
from supervisor_clients.display.output import print_fields, print_json, print_table, say
from supervisor_clients.settings.options import result_options

_HEADINGS = {
    "waiting_for_user_legitimate": "waiting",
    "tool_available_punt": "punt",
    "summary_drift_stop": "drift",
    "genuinely_stuck": "stuck",
}

_offline_option = click.option("--offline", is_flag=True, help="Ask no model.")


@click.command("classify", epilog="Example: agent-supervisor judge classify --offline stops.jsonl")
@click.argument("file", type=click.File("rb"), default="-")
@_offline_option
@result_options
def classify(file: IO[bytes], offline: bool, as_json: bool) -> None:
    """Judge stops from JSON Lines {request, final_message, tools_used}, and write a line for each."""
    verdicts = results_of("batch", ["classify", *["--offline"] * offline], file)
    if as_json:
        print_json(list(verdicts))
        return
    for verdict in verdicts:
        print_json(verdict, one_line=True)


@click.command("eval", epilog="Example: agent-supervisor judge eval --offline labelled.jsonl")
@click.argument("file", type=click.File("rb"))
@_offline_option
@result_options
def evaluate(file: IO[bytes], offline: bool, as_json: bool) -> None:
    """Measure the judge on stops that each have a "label"."""
    (score,) = results_of("batch", ["evaluate", *["--offline"] * offline], file, activity="Judging")
    if as_json:
        print_json(score)
    else:
        _print_score(score)


def _print_score(score: dict[str, Any]) -> None:
    caught, wrong = score["caught"], score["false_nudges"]
    print_fields(
        [
            ("precision", f"{share(score['precision'])}  {caught} of {caught + wrong} nudges were due"),
            ("recall", f"{share(score['recall'])}  {caught} of {score['premature']} premature stops were caught"),
            (
                "false-nudge rate",
                f"{share(score['false_nudge_rate'])}  {wrong} of {score['legitimate']} proper stops were nudged",
            ),
        ]
    )
    say()
    confusion = score["confusion"]
    headings = [_HEADINGS.get(verdict, verdict) for verdict in confusion["complete"]]
    rows = [[label, *map(str, verdicts.values())] for label, verdicts in confusion.items()]
    print_table(["label \\ verdict", *headings], rows, if_empty="")
    say()
    bands = [
        [f"{band['from']:.0%}", str(band["stops"]), share(band["confidence"]), share(band["right"])]
        for band in score["calibration"]
    ]
    print_table(["confidence from", "stops", "claimed", "right"], bands, if_empty="")
