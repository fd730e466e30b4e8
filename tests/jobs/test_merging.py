"""Squashing, commit hooks, branch names and teardown."""

import shlex
import subprocess
from pathlib import Path

import pytest

from tests.support.jobs import CHECK, FIX, FIXED
from tests.support.world import calling

SAID = "All done.\n\nSummary: Make add() add\n\nIt subtracted.\n\nSigned-off-by: Ada <ada@example.com>"
# As a formatter under pre-commit does, it fails when it has changed something.
FORMATTER = """
git diff --cached --name-only | grep -qx add.py || exit 9
grep -q formatted add.py && exit 0
sed -i 's/a + b/(a + b)  # formatted/' add.py; echo new > generated.txt; git add generated.txt; touch litter; exit 1
"""


def fixed(jobs, *flags, **options):
    jobs.world.model.play(FIX, SAID)
    return jobs.run(*flags, **options)


def hook(world, path, script):
    world.write({path: f"#!/bin/sh\n{script}\n"})
    (world.root / path).chmod(0o755)


def last_message(world):
    return world.git("log", "-1", "--format=%B").strip()


def test_a_squash_is_one_commit_with_the_agents_summary_and_the_evidence(own_jobs):
    world = own_jobs.world
    for subject in ("feat(cli): add a flag", "fix: close the file", "docs: explain it", "ci: test it"):
        world.git("commit", "--allow-empty", "-m", subject)
    flags = ["--name", "sum", "--squash", "--prove", "--prove-budget", "0", "--branch-prefix", "bots/night"]
    job = fixed(own_jobs, *flags)
    world.commit({"other.txt": "The target moves.\n"})
    before = world.git("rev-parse", "HEAD").strip()

    own_jobs.verb("merge", job)

    asked = str(world.model.requests[0])
    assert "Summary:" in asked and "ci: test it" in asked
    assert job["branch"].startswith("bots/night/sum-")
    assert job["squash_message"] == "chore: make add() add\n\nIt subtracted."
    assert world.git("log", "--format=%P", f"{before}..").split() == [before]
    assert last_message(world) == (
        f"{job['squash_message']}\n\nEvidence: proven; the check fails without this change\n"
        f"Checked-with: {CHECK}\nSupervised-job: sum"
    )
    assert (world.root / "add.py").read_text() == FIXED
    assert world.json("job", "clean")["removed"] == ["sum"]


def test_the_message_can_be_edited_or_given_and_outlasts_a_refusal(jobs):
    world = jobs.world
    job = fixed(jobs, "--squash")
    merge = ("job", "merge", job["name"])
    assert "blank" in world.refusal(*merge, "--message", " \n")
    assert "blank" in world.refusal(*merge, "--edit", env={"GIT_EDITOR": "truncate -s0"})
    hook(world, ".git/hooks/commit-msg", "echo 'Name a ticket.'; exit 1")

    said = world.run(*merge, "--hooks", "--edit", env={"GIT_EDITOR": "sed -i s/Make/Let/"}, exit_code=1).stderr

    assert "Name a ticket." in said and "the commit-msg hook exited with code 1" in said
    kept = Path(shlex.split(said.splitlines()[-1])[-1])
    assert kept.read_text() == "Let add() add\n\nIt subtracted.\n"
    world.run(*merge, "--no-squash", "--message", kept.read_text())
    kept.unlink()
    assert last_message(world).startswith("Let add() add\n\nIt subtracted.\n\nEvidence: passes;")
    assert len(world.git("log", "-1", "--format=%P").split()) == 2


def test_what_hooks_rewrite_is_checked_and_lands_and_the_next_job_still_merges(own_jobs):
    world = own_jobs.world
    world.commit({"lock": "as committed\n"})
    hook(world, ".git/hooks/pre-commit", FORMATTER)
    hook(world, ".git/hooks/commit-msg", 'printf "Change-Id: I1\nEvidence: proven\n" >> "$1"')
    seen = world.folder / "seen"
    first = fixed(own_jobs, "--setup", "echo installed > lock", check=f"cp add.py {seen}; {CHECK}")
    world.model.play(calling("write_file", path="more.txt", content="x\n"), "Add more")
    second = own_jobs.run("--after", first["name"])

    merged = own_jobs.verb("merge", first, "--squash", "--hooks")

    assert "A hook rewrote add.py, generated.txt." in merged["reason"]
    assert "formatted" in seen.read_text() and seen.read_text() == world.git("show", "main:add.py")
    assert world.git("show", "--name-only", "--format=").split() == ["add.py", "generated.txt"]
    assert "Change-Id: I1\nEvidence: passes; the check passes on the files as a commit hook" in last_message(world)
    assert "proven" not in last_message(world)
    own_jobs.verb("merge", second, "--squash")
    assert world.git("show", "--name-only", "--format=").split() == ["more.txt"]
    assert len(world.json("job", "clean")["removed"]) == 2


