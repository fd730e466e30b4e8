"""A job's diff is what its agent did."""

import pytest

from supervisor_proto.runtime.errors import WrongStatus

SPARSE = "mkdir in out; echo i > in/i; echo j > in/j; echo o > out/o; git add -A; git commit -qm More"
SPARSE += "; git sparse-checkout set in"


@pytest.mark.parametrize(
    ("act", "changed"),
    [
        ("echo x >> in/i", ["in/i"]),
        ("rm in/j", ["in/j"]),
        ("mkdir out; echo new > out/new; echo x > out/o", ["out/new", "out/o"]),
        ("git sparse-checkout set out; echo x >> out/o", ["out/o"]),
        ("git read-tree HEAD; echo x >> in/i", ["in/i"]),
    ],
)
def test_files_outside_a_sparse_checkout_are_not_deleted(project, act, changed):
    project.sh(SPARSE)
    job = project.job()
    project.commit("echo theirs >> b.txt")

    job.agent(act)

    assert job.changed == changed
    before = project.sh("git rev-parse main")
    job.merge()
    assert project.sh(f"git diff --name-only {before} main").split() == changed
    assert project.sh("git status --porcelain") == "" and not (project.root / "out").exists()


@pytest.mark.parametrize(
    "settings",
    [
        "printf 'a\\r\\nb\\r\\n' > dos.txt; git add -A; git commit -qm Dos; echo '* text' > .gitattributes",
        "git config core.autocrlf true; git config core.safecrlf true",
        "git config core.fileMode false; echo x > run; git add run; git update-index --chmod=+x run",
        "ln -s b.txt link; git add -A; git commit -qm Link; git config core.symlinks false",
        "echo Noisy > dos.txt; git add -A; git commit -qm N; git config filter.up.clean 'tr a-z A-Z'; "
        "echo 'dos.txt filter=up' > .gitattributes",
    ],
)
def test_what_gits_settings_make_of_a_file_is_not_the_agents(project, settings):
    project.sh(f"{settings}; git add .gitattributes 2>/dev/null || true; git commit -q --allow-empty -m Settings")
    job = project.job(protect=["dos.txt"])

    job.agent("touch *; echo x >> a.txt")

    assert (job.changed, job.changes.protected) == (["a.txt"], [])
    assert job.merge() == []


def test_the_set_ups_changes_stay_out_even_when_the_agent_edits_and_commits_them(project):
    project.commit("echo gone > c.txt; echo .env > .gitignore")
    project.sh("echo SECRET=1 > .env")
    job = project.job(copy=[".env"], protect=["b.txt"])
    job.set_up("sed -i 's/line 2$/local/' a.txt b.txt; rm c.txt; echo built > out.bin")
    assert (job.changed, job.changes.withheld) == ([], ["a.txt", "b.txt", "c.txt"])

    job.agent("sed -i 's/line 3$/mine/' a.txt; git add -A; git add -f .env; git commit -qm 'My own words'")

    assert (job.changed, job.changes.protected, job.changes.strays) == (["a.txt"], [], [])
    history = project.sh(f"git log --patch --format=%s main..{job.branch}")
    assert "My own words" in history and "+mine" in history
    assert not any(word in history for word in ("local", "SECRET", "built", "gone"))
    project.commit("sed -i 's/line 9$/theirs/' a.txt b.txt; echo tracked > out.bin")
    assert job.merge() == []
    assert project.sh("sed -n '2,3p;9p' a.txt").split("\n") == ["line 2", "mine", "theirs"]
    # The worktree is as the set-up left it, for the next attempt.
    assert job.sh("sed -n 2p b.txt; cat out.bin; ls c.txt 2>&1 | grep -c 'No such'").split() == ["local", "built", "1"]
    job.clean()


def test_a_rebase_lifts_the_set_ups_changes_where_the_target_has_its_own(project):
    job = project.job()
    job.set_up("echo local >> b.txt; echo made > lock")
    job.agent("echo mine >> a.txt")
    project.commit("echo theirs >> b.txt; echo tracked > lock")

    assert job.rebase() == []
    job.commit()

    assert job.changed == ["a.txt"] and job.sh("tail -1 b.txt; cat lock").split() == ["theirs", "tracked"]


@pytest.mark.parametrize(
    "act",
    [
        "git merge -q main",
        "git merge -q --no-ff --no-commit main",
        "echo x > new; git add -A; git commit -qm New; git rebase -q main; rm new",
        "git checkout -q -b feature main",
    ],
)
def test_what_the_agent_brings_in_from_the_target_is_not_its_work(project, act):
    job = project.job(protect=["b.txt"])
    project.commit("echo theirs >> b.txt")

    job.agent(f"{act}; echo mine >> a.txt")

    assert (job.changed, job.changes.protected) == (["a.txt"], []) and "theirs" not in job.diff()
    assert job.merge() == [] and project.sh("tail -qn1 a.txt b.txt").split() == ["mine", "theirs"]


@pytest.mark.parametrize("act", ["git commit -qa --amend -m Ours", "git reset -q --soft HEAD~", "git branch -m other"])
def test_rewriting_the_users_commit_does_not_make_it_the_agents(project, act):
    project.commit("echo theirs >> b.txt")
    job = project.job()

    job.agent(f"echo mine >> a.txt; {act}")

    assert job.changed == ["a.txt"] and project.sh(f"git rev-list --count main..{job.branch}") == "1"


