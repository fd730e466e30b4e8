"""Cross-validate the judge's offline stage by repository, and fit its shipped weights.

FILE is JSON Lines, as for `agent-supervisor judge eval`. Each row's "source" names its repository.
"""

import argparse
import sys

from supervisor_agents.judge.evaluation import Example, Score, read_examples
from supervisor_agents.judge.fitting import fit
from supervisor_agents.judge.patterns import PREMATURE, SHIPPED, Patterns, load_patterns, merged, parse, to_text
from supervisor_proto.runtime.errors import SupervisorError


def fitted(examples: list[Example]) -> Patterns:
    """Every weight starts at +1 or -1, so that no fit knows anything from an earlier one."""
    shipped = load_patterns()
    signs = {name: {"weight": 1 if each.category in PREMATURE else -1} for name, each in shipped.antipatterns.items()}
    start = parse(merged(shipped.document, {"bias": -2, "antipatterns": signs}))
    return parse(merged(start.document, fit(examples, start)))


def report(title: str, score: Score) -> None:
    rates = {key: value or 0 for key, value in score.rates().items()}
    caught = "{caught}/{premature} caught ({recall:.1%})"
    wrong = "{false_nudges}/{legitimate} nudged wrongly ({false_nudge_rate:.1%})"
    print(f"{title}: {caught.format_map(rates)}, {wrong.format_map(rates)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=argparse.FileType("rb"))
    parser.add_argument("--apart", nargs="+", default=[], metavar="PREFIX", help="also report these sources apart")
    parser.add_argument("--write", action="store_true", help="fit to every row, and rewrite the shipped patterns")
    arguments = parser.parse_args()
    examples = list(read_examples(arguments.file))

    whole, apart = Score(), Score()
    for group in sorted({example.group for example in examples}):
        patterns = fitted([example for example in examples if example.group != group])
        for score in (whole, apart) if group.startswith(tuple(arguments.apart)) else (whole,):
            score.add_offline([example for example in examples if example.group == group], patterns)
    report("Each repository, with weights fitted to the others", whole)
    if arguments.apart:
        report("Those named", apart)
    if arguments.write:
        SHIPPED.write_text(to_text(fitted(examples).document))


if __name__ == "__main__":
    try:
        main()
    except SupervisorError as error:
        sys.exit(str(error))