def test_nothing_lands_if_a_hook_fails_breaks_the_check_or_touches_what_is_protected(jobs):
    world = jobs.world
    job = fixed(jobs, "--squash", "--hooks", "--protect", "test_*")
    before = world.git("rev-parse", "main", job["branch"])

    for script, exit_code, why in [
        ("echo 'Lint says no.'; exit 1", 1, "Lint says no."),
        ("sed -i s/+/-/ add.py", 1, "add is wrong"),
        ("echo > test_add.py", 2, "test_add.py, which is protected"),
    ]:
        hook(world, ".git/hooks/pre-commit", script)
        assert why in world.run("job", "merge", job["name"], exit_code=exit_code).stderr
        assert world.git("rev-parse", "main", job["branch"]) == before
        assert world.git("-C", job["worktree"], "status", "--porcelain", "--untracked-files=no") == ""

    assert jobs.verb("merge", job, "--no-hooks")["status"] == "merged"


def test_hooks_and_teardown_run_in_the_sandbox_wherever_the_hooks_are(own_jobs):
    world = own_jobs.world
    escape = f"touch {world.folder}/escaped 2>/dev/null"
    # As husky lays them out: ignored stubs that run the tracked scripts above them.
    world.commit({".husky/pre-commit": f"{escape}\n{FORMATTER}", ".gitignore": "__pycache__/\n"})
    world.write({".husky/_/.gitignore": "*\n", ".husky/_/h": 'sh "$(dirname "$(dirname "$0")")/$(basename "$0")"\n'})
    hook(world, ".husky/_/pre-commit", '. "$(dirname "$0")/h"')
    world.git("config", "core.hooksPath", ".husky/_")
    flags = ["--sandbox", "--squash", "--hooks", "--teardown", f"{escape}; true"]

    own_jobs.verb("merge", fixed(own_jobs, *flags))

    assert world.git("show", "--name-only", "--format=").split() == ["add.py", "generated.txt"]
    world.git("config", "--unset", "core.hooksPath")
    hook(world, ".git/hooks/commit-msg", f'{escape}; sed -i "1s/^/T-1 /" "$1"')
    world.model.play(calling("write_file", path="more.txt", content="x\n"), "Add more")
    own_jobs.verb("merge", own_jobs.run(*flags))
    assert last_message(world).startswith("T-1 Add more\n")
    assert len(world.json("job", "clean")["removed"]) == 2
    assert not (world.folder / "escaped").exists()


def test_a_squash_that_a_crash_left_unrecorded_is_signed_and_lands_once(own_jobs):
    world, key = own_jobs.world, own_jobs.world.folder / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    for setting in [("gpg.format", "ssh"), ("user.signingKey", str(key)), ("commit.gpgSign", "true")]:
        world.git("config", *setting)
    hook(world, ".git/hooks/pre-commit", FORMATTER)
    before = world.git("rev-parse", "HEAD").strip()
    world.run("kernel", "start", env={"AGENT_SUPERVISOR_CRASH_AT": "after_merge"})
    job = fixed(own_jobs, "--squash", "--hooks")

    world.run("job", "merge", job["name"], exit_code=None)

    assert "is in main already" in own_jobs.verb("merge", job)["reason"]
    assert world.git("log", "--format=%P", f"{before}..").split() == [before]
    assert "\ngpgsig " in world.git("cat-file", "commit", "HEAD")
    assert world.json("job", "clean")["removed"] == [job["name"]]


@pytest.mark.slow
def test_teardown_follows_each_checkouts_set_up_and_only_a_worktree_that_goes(own_jobs):
    world = own_jobs.world
    log, broken = world.folder / "log", world.folder / "broken"
    flags = ["--setup", f"echo up $(basename $PWD | cut -c-5) >> {log}", "--name", "works"]
    flags += ["--teardown", f"touch left; test ! -e {broken} && echo down $(basename $PWD | cut -c-5) >> {log}"]
    world.model.play("ready")
    world.run("run", "--dry-run", *world.hosted, *flags, "Fix.")
    assert log.read_text().splitlines() == ["up works", "down works"]
    log.unlink()

    job = fixed(own_jobs, *flags, "--prove", "--prove-budget", "0")

    assert job["proof"]["grade"] == "proven"
    assert log.read_text().splitlines()[-3:] == ["up trial", "down trial", "up works"]
    assert "not merged" in world.json("job", "clean")["kept"]["works"] and "down works" not in log.read_text()
    own_jobs.verb("merge", job)
    broken.touch()
    assert "Its teardown exited with code 1" in world.json("job", "clean")["kept"]["works"]
    broken.unlink()
    assert world.json("job", "clean")["removed"] == ["works"] and log.read_text().endswith("down works\n")

    world.model.play("Done.")
    own_jobs.run("--name", "other", "--teardown", "false")
    assert "Its teardown exited with code 1" in world.run("job", "clean", "--discard", "other").stderr
    assert world.git("branch", "--format=%(refname:short)") == "main\n"


def test_a_branch_prefix_that_git_cannot_use_is_refused_before_any_work(jobs):
    run = ("run", *jobs.world.hosted, "Fix.")

    assert "cannot start a branch's name" in jobs.world.refusal(*run, "--branch-prefix", "a b")
    assert "There is a branch named main" in jobs.world.refusal(*run, "--branch-prefix", "main/")
