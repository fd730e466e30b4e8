"""Calibrate the offline stage's confidence, and show what each margin would catch.

FILE is JSON Lines, as for `agent-supervisor judge eval`, from projects that the patterns have never seen. Each row's
"source" names its project. A stop's confidence in the table comes from a calibration on the other projects.
"""

import argparse
import sys
from dataclasses import asdict, replace

from supervisor_agents.judge.classifier import log_odds_of, logistic
from supervisor_agents.judge.evaluation import Example, Score, read_examples
from supervisor_agents.judge.patterns import SHIPPED, Calibration, load_patterns, to_text
from supervisor_proto.runtime.errors import SupervisorError

_MARGINS = (0, 0.5, 1, 1.6, 2, 3)
_STEPS = 400


def calibrated(rows: list[tuple[float, Example]], ceiling: float) -> Calibration:
    """Platt scaling, by gradient descent."""
    scale, shift = 1.0, 0.0
    for _ in range(_STEPS):
        errors = [(logistic(scale * odds + shift) - example.premature, odds) for odds, example in rows]
        scale -= 0.5 * sum(error * odds for error, odds in errors) / len(rows)
        shift -= 0.5 * sum(error for error, _ in errors) / len(rows)
    return Calibration(round(scale, 2), round(shift, 2), ceiling)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=argparse.FileType("rb"))
    parser.add_argument("--write", action="store_true", help="calibrate on every row, and rewrite the shipped patterns")
    arguments = parser.parse_args()
    examples, patterns = list(read_examples(arguments.file)), load_patterns()
    rows = [(log_odds_of(example.stop, patterns), example) for example in examples]

    for margin in _MARGINS:
        score = Score()
        score.add_offline(examples, replace(patterns, margin=margin))
        outcome = "{caught}/{premature} caught, {false_nudges}/{legitimate} nudged wrongly".format_map(score.rates())
        print(f"Margin {margin}: {outcome}")

    score = Score()
    for group in sorted({example.group for example in examples}):
        calibration = calibrated([row for row in rows if row[1].group != group], patterns.calibration.ceiling)
        score.add_offline(
            [each for each in examples if each.group == group], replace(patterns, calibration=calibration)
        )
    for band in score.calibration():
        print("From {from:.0%}: {stops} stops, {confidence:.0%} claimed, {right:.0%} right".format_map(band))
    if arguments.write:
        calibration = calibrated(rows, patterns.calibration.ceiling)
        SHIPPED.write_text(to_text(patterns.document | {"calibration": asdict(calibration)}), encoding="utf-8")


if __name__ == "__main__":
    try:
        main()
    except SupervisorError as error:
        sys.exit(str(error))
