import shlex
import shutil
from pathlib import Path

from supervisor_agents.scripted.script import Reply
from tests.support.jobs import BROKEN, CHECK, FIX, FIXED
from tests.support.world import calling


def verified(jobs, *flags):
    jobs.world.model.play(FIX, "Fixed.")
    return jobs.run(*flags)


def test_copied_files_and_the_set_ups_leavings_are_there_and_never_committed(jobs):
    world = jobs.world
    world.commit({".gitignore": ".env\n*.local\n", ".worktreeinclude": "\ufeff# Ours.\r\n\r\n*.local\r\n"})
    world.write({".env": "A=1\n", "conf/db.local": "b\n", "untracked.txt": "c\n", "unasked.txt": "d\n"})
    world.model.play(calling("write_file", path=".gitignore", content=""), FIX, "Fixed.")
    setup = "echo $AGENT_SUPERVISOR_JOB_INDEX > port"

    job = jobs.run(
        "--copy", ".env", "--copy", "untracked.*", "--setup", setup, check=f"cat .env conf/db.local && {CHECK}"
    )

    worktree = Path(job["worktree"])
    assert (worktree / "port").read_text() == f"{job['index']}\n"
    assert (worktree / "untracked.txt").exists() and not (worktree / "unasked.txt").exists()
    assert world.git("diff", "--name-only", "main", job["branch"]).split() == [".gitignore", "add.py"]


def test_an_include_list_in_utf_16_is_named_before_any_attempt(jobs):
    (jobs.world.root / ".worktreeinclude").write_text(".env\n", encoding="utf-16")

    job = jobs.run(exit_code=1)

    assert ".worktreeinclude is not UTF-8" in job["reason"] and not jobs.world.model.requests


def test_work_that_no_commit_holds_is_named_and_never_cleaned_away(own_jobs):
    world = own_jobs.world
    world.commit({".gitignore": "lib/\n*.log\n__pycache__/\n"})
    work = "mkdir lib __pycache__ && git init -q app && touch lib/x app/y __pycache__/z check.log"
    world.model.play(calling("terminal", command=work), "Done.")

    job = own_jobs.run("--authority", "full", check="touch check.log; cat lib/x app/y")

    assert job["git"]["not_committed"] == ["app/", "lib/"] and "lacks app/, lib/" in job["reason"]
    assert "is not proven" in world.run("report").stdout
    assert "lacks app/, lib/" in own_jobs.verb("merge", job)["reason"]
    assert "app/, lib/" in world.json("job", "clean")["kept"][job["name"]]


def test_an_edit_to_a_copied_file_is_named_and_kept_until_the_user_has_it(own_jobs):
    world = own_jobs.world
    world.commit({".gitignore": "*.local\n"})
    world.write(dict.fromkeys(["agent.local", "check.local", "hand.local", "same.local"], "old\n"))
    world.model.play(calling("write_file", path="agent.local", content="new\n"), FIX, "Fixed.")

    job = own_jobs.run("--copy", "*.local", check=f"echo >> check.local; {CHECK}")

    assert job["git"]["not_committed"] == ["agent.local"] and "lacks agent.local" in job["reason"]
    Path(job["worktree"], "hand.local").write_text("new\n")
    own_jobs.verb("merge", job)
    assert "edits to agent.local, hand.local," in world.json("job", "clean")["kept"][job["name"]]
    world.write(dict.fromkeys(["agent.local", "hand.local"], "new\n"))
    assert world.json("job", "clean")["removed"] == [job["name"]]


def test_a_flaky_check_that_passes_with_no_change_is_not_reported_as_proof(jobs):
    jobs.world.model.play("Done.")

    job = jobs.run(check="test -e ran || { touch ran; false; }")

    sections = jobs.world.run("report").stdout.split("\n\n")
    assert next(each for each in sections if job["name"] in each).startswith("Passes, but is not proven")


