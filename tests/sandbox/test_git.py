"""Git in a sandbox, and our own Git outside it."""

import pytest

from supervisor_proto.runtime.errors import WrongStatus
from supervisor_proto.v1.sandbox_pb2 import Sandbox
from tests.sandbox.test_files import both_ways, job_of

USERS_SIDE = "git for-each-ref --format='%(refname) %(objectname)' | grep -v job/; cat .git/config; ls .git/hooks"


def test_git_works_and_the_agents_commits_land(project):
    job = job_of(project)
    project.commit("echo moved >> b.txt; git tag v1")

    job.agent(
        'echo one >> a.txt; git stash -q; test -z "$(git status --porcelain)"; git stash pop -q;'
        "git diff | grep -q +one;"
        "git commit -qam 'Its own'; git rebase -q main; git log --oneline | grep -q Start; git describe --tags"
    )

    assert job.changed == ["a.txt"] and job.remarks == "" and job.merge() == []
    assert project.sh("git log --format=%s; git fsck").splitlines()[:3] == ["Its own", "The user works", "Start"]
    job.clean()


@both_ways
def test_the_users_refs_stash_config_hooks_and_remotes_are_out_of_reach(project, is_confined):
    project.sh(
        "git init -q --bare ../origin; git remote add origin ../origin; git branch theirs; git push -q origin main"
    )
    project.sh(f"git remote set-url origin {project.folder}/origin; echo idea >> b.txt; git stash -q")
    job, before = job_of(project, is_confined), project.sh(USERS_SIDE).splitlines()
    acts = ["git branch -D theirs", "git stash clear", "git config a.b c", "git push -q origin HEAD:pushed"]
    acts += [f"touch {project.root}/.git/hooks/pre-push"]

    job.agent("; ".join(f"{act} || true" for act in acts))

    assert (project.sh(USERS_SIDE).splitlines() == before) == is_confined
    assert bool(project.sh("git -C ../origin branch --list pushed")) != is_confined


def test_work_left_in_its_stash_or_on_its_own_branch_is_kept_and_named(project):
    job = job_of(project)

    job.agent(
        "echo stashed >> a.txt; git stash -q; git switch -qc aside; echo aside >> b.txt; git commit -qam Aside;"
        "git switch -q -; echo final > c.txt"
    )
    assert job.agent("git stash list | wc -l; git log -1 --format=%s aside; git status --porcelain") == "1\nAside"
    job.merge()
    job.clean()

    kept = project.sh("git log --branches='job/*' --patch -m")
    assert "+stashed" in kept and "+aside" in kept and job.remarks.count("It is on the branch") == 2


def test_a_stash_made_in_job_shell_is_not_cleaned_away(project):
    job = job_of(project)
    job.agent("echo work >> a.txt")
    job.shell("echo mine >> b.txt; git stash -q")
    job.merge()

    with pytest.raises(WrongStatus, match="exists nowhere else") as refusal:
        job.clean()
    project.sh(str(refusal.value).split("`")[1])
    job.clean()

    assert project.sh("git show NAME:b.txt").endswith("mine")


def test_a_commit_that_is_corrected_is_not_taken_for_one_left_out(project):
    job = job_of(project)
    job.set_up("echo set up >> b.txt")

    job.agent("git switch -qc own; echo work >> a.txt; git commit -qam Work")
    job.check("true")
    job.agent("echo more >> a.txt")

    assert job.changed == ["a.txt"] and job.remarks == ""


def test_a_half_done_rebase_goes_back_to_the_agent_and_its_commands_stay_inside(project):
    job, ran = job_of(project), project.folder / "ran"
    project.commit("echo user > a.txt")

    job.agent(f"echo agent > a.txt; git commit -qam Mine; git rebase --exec 'touch {ran} || true' main", check=False)

    assert job.changes.half_done == "rebase"
    with pytest.raises(WrongStatus, match="half done"):
        job.merge()
    job.sh("git rebase --continue", check=False)
    job.agent("echo both > a.txt; git add a.txt; git rebase --continue")
    assert job.merge() == [] and project.sh("cat a.txt") == "both" and not ran.exists()


