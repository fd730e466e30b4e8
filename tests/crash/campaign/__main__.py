"""The crash campaign. Usage: make crash [CRASH="--kills N --seed S"]

Round S always has the same load, crash point, victims and pauses. The system's scheduling is not replayed, so a race
may take a few tries: `--seed S --rounds 1`. A named point that the rounds did not reach then gets a round of its own.
"""

import argparse
import itertools
import sys
import traceback
from collections import Counter

from tests.crash.campaign.rounds import POINTS, VICTIMS, Plan, play

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--kills", type=int, default=1000, help="Stop the seeded rounds after this many.")
parser.add_argument("--seed", type=int, default=0, help="Of the first round. Each later one adds 1.")
parser.add_argument("--rounds", type=int, help="Play this many seeded rounds at most, and no others.")
parser.add_argument("--point", choices=POINTS, nargs="+", metavar="NAME", help="Play only these points' own rounds.")
options = parser.parse_args()

kills, played, failed = Counter(), [], []


def play_round(replay, plan, seed=0):
    try:
        made, breaches = play(plan, seed)
    except Exception:
        made, breaches = Counter(), [traceback.format_exc()]
    if not plan.kills and not made[plan.point]:
        breaches.append("the load never reached this point")
    kills.update(made)
    played.append(replay)
    failed.extend([replay] if breaches else [])
    print(f"{replay}: {made.total()} kills, {kills.total()} in all", *breaches, sep="\n  ", flush=True)


for seed in [] if options.point else itertools.islice(itertools.count(options.seed), options.rounds):
    play_round(f"--seed {seed}", Plan.of(seed), seed)
    if kills.total() >= options.kills:
        break
for point in options.point or [point for point in POINTS if not kills[point] and options.rounds is None]:
    play_round(f"--point {point}", Plan.aimed_at(point))

at_points = [kills[point] for point in POINTS if kills[point]]
by_victim = ", ".join(f"{name} {kills[name]}" for name in VICTIMS)
print(f"\n{kills.total():,} kills in {len(played)} rounds: {by_victim}", end="")
print(f", and {sum(at_points)} at {len(at_points)} of {len(POINTS)} named points.")
print(f"FAILED: {', '.join(failed)}." if failed else "No guarantee was breached.")
sys.exit(bool(failed))