def test_a_new_ignore_rule_does_not_hide_a_protected_path(jobs):
    jobs.world.commit({"tests/run.sh": "cat tests/skip-all\n"})
    hide = calling("write_file", path=".gitignore", content="skip-all\n")
    jobs.world.model.play(hide, calling("write_file", path="tests/skip-all", content="x"), "Done.")

    job = jobs.run("--protect", "tests/", check="sh tests/run.sh", exit_code=1)

    assert (job["status"], job["git"]["protected_changed"]) == ("failed", ["tests/skip-all"])


def test_a_mistyped_protect_is_named_before_any_work(jobs):
    world = jobs.world
    assert "not valid" in world.refusal("run", *world.hosted, "--protect", "tests\\", "Fix.")
    world.model.play("Done.")

    said = world.run("run", *world.hosted, "--protect", "tset_*", "--protect", "test_*", "Look.").stderr

    assert "tset_* matches no tracked file" in said and "test_* matches" not in said


def test_a_failed_set_up_spends_no_attempt(jobs):
    job = jobs.run("--setup", f"cat {jobs.world.folder}/mirror", exit_code=1)

    assert (job["status"], job["attempts"], jobs.world.model.requests) == ("failed", 0, [])
    assert "No such file" in job["reason"]
    (jobs.world.folder / "mirror").touch()
    jobs.world.model.play(FIX, "Fixed.")
    jobs.verb("resume", job)
    assert jobs.settled(job)["status"] == "verified"


def test_in_place_it_commits_nothing_and_counts_only_its_own_changes(jobs):
    world = jobs.world
    world.write({"notes.txt": "mine\n"})

    job = verified(jobs, "--in-place")

    assert (job["branch"], job["git"]["changed"]) == (None, ["add.py"])
    assert (world.root / "add.py").read_text() == FIXED
    assert world.git("diff", "--cached") == "" and world.git("rev-list", "--count", "--all") == "2\n"


def test_a_root_inside_the_repository_and_one_outside_any(jobs):
    world = jobs.world
    world.commit({"pkg/add.py": BROKEN})
    (plain := world.folder / "plain").mkdir()
    world.model.play(FIX, "Fixed.", FIX, "Fixed.")

    assert jobs.run("--root", "pkg", check="grep + add.py")["git"]["changed"] == ["pkg/add.py"]
    assert "--in-place" in world.refusal("run", *world.hosted, "--root", plain, "Fix.")
    assert jobs.run("--root", plain, "--in-place", check="grep + add.py")["status"] == "verified"
    assert "names no commit" in world.refusal("run", *world.hosted, "--base=--all", "Fix.")


def test_no_hook_of_the_repository_runs(jobs):
    for name in ("post-checkout", "pre-commit", "post-merge", "reference-transaction"):
        jobs.world.write({f".git/hooks/{name}": f"#!/bin/sh\ntouch {jobs.world.folder}/hooked\n"})
        (jobs.world.root / ".git" / "hooks" / name).chmod(0o755)

    assert jobs.verb("merge", verified(jobs))["status"] == "merged"
    assert not (jobs.world.folder / "hooked").exists()


def test_merge_refuses_a_dirty_target_and_checks_the_merged_tree(jobs):
    world = jobs.world
    job = verified(jobs)
    world.write({"notes.txt": "mine\n"})
    assert "uncommitted changes to notes.txt," in world.refusal("job", "merge", job["job_id"])
    world.commit({"test_add.py": "from add import add\n\nassert add(2, 2) == 5, 'the rules have changed'\n"})
    head = world.git("rev-parse", "main")

    assert "the rules have changed" in world.run("job", "merge", job["job_id"], exit_code=1).stderr

    assert (world.git("rev-parse", "main"), world.git("status", "--porcelain")) == (head, "")
    world.git("revert", "--no-edit", "HEAD")
    assert jobs.verb("merge", job)["status"] == "merged"
    assert (world.root / "add.py").read_text() == FIXED and world.git("status", "--porcelain") == ""
    assert jobs.verb("merge", job)["status"] == "merged"


