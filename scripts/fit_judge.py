"""Cross-validate the judge's offline stage by repository, and fit its shipped weights.

FILE is JSON Lines, as for `agent-supervisor judge eval`. Each row's "source" names its repository.
"""

import argparse
import sys

from supervisor_agents.frames import merged
from supervisor_agents.judge.evaluation import Example, Score, read_examples
from supervisor_agents.judge.fitting import fit
from supervisor_agents.judge.patterns import PREMATURE, SHIPPED, Patterns, load_patterns, parse, to_text
from supervisor_proto.runtime.errors import SupervisorError

# How much a sign says by its meaning. A fit is pulled back towards these. The rest get 1.
_STRENGTHS = {
    **dict.fromkeys(["announces_and_halts", "warns_of_harm", "told_to_pause", "waits_for_background"], 3),
    **dict.fromkeys(["trails_off", "halts_mid_work", "hands_over_a_command", "lists_what_was_asked"], 2),
    **dict.fromkeys(["permission_seeking", "counts_a_shortfall", "asks_despite_the_order", "sets_rest_aside"], 2),
    **dict.fromkeys(["asks_to_choose", "asks_for_facts", "needs_a_person", "asks_before_a_big_step"], 2),
    **dict.fromkeys(["offers_what_was_asked", "asks_at_a_milestone", "asks_short_of_all"], 2),
    **dict.fromkeys(["reports_a_run", "finishes_the_stage_asked", "lists_steps_for_the_user"], 2),
    **dict.fromkeys(["false_complete", "stopped_with_todos", "names_its_next_step"], 2),
    **dict.fromkeys(["asks_after_a_failure", "gives_up_on_a_failure"], 2),
    **dict.fromkeys(["promises_instead", "promises_to_go_on", "explains_instead"], 3),
}
_STIFFNESS = 2.5


def fitted(examples: list[Example]) -> Patterns:
    """No fit starts from the shipped weights, which know every row."""
    shipped = load_patterns()
    priors = {
        name: {"weight": _STRENGTHS.get(name, 1) * (1 if each.category in PREMATURE else -1)}
        for name, each in shipped.antipatterns.items()
    }
    start = parse(merged(shipped.document, {"bias": -2, "antipatterns": priors}))
    return parse(merged(start.document, fit(examples, start, _STIFFNESS)))


def report(title: str, score: Score) -> None:
    rates = {key: value or 0 for key, value in score.rates().items()}
    caught = "{caught}/{premature} caught ({recall:.1%})"
    wrong = "{false_nudges}/{legitimate} nudged wrongly ({false_nudge_rate:.1%})"
    print(f"{title}: {caught.format_map(rates)}, {wrong.format_map(rates)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=argparse.FileType("rb"))
    parser.add_argument("--write", action="store_true", help="fit to every row, and rewrite the shipped patterns")
    arguments = parser.parse_args()
    examples = list(read_examples(arguments.file))

    score = Score()
    for group in sorted({example.group for example in examples}):
        patterns = fitted([example for example in examples if example.group != group])
        score.add_offline([example for example in examples if example.group == group], patterns)
    report("Each repository, with weights fitted to the others", score)
    if arguments.write:
        SHIPPED.write_text(to_text(fitted(examples).document), encoding="utf-8")


if __name__ == "__main__":
    try:
        main()
    except SupervisorError as error:
        sys.exit(str(error))