def test_nothing_is_committed_that_makes_sense_only_here(project):
    job = project.job()

    job.agent(
        f"""
        ln -s {project.root}/node_modules node_modules; mkdir {project.root}/node_modules
        ln -s $PWD/a.txt absolute; ln -s ../../elsewhere escaping; ln -s a.txt relative; ln -s /dev/null null
        mkdir -p env/lib __pycache__ target; touch env/lib/x.py env/pyvenv.cfg __pycache__/a.pyc target/CACHEDIR.TAG
        git init -q inner; git -C inner commit -q --allow-empty -m Inner
        echo "path = $PWD" > settings.ini
        git add -A 2>/dev/null; git commit -qm All
        """
    )

    assert job.changed == ["null", "relative", "settings.ini"]
    assert project.sh(f"git log --format= --name-only main..{job.branch}").split() == job.changed
    assert job.changes.strays == ["absolute", "escaping", "inner/"] and "settings.ini" in job.remarks


def test_a_name_of_any_bytes_and_a_file_that_becomes_a_folder(project):
    project.commit("mkdir d; echo x > d/x")
    job = project.job()

    job.agent(
        """rm a.txt; mkdir a.txt; echo x > a.txt/in; rm -r d; ln -s a.txt d; echo x > $'\\xff\\n"'; echo x > ':!*'"""
    )

    assert sorted(job.changed) == [":!*", '\\xff\n"', "a.txt", "a.txt/in", "d", "d/x"]
    assert job.merge() == [] and project.sh("git status --porcelain") == ""
    job.clean()


CONFLICT = "sed -i 's/line 1$/mine/' a.txt; git commit -qam Mine; "


@pytest.mark.parametrize(
    ("act", "half_done", "unresolved"),
    [
        (CONFLICT + "git rebase main", "rebase", ["a.txt"]),
        (CONFLICT + "git rebase main || git checkout --theirs a.txt; git add a.txt", "rebase", []),
        (CONFLICT + "git rebase main || git add -A; git rebase --continue", "", ["a.txt"]),
        (CONFLICT + "git merge main", "", ["a.txt"]),
        (CONFLICT + "git cherry-pick main", "", ["a.txt"]),
        ("sed -i 's/line 1$/mine/' a.txt; git stash -q; git merge -q main; git stash pop", "", ["a.txt"]),
        ("git rm -q a.txt; git commit -qm Gone; git merge main", "", ["a.txt"]),
        (CONFLICT + "git bisect start HEAD HEAD~", "bisect", []),
    ],
)
def test_half_done_work_is_not_committed_merged_or_cleaned(project, act, half_done, unresolved):
    job = project.job()
    project.commit("sed -i 's/line 1$/theirs/' a.txt")

    job.agent(act, check=False)

    assert (job.changes.half_done, job.changes.unresolved, job.changes.commit) == (half_done, unresolved, "")
    for act in (job.merge, job.clean):
        with pytest.raises(WrongStatus):
            act()


def test_a_new_document_may_quote_a_conflict(project):
    job = project.job()
    quoted = "printf '<<<<<<< ours\\na\\n=======\\nb\\n>>>>>>> theirs\\n'"

    job.agent(f"{quoted} > merging.md; {quoted} >> a.txt; echo 'a.txt conflict-marker-size=32' > .gitattributes")

    assert job.changes.commit and not job.changes.unresolved


def test_in_place_the_users_own_state_is_left_as_it_is(project):
    project.add_submodule()
    project.sh("echo mine > untracked; echo mine >> lib/lib.txt; echo staged >> b.txt; git add b.txt")
    before = project.sh("git status --porcelain; git rev-parse HEAD; git -C lib rev-parse HEAD")
    job = project.job(in_place=True)

    job.set_up("echo made > made")
    job.agent("echo x >> a.txt")

    assert job.changed == ["a.txt"]
    project.sh("git checkout a.txt; rm made")
    assert project.sh("git status --porcelain; git rev-parse HEAD; git -C lib rev-parse HEAD") == before


def test_the_check_sees_what_will_land_and_not_the_set_ups_lines(project):
    job = project.job()
    job.set_up("echo local >> a.txt; echo local >> b.txt")

    job.agent("sed -i 1s/.*/mine/ a.txt; git mv b.txt moved.txt")

    assert "local" not in job.diff() and "local" not in job.sh("cat a.txt")
    assert (job.changes.insertions, job.changes.deletions) == (1, 1)


def test_markers_are_found_in_a_file_that_git_does_not_diff(project):
    project.commit("echo 'a.txt -diff' > .gitattributes")
    job = project.job()
    job.agent("sed -i 1s/.*/mine/ a.txt")
    project.commit("sed -i 1s/.*/theirs/ a.txt")
    job.rebase()

    job.agent("true")

    assert list(job.changes.unresolved) == ["a.txt"]


def test_a_conflict_with_no_markers_that_the_agent_left_is_named(project):
    project.commit(r"printf 'old\0' > logo.png")
    job = project.job()
    job.agent(r"printf 'mine\0' > logo.png")
    project.commit(r"printf 'theirs\0' > logo.png")
    job.rebase()

    job.agent("true")

    assert "left the conflict in logo.png" in job.remarks