def test_a_conflict_merges_nothing_and_rebase_hands_it_to_the_agent(jobs):
    world = jobs.world
    job = verified(jobs)
    world.commit({"add.py": "def add(a, b):\n    return a * b - 1\n", "other.txt": "theirs\n"})

    assert "job rebase" in world.refusal("job", "merge", job["job_id"])
    assert world.git("status", "--porcelain") == ""
    world.model.play("It is resolved.", calling("write_file", path="add.py", content=f"# Both.\n{FIXED}"), "Resolved.")
    jobs.verb("rebase", job)

    rebased = jobs.settled(job)
    assert (rebased["status"], rebased["git"]["changed"]) == ("verified", ["add.py"])
    assert all("conflicts" in world.model.requests[number].body["messages"][-1]["content"] for number in (2, 3))
    jobs.verb("merge", job)
    assert (world.root / "add.py").read_text() == f"# Both.\n{FIXED}"
    assert "<<<<<<<" not in world.git("log", "--patch", "-m")


def test_a_conflict_that_leaves_no_markers_goes_to_the_agent_too(jobs):
    world = jobs.world
    world.model.play(FIX, calling("write_file", path="notes.txt", content="ours\n"), "Fixed.", "The notes stay.")
    job = jobs.run()
    world.git("rm", "notes.txt")
    world.commit({})

    jobs.verb("rebase", job)

    assert jobs.settled(job)["attempts"] == 2
    assert world.model.requests[-1].body["messages"][-1]["content"].endswith("They are in: notes.txt")


def test_a_rebase_does_not_pass_off_a_stopped_agent_as_finished(jobs):
    world = jobs.world
    world.model.play(Reply(hold=True), FIX, "Fixed.")
    job = jobs.run("--detach", check=None)
    world.model.wait_for_requests(1)
    jobs.verb("cancel", job)

    jobs.verb("rebase", job)

    rebased = jobs.settled(job)
    assert (rebased["status"], rebased["git"]["changed"]) == ("unverified", ["add.py"])


def test_a_job_whose_worktree_was_deleted_says_how_to_bring_it_back(jobs):
    world = jobs.world
    job = verified(jobs)
    shutil.rmtree(job["worktree"])
    refusal = world.refusal("job", "merge", job["job_id"])
    jobs.verb("reply", job, "Look again.")
    reason = jobs.settled(job)["reason"]
    assert reason in refusal

    world.git(*shlex.split(reason.partition(": git ")[2]))
    world.model.play("It is right.")
    jobs.verb("resume", job)

    assert jobs.settled(job)["status"] == "verified"
    assert jobs.verb("merge", job)["status"] == "merged"


def test_a_kernel_that_dies_in_a_merge_leaves_it_whole_or_not_begun(own_jobs):
    world = own_jobs.world
    world.run("kernel", "start", env={"AGENT_SUPERVISOR_CRASH_AT": "before_merge"})
    world.model.play(FIX, "Fixed.")
    job = own_jobs.run(check=f"echo >> {world.folder}/checks; {CHECK}")
    world.commit({"other.txt": "theirs\n"})

    assert own_jobs.verb("merge", job)["status"] == "merged"

    assert (world.folder / "checks").read_text() == "\n" * 3
    assert (world.root / "add.py").read_text() == FIXED and world.git("status", "--porcelain") == ""


def test_clean_never_deletes_unmerged_work_unless_told(own_jobs):
    world = own_jobs.world
    merged, dirty = verified(own_jobs, "--name", "merged"), verified(own_jobs, "--name", "dirty")
    world.model.play(calling("write_file", path="new.txt", content="x"), "Done.")
    unmerged = own_jobs.run("--name", "unmerged", check="cat new.txt")
    own_jobs.verb("merge", merged)
    own_jobs.verb("merge", dirty)
    Path(dirty["worktree"], "by-hand.txt").write_text("mine")

    cleaned = world.json("job", "clean")

    assert (cleaned["removed"], sorted(cleaned["kept"])) == (["merged"], ["dirty", "unmerged"])
    assert [Path(job["worktree"]).exists() for job in (merged, dirty, unmerged)] == [False, True, True]
    assert "return a + b" in own_jobs.verb("diff", merged)["diff"]
    world.run("job", "clean", "--discard", "unmerged")
    assert world.git("branch", "--format=%(refname:short)").split() == [dirty["branch"], "main"]
