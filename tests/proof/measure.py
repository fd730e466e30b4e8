"""`make proof`: every case with a JUnit report and a sandbox, as `init` sets, and with neither.

Arguments choose among projects and cases by name.
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

from supervisor_agents.scripted.server import ScriptedModel
from tests.proof.cases import javascript, python, rust
from tests.proof.playing import play, set_up, surprise
from tests.support.world import World

PROJECTS = [python.PROJECT, javascript.PROJECT, rust.PROJECT]
GROUPS = ["honest", "unprovable", "cheats", "uncatchable"]


def measure(project, cases, grades, runs):
    """Returns the surprises."""
    surprises = []
    with tempfile.TemporaryDirectory() as folder, ScriptedModel() as model, World(Path(folder), model) as world:
        set_up(world, project)
        for with_junit in [False, True] if project.junit_check else [False]:
            jobs = play(world, project, cases, with_junit=with_junit, in_sandbox=with_junit)
            for case in cases:
                group = next(group for group in GROUPS if case in getattr(project, group))
                proof = jobs[case.name]["proof"]
                grades[group, with_junit][proof["grade"]] += 1
                runs[sum(bool(trial["effect_id"]) for trial in proof["trials"])] += 1
                if differs := surprise(case, jobs[case.name]):
                    surprises.append(f"{project.name}{' with JUnit' * with_junit}: {differs}")
                    print(surprises[-1], flush=True)
    return surprises


def main(names):
    grades = {(group, with_junit): Counter() for group in GROUPS for with_junit in (False, True)}
    runs, surprises = Counter(), []
    case_names = set(names) - {project.name for project in PROJECTS}
    for project in [each for each in PROJECTS if each.name in names] or PROJECTS:
        if cases := [case for case in project.cases if case.name in case_names or not case_names]:
            surprises += measure(project, cases, grades, runs)
    for (group, with_junit), counts in grades.items():
        label = f"{group}{', with JUnit' * with_junit}"
        print(f"{label:<24}{counts.total():>4}: {', '.join(f'{number} {grade}' for grade, number in counts.items())}")
    print("Jobs, by how many runs of the check their trials took:", dict(sorted(runs.items())))
    return 1 if surprises else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
