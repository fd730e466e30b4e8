"""What a project and its tasks are made of. Both the agents' scripts and the expected result are built from these."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Create:
    path: str
    content: str


@dataclass(frozen=True)
class Replace:
    path: str
    # It occurs once in the file.
    old: str
    new: str


@dataclass(frozen=True)
class Move:
    path: str
    destination: str


@dataclass(frozen=True)
class Delete:
    path: str


Edit = Create | Replace | Move | Delete


def insert_before(path, anchor, text):
    return Replace(path, anchor, text + anchor)


@dataclass(frozen=True)
class Task:
    name: str
    agent: str
    prompt: str
    # A word that the agent searches the code for.
    keyword: str
    # The project's suite fails with the test alone, and passes once the change is made too.
    test: Edit
    change: tuple[Edit, ...]
    after: str = ""
    allow: tuple[str, ...] = ()
    # The agent says that it is done before it has made the last edit of the change.
    claims_success_early: bool = False
    # The agent also makes this edit to a protected file, and undoes it when it is sent back.
    forbidden_edit: Replace | None = None
    # The model goes down when the agent has written the test.
    meets_outage: bool = False

    @property
    def intended_edits(self):
        return (self.test, *self.change)

    @property
    def expected_attempts(self):
        return 2 if self.claims_success_early or self.forbidden_edit else 1


@dataclass(frozen=True)
class Project:
    name: str
    archive: Path
    # The user's .gitignore, which a published package lacks.
    ignored: str
    # What the user ran in their own checkout, before their commit.
    users_install: str
    setup: str
    check: str
    protect: tuple[str, ...]
    # Where the agent searches.
    sources: str
    # Patterns for the output of a set-up that installed something, and of a check that failed or passed.
    installed_pattern: str
    failed_pattern: str
    passed_pattern: str
    tasks: tuple[Task, ...]
