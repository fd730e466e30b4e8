"""What the rounds have come to, as a line for each and a summary."""

import time
from collections import Counter

from tests.crash.campaign.plan import VICTIMS
from tests.crash.campaign.points import POINTS
from tests.crash.campaign.rounds import FEATURES


class Tally:
    def __init__(self):
        self.kills, self.failed = Counter(), []
        self._features, self._ambushes = Counter(), Counter()
        self._rounds = self._web_acts = self._sent_again = 0
        self._started = time.monotonic()

    def add(self, replay, outcome):
        """Returns the round's line of progress, with its breaches below."""
        self._rounds += 1
        self.kills.update(outcome.kills)
        self._features.update(outcome.features)
        self._ambushes.update(outcome.ambushes)
        self._web_acts += outcome.web_acts
        self._sent_again += outcome.web_acts_sent_again
        if outcome.breaches:
            self.failed.append(replay)
        line = f"{replay}: {outcome.kills.total()} kills, {self._totals()} ({self._rounds_with()})"
        return "\n  ".join([line, *outcome.breaches])

    def summary(self):
        at_points = [self.kills[point] for point in POINTS if self.kills[point]]
        by_victim = ", ".join(f"{name} {self.kills[name]}" for name in VICTIMS)
        by_act = ", ".join(f"{act} {times}" for act, times in sorted(self._ambushes.items()))
        lines = [
            f"{self._totals()}: {by_victim}, and {sum(at_points)} at {len(at_points)} of {len(POINTS)} named points.",
            f"Rounds with each: {self._rounds_with()}.",
            f"Kills aimed at the middle of an act: {by_act or 'none'}.",
            f"Web acts: {self._web_acts} acknowledged, and {self._sent_again} sent again for want of an answer.",
            f"FAILED: {', '.join(self.failed)}." if self.failed else "No guarantee was breached.",
        ]
        return "\n".join(lines)

    def _totals(self):
        minutes = (time.monotonic() - self._started) / 60
        return f"{self.kills.total():,} kills in {self._rounds} rounds and {minutes:.1f} minutes"

    def _rounds_with(self):
        return ", ".join(f"{feature} {self._features[feature]}" for feature in FEATURES)
