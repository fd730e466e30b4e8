"""What a round is to do, drawn from its seed."""

import random
from dataclasses import dataclass, field

from tests.crash.campaign.points import FORGE_POINTS, POINTS, is_of_a_job, is_of_a_person

# How often each is drawn. A kernel takes its services with it, and costs as much to replace as ten sandboxes.
_WEIGHTS = {
    "kernel": 5,
    "engine": 12,
    "tool-host": 8,
    "observer": 1,
    "judge": 1,
    "agent": 2,
    "sandbox": 26,
    "opening sandbox": 6,
    "shim": 14,
    "worker": 14,
    "client": 10,
}
# The web server is killed only in the middle of an act, so it is not drawn.
VICTIMS = [*_WEIGHTS, "web"]
_MOST_KILLS = 130


@dataclass
class JobPlan:
    name: str
    is_sandboxed: bool = True
    has_trials: bool = True
    # Otherwise nothing tests its change, and it must never be proven.
    has_test: bool = True
    # Its commands wait for approval.
    asks: bool = False
    gets_comment: bool = False
    # "merge", "squash" or "discard".
    ending: str = "merge"
    # No random kill can spoil its trials.
    is_left_in_peace: bool = False

    @classmethod
    def drawn(cls, name, chance):
        return cls(
            name,
            is_sandboxed=chance.random() < 0.7,
            has_trials=chance.random() < 0.7,
            has_test=chance.random() < 0.7,
            asks=chance.random() < 0.4,
            gets_comment=chance.random() < 0.6,
            ending=chance.choice(["merge", "merge", "merge", "squash", "discard"]),
        )


@dataclass
class Plan:
    point: str
    # Each is a pause, then a victim.
    kills: list = field(default_factory=list)
    # After this many, the kills stop as soon as the jobs have been seen to their end.
    least_kills: int = 90
    freezes_engine: bool = False
    # Afterwards someone interrupts, settles, acknowledges and deletes.
    has_person: bool = False
    # For the campaign's own test: a kernel that has been broken on purpose. Its load is one turn.
    mutant: str = ""
    # Turns, a child and lanes.
    has_turns: bool = True
    jobs: list = field(default_factory=list)
    # The acts on those jobs go through the review page's server.
    has_web: bool = False
    # Another job opens a pull request, which is then reviewed and merged.
    has_pull_request: bool = False

    @classmethod
    def of(cls, seed):
        chance = random.Random(seed)
        point = list(POINTS)[seed % len(POINTS)]
        victims = chance.choices(list(_WEIGHTS), list(_WEIGHTS.values()), k=_MOST_KILLS)
        plan = cls(f"{point}@{chance.randint(1, POINTS[point])}")
        plan.kills = [(chance.uniform(0, 0.5), victim) for victim in victims]
        plan.freezes_engine = chance.random() < 0.1
        plan.has_person = seed % 7 == 0
        plan.has_web = seed % 4 != 0
        plan.has_pull_request = point in FORGE_POINTS or seed % 3 == 0
        names = ["first"] if plan.has_pull_request else ["first", "second"]
        plan.jobs = [JobPlan.drawn(name, chance) for name in names]
        return plan

    @classmethod
    def aimed_at(cls, point):
        """With no random kill to come first, and only the part of the load that reaches the point."""
        if point in FORGE_POINTS:
            return cls(point, has_turns=False, has_pull_request=True)
        if is_of_a_job(point):
            return cls(point, has_turns=False, jobs=[JobPlan("first", is_left_in_peace=True)])
        return cls(point, has_person=is_of_a_person(point))