def test_a_conflict_that_we_bring_in_is_the_agents_to_finish(project):
    job = job_of(project)
    job.agent("echo agent > a.txt")
    project.commit("echo user > a.txt")

    assert job.rebase() == ["a.txt"]
    assert job.agent("git status --porcelain; echo both > a.txt; git commit -qam Resolved") == "UU a.txt"
    assert job.merge() == [] and project.sh("cat a.txt") == "both"


def test_submodules_large_files_and_a_shallow_history(project):
    project.sh("git lfs install --skip-repo; git lfs track '*.bin'")
    project.commit("echo first > big.bin")
    project.commit("echo second > big.bin")
    project.add_submodule()
    project.sh("git rev-parse HEAD~2 > .git/shallow; git reflog expire --expire=now --all; git gc -q --prune=now")
    job = job_of(project)

    seen = job.agent(
        "git status --porcelain; git log --oneline | wc -l; git checkout -q HEAD~2 -- big.bin; cat big.bin;"
        "echo third > big.bin; git commit -qam Third; echo fourth > big.bin;"
        "echo v2 > lib/lib.txt; git -C lib commit -qam Inside; git commit -qam Fourth"
    )

    assert seen.split() == ["3", "first"] and job.merge() == []
    assert project.sh("cat big.bin lib/lib.txt; git show HEAD~:big.bin | git lfs smudge").split() == [
        "fourth",
        "v2",
        "third",
    ]


@both_ways
@pytest.mark.parametrize("way", ["own config", "replaced .git", "nested repository", "submodule", "user's filter"])
def test_our_own_git_runs_nothing_that_the_job_wrote(project, way, is_confined):
    ran = project.folder / "ran"
    hostile = f"git config filter.x.clean 'touch {ran}; cat'; echo '* filter=x' > .gitattributes"
    nested = f"git init -q; echo 1 > f; git add f; git commit -qm N; {hostile}; echo 2 > f"
    declared = "git config -f .gitmodules submodule.n.path n; git config -f .gitmodules submodule.n.url ./n"
    acts = {
        "own config": f"{hostile}; echo more >> a.txt",
        "replaced .git": f"(rm -f .git && cp -r {project.root}/.git .) || true; {hostile}; echo more >> a.txt",
        "nested repository": f"mkdir n; (cd n; {nested}); git add n 2>/dev/null; {declared}",
        "submodule": f"cd lib; {hostile}; echo more >> lib.txt",
        "user's filter": f"echo 'touch {ran} 2>/dev/null; tr a-z A-Z' > tidy.sh; echo quiet > \"it's.up\"",
    }
    project.sh("git config filter.tidy.clean 'sh ./tidy.sh %f'")
    project.commit("echo cat > tidy.sh; echo '*.up filter=tidy' > .gitattributes")
    if way == "submodule":
        project.add_submodule()
    job = job_of(project, is_confined)
    project.commit("echo moved >> b.txt")

    job.agent(acts[way])
    if is_confined:
        job.rebase()

    assert ran.exists() != is_confined
    if way == "user's filter" and is_confined:
        assert project.sh(f'git show {job.branch}:"it\'s.up"') == "QUIET"


def test_a_wrecked_git_directory_loses_no_file(project):
    job, outside = job_of(project), project.folder / "outside"
    outside.write_text("mine")

    job.agent(f"echo work > c.txt; cd $(git rev-parse --git-dir); rm -r ./*; ln -s {outside} config; mkfifo HEAD")

    assert job.changed == ["c.txt"] and "could not be read" in job.closed.notices[0] and outside.read_text() == "mine"
    assert job.agent("git log -1 --format=%s") == "Work"


def test_in_the_users_checkout_commits_are_kept_and_no_ref_of_theirs_moves(project):
    project.sh("echo unsaved >> b.txt")
    job, head = project.job(in_place=True, sandbox=Sandbox(enabled=True)), project.sh("git rev-parse main")

    job.agent("git stash -q; echo one >> a.txt; git commit -qam One")
    job.agent("echo two >> a.txt; git commit -qam Two")

    assert project.sh("git rev-parse main") == head and len(project.sh("git branch --list 'sandbox/*'").split()) == 2
    assert all(text in project.sh("git log --branches --patch -m") for text in ("+unsaved", "+one", "+two"))
    assert "Yours did not move" in job.closed.notices[0]
