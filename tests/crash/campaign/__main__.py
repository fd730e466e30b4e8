"""The crash campaign. Usage: make crash [CRASH="--kills N --seed S --parallel P"]

Round S always has the same load, crash point, planned victims and pauses. The system's scheduling is not replayed, so a
race may take a few tries: `--seed S --rounds 1`. A named point that the rounds did not reach then gets a round of
its own.
"""

import argparse
import itertools
import os
import signal
import sys

from supervisor_proto.runtime.terminal import exit_codes
from tests.crash.campaign.plan import Plan
from tests.crash.campaign.players import Players
from tests.crash.campaign.points import POINTS
from tests.crash.campaign.tally import Tally

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--kills", type=int, default=5000, help="Start seeded rounds until this many are sure.")
parser.add_argument("--seed", type=int, default=0, help="Of the first round. Each later one adds 1.")
parser.add_argument("--rounds", type=int, help="Play this many seeded rounds at most, and no others.")
parser.add_argument("--point", choices=POINTS, nargs="+", metavar="NAME", help="Play only these points' own rounds.")
parser.add_argument("--parallel", type=int, default=(os.cpu_count() or 1) + 1, help="Rounds at a time.")
options = parser.parse_args()
tally = Tally()


def seeded_rounds(players):
    for seed in itertools.islice(itertools.count(options.seed), options.rounds):
        if tally.kills.total() + players.playing * Plan.least_kills >= options.kills:
            return
        yield f"--seed {seed}", Plan.of(seed), seed


def aimed_rounds(points):
    return [(f"--point {point}", Plan.aimed_at(point), 0) for point in points]


def play(players, rounds):
    for replay, outcome in players.play(rounds):
        print(tally.add(replay, outcome), flush=True)


def stop(*_):
    """Later signals are ignored, so that the summary is printed."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    print("\nInterrupted. Rounds that had not ended are left out.")
    sys.exit(exit_codes.INTERRUPTED)


signal.signal(signal.SIGINT, stop)
signal.signal(signal.SIGTERM, stop)
with Players(options.parallel) as players:
    try:
        play(players, aimed_rounds(options.point) if options.point else seeded_rounds(players))
        if not options.point and options.rounds is None:
            play(players, aimed_rounds(point for point in POINTS if not tally.kills[point]))
    finally:
        print(f"\n{tally.summary()}", flush=True)
sys.exit(bool(tally.failed))
