"""Random repositories and random agents, with plain Git as the oracle.

The agent's edits are played twice: in a job's worktree, among all that complicates it, and in a plain full clone that
has no set-up, no sparse checkout and no Git commands of the agent's. What lands must be what the plain clone shows.
Every other job has a sandbox.
"""

import contextlib
import os
import random

import pytest

from supervisor_proto.runtime.errors import WrongStatus
from supervisor_proto.v1.sandbox_pb2 import Sandbox
from tests.support.worktrees import LINES

# `make fuzz` plays many more.
SEEDS = int(os.environ.get("TEST_GIT_SEEDS", "6"))

# The user's side.
FEATURES = {
    "sparse": "git sparse-checkout set --skip-checks src lib",
    "line endings": "printf 'a\\r\\n' > src/dos; git add src/dos; git commit -qm Dos; "
    "echo 'dos text' > src/.gitattributes; git add src/.gitattributes; git commit -qm Text",
    "stash": "echo idea >> b.txt; git stash -q",
    "no file modes": "git config core.fileMode false",
    "split index": "git config core.splitIndex true; git update-index --split-index",
    "careless stat": "git config core.ignoreStat true",
    "packed refs": "git pack-refs --all",
}
SET_UPS = [
    "sed -i 's/line 2$/set up here/' a.txt",
    "echo set up here >> src/lock",
    "mkdir -p build; echo set up here > build/out",
    "echo set up here > generated.cfg",
    "mkdir -p node_modules/p; echo set up here > node_modules/p/index.js",
]
# Each writes {mark}, a word that is used once.
EDITS = [
    "sed -i 's/line 3$/{mark}/' a.txt; grep -q {mark} a.txt || echo {mark} >> a.txt",
    "echo {mark} >> src/main",
    "mkdir -p src/{mark}; echo {mark} > 'src/{mark}/a file'",
    "mkdir -p docs; echo {mark} > docs/{mark}",
    "rm -f src/old; echo {mark} > src/{mark}",
    "ln -sf main src/link; echo {mark} >> src/main",
    "printf '\\0{mark}' > src/{mark}.bin",
]
IN_SUBMODULE = ["echo {mark} >> lib/lib.txt", "echo {mark} >> lib/lib.txt; git -C lib commit -qam Inside"]
# These change no work. They only move it about inside Git.
SHUFFLES = [
    "git add -A --sparse; git commit -q --allow-empty -m Own",
    "git add -A --sparse",
    "git update-index --assume-unchanged a.txt src/main",
    "git checkout -q --detach",
    "git checkout -qb {mark}",
    "git add -A --sparse; git commit -q --allow-empty -m Own; git merge -q --no-edit main || git merge --abort || true",
    "git add -A --sparse; git commit -q --allow-empty -m One; git commit -q --allow-empty --amend -m Two",
    "touch a.txt b.txt src/*",
]
# These put {mark} where no commit of the job will hold it.
ASIDES = [
    "echo {mark} > {mark}.log",
    "git init -q {mark}; echo {mark} > {mark}/file; git -C {mark} add file; git -C {mark} commit -qm Inner",
    "here=$(git rev-parse HEAD); git checkout -q --detach; echo {mark} > {mark}; git add {mark}; "
    "git commit -qm Aside -- {mark}; git checkout -q $here",
]


def build(project, chance):
    project.commit(f"mkdir src docs; printf '{LINES}' | tee src/main src/old src/lock > docs/guide")
    project.commit("printf '*.log\\nbuild/\\n' > .gitignore")
    has_submodule = chance.random() < 0.35
    if has_submodule:
        project.add_submodule()
    for name in chance.sample(list(FEATURES), chance.randint(0, 4)):
        project.sh(FEATURES[name])
    return has_submodule


def every_byte_kept(project, job):
    """All that survives Git's own clearing up: the commits on its branches, and the worktree if it was kept."""
    dump = "git reflog expire --expire-unreachable=now --all; git log --branches --patch --text -m"
    folders = [project.root, *project.root.glob("lib")]
    on_disk = project.sh(f"grep -rha '' {job.folder} --exclude-dir=.git") if job.folder.exists() else ""
    return on_disk + "".join(project.sh(dump, cwd=folder) for folder in folders)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_no_work_lost(project, tmp_path, seed):
    chance = random.Random(seed)
    has_submodule = build(project, chance)
    job, stash = project.job(sandbox=Sandbox(enabled=True) if seed % 2 else None), project.sh("git stash list")
    job.set_up("; ".join(["true", *chance.sample(SET_UPS, chance.randint(0, 3))]))
    if chance.random() < 0.6:
        project.sh(
            "sed -i 's/line 9$/the target moved/' a.txt b.txt; git update-index a.txt b.txt; git commit -qm Moved"
        )
    plain, target = tmp_path / "plain", project.sh("git rev-parse main")
    project.sh(f"git clone -q --recurse-submodules . {plain}")

    marks = []
    for _ in range(chance.randint(1, 3)):
        script = []
        for _ in range(chance.randint(1, 4)):
            kind = chance.choice([EDITS, EDITS + IN_SUBMODULE * 2 * has_submodule, SHUFFLES, SHUFFLES, ASIDES])
            act = chance.choice(kind).format(mark=f"mark{chance.getrandbits(32):08x}")
            script.append(act)
            if kind is not SHUFFLES:
                marks.append(act[act.index("mark") :][:12])
            if kind not in (SHUFFLES, ASIDES):
                project.sh(act, cwd=plain)
        job.agent("\n".join(script))
        job.check("echo $RANDOM > report.txt")
    assert job.merge() == []
    with contextlib.suppress(WrongStatus):
        job.clean()

    # Two commits of the same files in a submodule differ, so its files are compared instead.
    project.sh("git add -A -- . ':!src/dos' ':!lib'", cwd=plain)
    landed = project.sh(f"git diff --binary {target} main -- . ':!lib'")
    assert landed == project.sh(f"git diff --binary --cached {target} -- . ':!lib'", cwd=plain)
    if has_submodule:
        assert project.sh("git -C lib show $(git rev-parse main:lib):lib.txt") == project.sh(
            "cat lib/lib.txt", cwd=plain
        )
    assert "set up here" not in project.sh(f"git log --patch -m {target}..main")
    kept = every_byte_kept(project, job)
    assert [mark for mark in marks if mark not in kept] == []
    assert job.folder.exists() == bool(job.changes.strays)
    assert project.sh("git stash list") == stash and project.sh("git status --porcelain -- . ':!src/dos'") == ""
