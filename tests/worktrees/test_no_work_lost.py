"""Guarantee 12, wherever in Git the work has got to."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from supervisor_proto.runtime.errors import GitFailed, StorageError, WrongStatus
from supervisor_proto.v1.worktrees_pb2 import ACTOR_CHECK
from tests.support.disks import fill, small_disk
from tests.support.worktrees import Project


def way_back(error):
    return str(error.value).rpartition(": git ")[2]


def test_a_submodule_comes_from_the_users_copy_at_every_depth(project):
    inner = project.folder / "inner"
    project.sh(f"git init -q {inner}; cd {inner}; echo deep > deep.txt; git add -A; git commit -qm Deep")
    origin = project.add_submodule(inner=f"git submodule -q add {inner} deep")
    shutil.rmtree(origin), shutil.rmtree(inner)
    config = (project.root / ".git" / "config").read_text()

    job = project.job()

    assert job.check("cat lib/lib.txt lib/deep/deep.txt; git -C lib remote get-url origin").split() == [
        "v1",
        "deep",
        str(origin),
    ]
    assert job.changed == [] and (project.root / ".git" / "config").read_text() == config
    job.clean()


@pytest.mark.parametrize("finish", ["git commit -qam Inside", "true", "git checkout -qb topic; git commit -qam Inside"])
def test_work_in_a_submodule_lands_and_outlives_the_worktree(project, finish):
    project.add_submodule()
    job = project.job()
    job.set_up("echo built > lib/built.o")

    job.agent(f"cd lib; echo v2 > lib.txt; {finish}")
    job.merge()
    job.clean()

    assert job.changed == ["lib"] and "Push them" in job.remarks
    project.sh("git -C lib reflog expire --expire=now --all; git -C lib gc -q --prune=now")
    assert project.sh("git -C lib ls-tree --name-only $(git rev-parse main:lib); cat lib/lib.txt").split() == [
        "lib.txt",
        "v2",
    ]
    assert project.sh("git status --porcelain") == ""


def test_a_submodule_commit_with_nowhere_to_go_is_not_merged_or_cleaned(project):
    project.add_submodule()
    project.sh("git submodule -q deinit lib; rm -rf .git/modules")
    job = project.job()

    job.agent("echo v2 > lib/lib.txt")

    with pytest.raises(WrongStatus, match="exists only in the job's worktree"):
        job.merge()
    project.sh(f"git merge -q {job.branch}")
    with pytest.raises(WrongStatus, match="exists nowhere else"):
        job.clean()


def test_a_pointer_that_the_target_moved_is_not_moved_back(project):
    project.add_submodule()
    job, other = project.job(), project.job()
    project.commit("cd lib; echo v2 > lib.txt; git commit -qam Two; cd ..")

    job.agent("git merge -q main; echo x >> a.txt")
    other.agent("echo x >> b.txt")
    other.stage()

    assert job.changed == ["a.txt"] and job.sh("cat lib/lib.txt") == other.sh("cat lib/lib.txt") == "v2"
    other.commit()
    assert other.changed == ["b.txt"] and other.sh("cat lib/lib.txt") == "v1"


@pytest.mark.parametrize(
    "act",
    [
        "echo precious > p; git add p; git commit -qm P; git checkout -q --detach main",
        "git checkout -q --detach; echo precious > p; git add p; git commit -qm P; git checkout -q -",
        "git checkout -qb side; echo precious > p; git add p; git commit -qm P; git checkout -q -",
    ],
)
def test_a_commit_that_the_agent_walked_away_from_is_kept_and_named(project, act):
    job = project.job()

    job.agent(f"{act}; echo x >> a.txt")
    job.merge()
    job.clean()

    branch = re.search(r"on the branch (\S+)\.", job.remarks)[1]
    assert project.sh(f"git show {branch}:p") == "precious"


@pytest.mark.parametrize("act", ["git stash; git stash pop", "git stash clear", "git stash drop; git stash drop"])
def test_the_users_stash_survives(project, act):
    project.sh("echo one >> a.txt; git stash -q; echo two >> b.txt; git stash push -qm 'Half an idea'")
    before = project.sh("git stash list --format='%H %gs'")
    job = project.job()

    job.agent(act)

    assert project.sh("git stash list --format='%H %gs'") == before and "put back" in job.remarks


def test_the_agents_own_stash_is_named_and_not_taken_for_the_users(project):
    first, second = project.job(), project.job()
    first.agent("echo x >> a.txt; git stash -q")
    assert "left work in the stash" in first.remarks

    second.agent(f"git -C {first.folder} stash pop -q")

    assert project.sh("git stash list") == "" and second.remarks == ""


@pytest.mark.parametrize(
    ("set_up", "act", "named"),
    [
        ("echo a > made.cfg", "echo fix >> made.cfg", "made.cfg"),
        ("mkdir build; echo a > build/a", "echo fix > build/fix", "build/fix"),
        (
            "mkdir -p node_modules/p; echo a > node_modules/p/i.js",
            "echo fix > node_modules/p/i.js",
            "node_modules/p/i.js",
        ),
        ("git init -q dep", "git -C dep commit -q --allow-empty -m Fix", "dep/"),
    ],
)
def test_an_edit_to_what_the_set_up_made_is_named_and_kept(project, set_up, act, named):
    project.commit("echo build/ > .gitignore")
    job = project.job()
    job.set_up(f"{set_up}; find . -type f -not -name .git | xargs touch -d '1 hour ago'")

    job.agent(act)
    job.check("true")

    assert (job.changed, job.changes.strays) == ([], [named])
    with pytest.raises(WrongStatus, match="no commit holds"):
        job.clean()


def test_an_install_and_a_regenerated_report_are_nobodys_work(project):
    job = project.job()
    job.set_up("echo 1 > report.xml")

    job.agent("echo 2 > report.xml; mkdir -p node_modules/p; touch node_modules/p/i.js node_modules/.package-lock.json")
    job.check("echo 3 > report.xml")

    assert (job.changed, job.changes.strays) == ([], [])
    job.clean()


def test_a_merge_does_not_overwrite_an_ignored_file_of_the_agents(project):
    project.commit("echo '*.local' > .gitignore")
    job = project.job()
    job.agent("echo precious > x.local; echo x >> a.txt")
    project.commit("echo theirs > x.local; git add -f x.local")

    with pytest.raises(WrongStatus, match=r"x\.local"):
        job.rebase()
    job.merge()

    assert job.sh("cat x.local") == "precious"


@pytest.mark.parametrize(
    "by_hand",
    [
        "git merge -q --squash {0}; git commit -qm Squash",
        "git merge -q --squash {0}; git commit -qm Squash; echo later > a.txt; git commit -qam Later",
        "sed -i 's/line 1$/0/' a.txt; git commit -qam 0; git cherry-pick main..{0}",
    ],
)
def test_clean_sees_work_that_landed_by_hand(project, by_hand):
    job, partly = project.job(), project.job()
    job.agent("echo one >> a.txt")
    job.agent("echo two > new")
    partly.agent("echo one >> a.txt; echo three > new")

    project.sh(by_hand.format(job.branch))

    job.clean()
    with pytest.raises(WrongStatus, match="not merged"):
        partly.clean()


def test_clean_removes_a_read_only_folder_as_a_user_who_is_not_root(project):
    folder = project.folder / "cache"
    project.sh(f"mkdir -p {folder}/mod/v1; touch {folder}/mod/v1/go.mod; chmod -R a-w {folder}; chmod 0 {folder}/mod")
    code = "import sys, pathlib, supervisor_agents.worktrees.removal as r; r.remove_folder(pathlib.Path(sys.argv[1]))"
    as_user = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
    assert subprocess.run([*as_user, "rm", "-rf", folder], capture_output=True).returncode

    subprocess.run([*as_user, sys.executable, "-c", code, folder], check=True)

    assert not folder.exists()


def test_with_gpg_sign_all_that_lands_is_signed_and_a_successor_still_merges(project):
    key = project.folder / "key"
    project.sh(f"ssh-keygen -q -t ed25519 -N '' -f {key}; echo \"* $(cat {key}.pub)\" > {key}.allowed")
    project.sh(f"git config gpg.format ssh; git config gpg.ssh.allowedSignersFile {key}.allowed")
    start, first = project.sh("git rev-parse main"), project.job()
    first.agent("echo one >> a.txt; git commit -qam Own; echo more >> b.txt")
    second = project.job(after=[first])
    second.agent("sed -i s/one/two/ a.txt")
    project.sh("git config commit.gpgSign true; git config user.signingKey /missing")
    with pytest.raises(GitFailed, match="signing failed"):
        first.merge()
    project.sh(f"git config user.signingKey {key}")

    assert first.merge() == second.merge() == []

    assert project.sh(f"git log --format=%G? {start}..main").split() == ["G"] * 3
    assert project.sh("tail -1 a.txt") == "two"
    first.clean(), second.clean()


def test_safe_directory_in_variables_is_honoured(project):
    project.env["GIT_TEST_ASSUME_DIFFERENT_OWNER"] = "1"
    with pytest.raises(GitFailed, match="dubious ownership"):
        project.job()
    # The first setting has lost its value, as one that holds a secret does on its way here.
    project.env |= {"GIT_CONFIG_COUNT": "2", "GIT_CONFIG_KEY_0": "http.extraHeader"}
    project.env |= {"GIT_CONFIG_KEY_1": "safe.directory", "GIT_CONFIG_VALUE_1": "*"}

    job = project.job()
    job.agent("echo x >> a.txt")

    assert job.merge() == []


FILES = "find . -name .git -prune -o -type f -print | sort | xargs sha256sum; git status -s; git rev-parse HEAD"


def test_a_disk_that_fills_in_mid_merge_leaves_the_checkout_as_it_was(tmp_path):
    with small_disk(tmp_path / "disk", megabytes=8):
        project = Project(tmp_path / "disk")
        project.sh("echo mine > untracked")
        job = project.job()
        job.agent("mkdir new; yes | head -c 2000000 | tee a.txt > new/big; rm b.txt")
        before = project.sh(FILES)
        ballast = fill(project.folder, leaving_bytes=1_500_000)

        with pytest.raises(StorageError, match="as it was"):
            job.merge()

        assert project.sh(FILES) == before and not (project.root / "new").exists()
        ballast.unlink()
        assert job.merge() == []


def test_a_merge_that_git_refuses_or_dies_in_leaves_the_checkout_as_it_was(project):
    project.commit("echo 'z.txt filter=dies' > .gitattributes")
    job = project.job()
    job.agent("echo x >> a.txt; echo new | tee new > z.txt")
    project.sh("echo mine > new")
    before = project.sh(FILES)
    with pytest.raises(GitFailed, match="would be overwritten"):
        job.merge()
    assert project.sh(FILES) == before

    project.sh(f"rm new; git config filter.dies.smudge '[ $PWD != {project.root} ] || kill -9 $PPID; cat'")
    before = project.sh(FILES)
    with pytest.raises(GitFailed):
        job.merge()

    assert project.sh(FILES) == before
    project.sh("git config --unset filter.dies.smudge")
    assert job.merge() == []


def test_a_failed_merge_leaves_the_users_empty_folders_and_none_of_its_own(project):
    project.commit("echo 'z.txt filter=dies' > .gitattributes")
    job = project.job()
    job.agent("mkdir -p logs/new; echo new | tee logs/new/a spare > z.txt")
    project.sh("mkdir -m 700 logs; mkdir spare")
    project.sh(f"git config filter.dies.smudge '[ $PWD != {project.root} ] || kill -9 $PPID; cat'")

    with pytest.raises(GitFailed, match="as it was"):
        job.merge()

    assert project.sh("find logs spare -printf '%p %y,'; stat -c %a logs") == "logs d,spare d,700"


def test_a_target_that_is_being_rebased_is_not_moved(project):
    job = project.job()
    job.agent("echo x >> a.txt")
    project.commit("echo y >> b.txt")
    project.sh("GIT_SEQUENCE_EDITOR='sed -i s/pick/edit/' git rebase -qi HEAD~ 2>&1")

    with pytest.raises(WrongStatus, match="being rebased"):
        job.merge()


@pytest.mark.parametrize(
    ("mishap", "cause"),
    [("git branch -m {0} mine", "renamed to mine"), ("git update-ref -d refs/heads/{0}", "was deleted")],
)
def test_a_branch_that_is_gone_is_named_with_the_way_back(project, mishap, cause):
    job = project.job()
    job.agent("echo x >> a.txt")
    project.sh(mishap.format(job.branch))

    with pytest.raises(GitFailed, match=cause) as error:
        job.merge()

    project.sh(f"git {way_back(error)}")
    assert job.merge() == [] and project.sh("tail -1 a.txt") == "x"


def test_a_repository_that_moved_is_named_with_the_way_back(project):
    job = project.job()
    job.agent("echo x >> a.txt")
    project.root = project.root.rename(project.folder / "moved")

    for act in (job.diff, job.clean, job.merge):
        with pytest.raises(GitFailed, match="moved") as error:
            act()

    project.sh(shlex.join(["git", *shlex.split(way_back(error))]))
    assert job.merge() == [] and project.sh("tail -1 a.txt") == "x"
    job.clean()


def test_an_lfs_file_in_a_submodule_outlives_the_worktree(project):
    project.sh("git lfs install --skip-repo")
    project.add_submodule(inner="git lfs track '*.bin'; echo old > a.bin")
    job = project.job()
    job.agent("echo precious > lib/b.bin")

    job.merge()
    job.clean()

    assert project.sh("cat lib/b.bin") == "precious"


def test_two_jobs_in_one_submodule_both_land(project):
    project.add_submodule()
    first, second = project.job(), project.job()
    first.agent("echo a > lib/a")
    second.agent("echo b > lib/b")

    assert first.merge() == second.merge() == []

    assert project.sh("cat lib/a lib/b; git status --short").split() == ["a", "b"]


def test_a_persons_commit_after_a_crash_in_the_check_is_not_taken_for_the_checks(project):
    job = project.job()
    job.agent("echo new > new.txt")
    job.begin(ACTOR_CHECK, "true")
    job.sh("echo precious > mine.py; git add mine.py; git commit -qm 'My own fix'")

    job.commit()

    assert job.changed == ["mine.py", "new.txt"]


def test_edits_after_a_crash_in_a_merge_are_kept_and_named(project):
    job = project.job()
    job.agent("echo new > new.txt")
    project.commit("echo theirs >> b.txt")
    job.stage()
    job.sh("echo precious >> new.txt")

    job.commit()

    kept = project.sh("git branch --list --format='%(refname:short)' '*-kept-*'")
    assert kept in job.remarks and "precious" in project.sh(f"git show {kept}:new.txt")


@pytest.mark.parametrize("order", [(0, 2, 1), (2, 0, 1)])
def test_a_chain_that_edits_one_line_is_squashed_in_any_order_with_its_submodule(project, order):
    project.add_submodule()
    chain = []
    for work in ("echo one >> a.txt; echo v2 > lib/lib.txt", "sed -i s/one/two/ a.txt", "sed -i s/two/three/ a.txt"):
        chain.append(project.job(after=chain[-1:]))
        chain[-1].agent(work)

    assert [chain[number].merge(squash=True) for number in order] == [[], [], []]

    assert project.sh("tail -1 a.txt; cat lib/lib.txt; git log --merges; git status -s").split() == ["three", "v2"]
    for job in chain:
        job.clean()


def test_work_that_follows_a_squash_is_not_cleaned_away(project):
    job = project.job()
    job.agent("echo one >> a.txt")
    job.merge(squash=True)

    job.sh("echo two >> a.txt; git commit -qam Later")

    with pytest.raises(WrongStatus, match="not merged"):
        job.clean()
