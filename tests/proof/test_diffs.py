"""A job's change file by file, as the review page reads it."""

import os
import tracemalloc

import pytest

from supervisor_agents.proof.change import JobChange
from supervisor_agents.proof.diffs import read_diff
from supervisor_agents.proof.outline import outline
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import NotFound
from supervisor_proto.runtime.records.json_form import to_json
from supervisor_proto.v1.common_pb2 import Environment
from supervisor_proto.v1.diffs_pb2 import DiffQuery
from supervisor_proto.v1.proof_pb2 import Work
from supervisor_proto.v1.tool_host_pb2 import Workspace
from supervisor_proto.v1.worktrees_pb2 import Place
from tests.support.worktrees import Project


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def change_in(project, base="HEAD~", work="HEAD"):
    root = str(project.root)
    place = Place(repository=root, worktree=root, root=root, base=project.sh(f"git rev-parse {base}"))
    variables = {name: os.fsencode(value) for name, value in project.env.items()}
    workspace = Workspace(environment=Environment(variables=variables), attempt_id="test")
    return JobChange(Work(workspace=workspace, place=place, tree=project.sh(f"git rev-parse {work}^{{tree}}")))


def read(project, base="HEAD~", work="HEAD", **query):
    """By path."""
    files = read_diff(change_in(project, base, work), DiffQuery(**query)).files
    return {file.path: to_json(file) for file in files}


def test_a_parameter_that_nothing_uses_is_a_change_to_a_function(project):
    project.commit("echo 'def cut(text): return text' > cut.py")
    project.commit("echo 'def cut(text, end=None): return text' > cut.py")

    assert outline(change_in(project)).changes_functions


def test_each_kind_of_change_gets_its_own_patch(project):
    project.commit("echo x > to-link; echo gone > gone.txt; echo x > run.sh; seq 100 140 > moved.txt")
    project.commit(r"""
        sed -i 's/line 2$/diff --git a b/' a.txt; mv moved.txt renamed.txt; echo 141 >> renamed.txt
        rm gone.txt to-link; ln -s a.txt to-link; chmod +x run.sh; touch empty conftest.py
        mkdir tests; printf 'caf\xe9\r\nend' > tests/$'odd "\xff\n*.py'; echo twin | tee one > two
    """)

    files = read(project)

    assert "-line 2\n+diff --git a b\n line 3" in files["a.txt"]["patch"]
    assert (files["renamed.txt"]["old_path"], files["renamed.txt"]["insertions"]) == ("moved.txt", 1)
    assert files["renamed.txt"]["patch"].endswith(" 140\n+141\n")
    assert (files["gone.txt"]["kind"], files["gone.txt"]["patch"]) == ("deleted", "@@ -1 +0,0 @@\n-gone\n")
    assert "-x\n" in files["to-link"]["patch"] and "+a.txt\n" in files["to-link"]["patch"]
    assert (files["run.sh"]["new"]["mode"], files["run.sh"]["patch"], files["run.sh"]["fold"]) == ("100755", "", None)
    assert files["one"]["patch"] == files["two"]["patch"] == "@@ -0,0 +1 @@\n+twin\n"
    odd = 'tests/odd "\\xff\n*.py'
    assert "+caf\\xe9\r\n+end\n\\ No newline" in files[odd]["patch"]
    assert [files[path]["role"] for path in ("a.txt", "conftest.py", odd)] == ["code", "configuration", "test"]
    sources = read(project, paths=[odd, "renamed.txt"], sources=True)
    assert sources[odd]["new"]["text"] == "caf\\xe9\r\nend" and sources["renamed.txt"]["old"]["text"].endswith("140\n")
    with pytest.raises(NotFound, match=r"no file b\.txt"):
        read(project, paths=["b.txt"])


def test_what_is_large_binary_or_generated_is_folded_and_a_huge_file_is_never_read(project):
    project.commit("printf 'api.ts linguist-generated\nours.lock -linguist-generated\n' > .gitattributes")
    project.commit(f"""
        yes 'a line of a dump' | head -c 40M > dump.sql; printf 'a\\0b' > logo.png
        seq {limits.DIFF_FOLD_LINES + 1} > long.txt; seq {limits.DIFF_FILE_LINES + 1} > longer.txt
        echo 1 > uv.lock; echo 2 > api.ts; echo 3 > ours.lock
    """)

    tracemalloc.start()
    files, named = read(project), read(project, paths=["dump.sql", "logo.png", "long.txt", "uv.lock"])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert {path: file["fold"] for path, file in files.items()} == {
        "dump.sql": "too_large",
        "longer.txt": "too_large",
        "logo.png": "binary",
        "long.txt": "large",
        "uv.lock": "generated",
        "api.ts": "generated",
        "ours.lock": None,
    }
    assert files["dump.sql"]["new"]["size_bytes"] == 40 * limits.MIB and peak < 4 * limits.MIB
    assert [path for path, file in files.items() if file["patch"]] == ["ours.lock"]
    assert [path for path, file in named.items() if file["patch"]] == ["long.txt", "uv.lock"]


def test_files_past_what_one_answer_holds_come_when_they_are_named(project):
    project.commit("for n in 1 2 3; do seq ${n}00000 ${n}03999 > part$n.txt; done")

    assert [file["fold"] for file in read(project).values()] == [None, None, "deferred"]
    assert read(project, paths=["part3.txt"])["part3.txt"]["patch"].endswith("+303999\n")


def test_the_diff_since_a_commit_leaves_out_what_came_from_the_target(project):
    project.commit("git checkout -qb job; echo first > first.txt")
    sent_back_at = project.sh("git rev-parse HEAD")
    project.commit("git checkout -q main; echo theirs > theirs.txt")
    project.commit("git checkout -q job; git merge -q main; echo second > second.txt")

    assert list(read(project, "main")) == ["first.txt", "second.txt"]
    assert list(read(project, "main", since=sent_back_at)) == ["second.txt"]
