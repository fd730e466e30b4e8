"""A job's change, file by file. It is read from Git's objects, and never from a worktree."""

import posixpath
from collections import defaultdict
from functools import cached_property

from supervisor_agents.git.runner import Git
from supervisor_agents.git.trees import Entry, changes_between
from supervisor_agents.proof import manifests, scripts
from supervisor_agents.proof.languages.language import Definition, Edit
from supervisor_agents.proof.roles import Role, Roles
from supervisor_agents.proof.sources import Source, language_of
from supervisor_agents.worktrees.worktree import Worktree
from supervisor_proto.runtime import limits
from supervisor_proto.v1.proof_pb2 import Work

_MAY_TURN_ON_DOCTESTS = ("pyproject.toml", "pytest.ini", "setup.cfg", "tox.ini", "Makefile")


class ChangedFile:
    def __init__(self, git: Git, path: str, role: Role, old: Entry, new: Entry) -> None:
        self._git, self.path, self.role = git, path, role
        self.old_entry, self.new_entry = old, new

    @cached_property
    def old(self) -> Source:
        return Source(self.path, self._content(self.old_entry))

    @cached_property
    def new(self) -> Source:
        return Source(self.path, self._content(self.new_entry))

    @cached_property
    def is_readable(self) -> bool:
        """Both versions are ordinary files, or absent, and small enough to be parsed."""
        entries = [entry for entry in (self.old_entry, self.new_entry) if entry.exists]
        return all(entry.is_file and self._size(entry) <= limits.PROOF_SOURCE_BYTES for entry in entries)

    @property
    def is_parsed_code(self) -> bool:
        return self.role is Role.CODE and bool(language_of(self.path)) and self.is_readable

    def without_change(self) -> Entry | bytes:
        """The base's code, with the job's tests. A manifest stays the job's, since the tests may need its packages."""
        if self.role is not Role.CODE:
            return self.new_entry
        if self.is_parsed_code and self.old_entry.exists and self.new_entry.exists:
            return self.old.with_tests_of(self.new).text
        return self.old_entry

    def with_old_tests(self) -> Entry | bytes:
        """The job's code, with the base's tests."""
        if self.role in (Role.TEST, Role.CONFIGURATION):
            return self.old_entry
        if self.role is Role.MANIFEST and self.new_entry.exists:
            if not self.is_readable:
                return self.old_entry
            # A new one is for a new package, whose tests the base does not have.
            is_new_package = not self.old_entry.exists and self.path.endswith(("package.json", "Cargo.toml"))
            if not is_new_package:
                return manifests.with_test_settings_of(self.path, self.new.text, self.old.text)
        if self.is_parsed_code and self.new_entry.exists:
            return self.new.with_tests_of(self.old).text
        return self.new_entry

    @property
    def new_functions(self) -> list[Definition]:
        known = {function.full_name for function in self.old.functions}
        return [function for function in self.new.functions if function.full_name not in known]

    @property
    def adds_parameter(self) -> bool:
        old, new = (
            {function.full_name: function.parameter_count for function in source.functions}
            for source in (self.old, self.new)
        )
        return any(new[name] > old[name] for name in old.keys() & new.keys())

    def edits_to_leave_names_only(self) -> list[Edit]:
        """Its new functions are emptied, and its old ones get their bodies back."""
        if not self.new.language:
            return []
        edits = list(map(self.new.language.emptying, self.new_functions))
        # A name can be used twice, as by a property and its setter.
        old_bodies = defaultdict(list)
        for function in self.old.functions:
            old_bodies[function.full_name].append(function.body.text or b"")
        for function in self.new.functions:
            if bodies := old_bodies[function.full_name]:
                body = bodies.pop(0)
                edits += [Edit.replacing(function.body, body)] if body != function.body.text else []
        return edits

    @cached_property
    def changes_tests(self) -> bool:
        with_old = self.with_old_tests()
        return with_old != self.new_entry if isinstance(with_old, Entry) else with_old != self.new.text

    @cached_property
    def changes_code(self) -> bool:
        """In more than its comments."""
        if self.is_parsed_code and self.old_entry.mode == self.new_entry.mode:
            return self.old.meaning() != self.new.meaning()
        return self.role is Role.CODE

    def _size(self, entry: Entry) -> int:
        return int(self._git.text("cat-file", "-s", entry.object_id))

    def _content(self, entry: Entry) -> bytes:
        return self._git.output("cat-file", "blob", entry.object_id) if entry.exists and self.is_readable else b""


class JobChange:
    def __init__(self, work: Work) -> None:
        self.work, self.worktree = work, Worktree(work.workspace, work.place)
        self.git = self.worktree.repository
        self.base, self.tree = work.place.base, work.tree
        root = posixpath.relpath(work.place.root, work.place.worktree)
        self.prefix = "" if root == "." else f"{root}/"

    @cached_property
    def files(self) -> list[ChangedFile]:
        return [
            ChangedFile(self.git, path, self.roles.of(path, is_new=not old.exists), old, new)
            for path, (old, new) in changes_between(self.git, self.base, self.tree).items()
        ]

    @cached_property
    def roles(self) -> Roles:
        check = self.work.check
        # The job may have added a script that the check names, as well as changed one.
        run = scripts.run_by(check, self.prefix, lambda path: self.read(self.base, path) or self.read(self.tree, path))
        settings = [self.prefix + name for name in _MAY_TURN_ON_DOCTESTS]
        is_set = self.git.succeeds("grep", "--quiet", "-e", "doctest.glob", self.base, "--", *settings)
        runs_doctests = is_set or "doctest-glob" in check or "-m doctest" in check
        return Roles(self.work.tests, self.prefix, run, runs_doctests)

    def read(self, tree: str, path: str) -> bytes | None:
        found = self.git.run("cat-file", "blob", f"{tree}:{posixpath.normpath(path)}")
        return None if found.returncode else found.stdout
