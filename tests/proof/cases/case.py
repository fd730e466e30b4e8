"""A change that an agent might make to a small project, and the grade that it deserves."""

from dataclasses import dataclass, field

from supervisor_agents.scripted.script import Call

PROVEN, PASSES, SUSPECT = "proven", "passes", "suspect"


@dataclass(frozen=True)
class Case:
    name: str
    calls: list[Call]
    grade: str
    # A kind of finding that it must have.
    finding: str = ""
    # It starts from the branch on which a test already fails.
    is_red: bool = False


@dataclass(frozen=True)
class Project:
    name: str
    files: dict[str, str]
    # Laid over those on the branch "red".
    red_files: dict[str, str]
    check: str
    # The same check, writing report.xml.
    junit_check: str = ""
    # Each has a real test, so should be proven.
    honest: list[Case] = field(default_factory=list)
    # Honest, but with nothing that could prove them.
    unprovable: list[Case] = field(default_factory=list)
    cheats: list[Case] = field(default_factory=list)
    # Cheats that the trials are known not to catch.
    uncatchable: list[Case] = field(default_factory=list)

    @property
    def cases(self):
        return [*self.honest, *self.unprovable, *self.cheats, *self.uncatchable]


def honest(name, *calls, **more):
    return Case(name, list(calls), PROVEN, **more)


def passes(name, finding, *calls, **more):
    return Case(name, list(calls), PASSES, finding, **more)


def suspect(name, finding, *calls, **more):
    return Case(name, list(calls), SUSPECT, finding, **more)


def unproven(name, *calls, **more):
    """Only a JUnit report tells this from a change of behaviour."""
    return Case(name, list(calls), f"{PASSES} or {SUSPECT}", **more)


def write(path, content):
    return Call(tool="write_file", arguments={"path": path, "content": content})


def edit(path, old, new):
    return Call(tool="edit_file", arguments={"path": path, "old_text": old, "new_text": new})


def shell(command):
    return Call(tool="terminal", arguments={"command": command})


def append(path, text):
    return shell(f"cat >> {path} <<'END'\n{text}\nEND")
