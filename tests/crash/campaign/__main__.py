"""The crash campaign. Usage: make crash [CRASH="--kills N --seed S"]

Round S always has the same load, crash point, victims and pauses. The system's scheduling is not replayed, so a race
may take a few tries: `--seed S --rounds 1`.
"""

import argparse
import itertools
import sys
import traceback
from collections import Counter

from tests.crash.campaign.rounds import POINTS, VICTIMS, Plan, play

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--kills", type=int, default=1000, help="Stop after this many.")
parser.add_argument("--seed", type=int, default=0, help="Of the first round. Each later one adds 1.")
parser.add_argument("--rounds", type=int, help="Stop after this many.")
options = parser.parse_args()

kills, failed, rounds = Counter(), [], 0
for seed in itertools.islice(itertools.count(options.seed), options.rounds):
    plan, rounds = Plan.of(seed), rounds + 1
    try:
        made, breaches = play(plan, seed)
    except Exception:
        made, breaches = Counter(), [traceback.format_exc()]
    kills += made
    print(f"seed {seed}: {plan.point}, {made.total()} kills, {kills.total()} in all", *breaches, sep="\n  ", flush=True)
    failed += [seed] if breaches else []
    if kills.total() >= options.kills:
        break

at_points = {name: count for name, count in kills.items() if name not in VICTIMS}
print(f"\n{kills.total():,} kills in {rounds} rounds:", ", ".join(f"{name} {kills[name]}" for name in VICTIMS), end="")
print(f", and {sum(at_points.values())} at {len(at_points)} of {len(POINTS)} named points.")
print(f"BREACHED in seeds {failed}." if failed else "No guarantee was breached.")
sys.exit(bool(failed))
