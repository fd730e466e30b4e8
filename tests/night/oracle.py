"""What must be true in the morning. Each function yields a sentence for everything that is not.

The expected files come from the tasks alone, by plain file operations on a copy that the supervisor never sees.
"""

import hashlib
import re
import shlex

from tests.night.acting import requests_of, tool_results
from tests.night.tasks import Create, Delete, Move, Replace


class Expectation:
    """Made before the night, from the user's checkout of a project."""

    def __init__(self, user, project):
        self.user, self.project = user, project
        self.base = self._shell("git rev-parse HEAD").strip()
        self.tests_before = self.count_passing_tests()
        self._folder = user.world.folder / "expected" / project.name
        self._shell(f"git clone --no-hardlinks . {shlex.quote(str(self._folder))}")
        for task in project.tasks:
            for edit in task.intended_edits:
                _apply(edit, self._folder)

    def count_passing_tests(self):
        return int(re.search(self.project.passed_pattern, self._shell(self.project.check))[1])

    def faults_of_merges(self):
        name = self.project.name
        in_expected = f"git -C {shlex.quote(str(self._folder))}"
        self._shell(f"{in_expected} add --all --force && {in_expected} fetch origin")
        if difference := self._shell(f"{in_expected} diff --cached -R origin/main"):
            yield f"{name}: main differs from what was intended:\n{difference}"
        if status := self._shell("git status --porcelain"):
            yield f"{name}: the checkout is not clean:\n{status}"

        in_history = set(self._shell(f"git log -m --no-renames --name-only --format= {self.base}..main").split())
        edits = [edit for task in self.project.tasks for edit in (*task.intended_edits, task.forbidden_edit) if edit]
        if foreign := in_history - _paths_of(edits):
            yield f"{name}: the history changes {sorted(foreign)}, which no agent edited."

        added = self.count_passing_tests() - self.tests_before
        if added != len(self.project.tasks):
            yield f"{name}: {added} more tests pass, for {len(self.project.tasks)} tasks."

    def faults_of_cleaning(self):
        refs = self._shell("git for-each-ref --format='%(refname)'").split()
        if refs != ["refs/heads/main"]:
            yield f"{self.project.name}: these refs are left: {refs}."
        worktrees = self._shell("git worktree list").splitlines()
        if worktrees[1:]:
            yield f"{self.project.name}: these worktrees are left: {worktrees[1:]}."

    def _shell(self, command):
        return self.user.shell(self.project, command)


def faults_of_job(user, project, task, job):
    if (job["status"], job["attempts"]) != ("verified", task.expected_attempts):
        yield f"{task.name} is {job['status']} after {job['attempts']} attempts: {job['reason']}"
    if user.uses_init and not (job["sandbox"] and job["proof"]["grade"] == "proven"):
        yield f"{task.name} had no sandbox, or is not proven: {job['reason']}"
    if job["refused"]:
        yield f"{task.name} was refused {[each['summary'] for each in job['refused']]}."
    if not re.search(project.installed_pattern, job["setup"]["output"] or ""):
        yield f"{task.name}: the set-up installed nothing: {job['setup']['output']}"

    # What the agent was shown proves that its own runs of the check tested its worktree, and not the user's checkout.
    shown = [result for request in requests_of(user.world.model, task) for result in tool_results(request)]
    expected = {
        "the files": r"\.gitignore",
        "the history": "Import it",
        "a search result": rf"(?m)^\S+:\d+:.*{task.keyword}",
        "its new test fail": project.failed_pattern,
        "the suite pass": project.passed_pattern,
    }
    for what, pattern in expected.items():
        if not any(re.search(pattern, result) for result in shown):
            yield f"{task.name}: the agent never saw {what}."


def faults_of_set_up(project, jobs):
    """If no set-up rewrote a tracked file, a history without such changes would prove nothing."""
    if not any(jobs[task.name]["git"]["changed_by_set_up"] for task in project.tasks):
        yield f"{project.name}: no set-up changed a tracked file."


def faults_of_state(user, jobs):
    if items := user.supervisor("inbox"):
        yield f"The inbox is not empty: {[item['detail'] for item in items]}."
    for job in jobs.values():
        for path in user.world.state.parent.rglob(f"*{job['job_id'][:8]}*"):
            yield f"{job['name']} has left {path}."
    if processes := user.world.attempt_processes():
        yield f"These processes are left: {[process.cmdline() for process in processes]}."


def hashes_under(folder):
    """Of every file, apart from the bytecode that Python writes as it runs."""
    files = [path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts]
    return {str(path): hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


def faults_of_virtualenv(user, project, hashes_before):
    if changed := hashes_under(user.virtualenv).items() ^ hashes_before.items():
        yield f"The user's virtualenv has changed: {sorted({path for path, _ in changed})}."
    imported = user.shell(project, f"python -c 'import {project.name}; print({project.name}.__file__)'")
    if not imported.startswith(f"{user.checkout(project)}/src/"):
        yield f"The user's virtualenv imports {imported}"


def _apply(edit, folder):
    file = folder / edit.path
    match edit:
        case Create():
            file.parent.mkdir(exist_ok=True)
            file.write_text(edit.content)
        case Replace():
            text = file.read_text()
            assert text.count(edit.old) == 1, f"{edit.path} does not hold {edit.old!r} exactly once."
            file.write_text(text.replace(edit.old, edit.new))
        case Move():
            file.rename(folder / edit.destination)
        case Delete():
            file.unlink()


def _paths_of(edits):
    return {edit.path for edit in edits} | {edit.destination for edit in edits if isinstance(edit, Move)}
