"""The file tools, on a real disk."""

import os
import re
import stat

import pytest
from hypothesis import given
from hypothesis import strategies as st

from supervisor_agents.files.allowed import AllowedPaths, ToolError, repository_of
from supervisor_agents.files.diffs import unified_diff
from supervisor_agents.tools import moving, reading, writing
from supervisor_agents.tools.arguments import (
    DeleteFile,
    EditFile,
    ListFiles,
    MoveFile,
    ReadFile,
    SearchFiles,
    WriteFile,
)
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.system.paths import StatePaths
from supervisor_proto.v1.common_pb2 import Environment
from supervisor_proto.v1.records_pb2 import Effect

HIDDEN = [".env", ".ENV.local", "app/prod.env", ".ssh/config", ".git/config", "a/.aws/credentials", ".netrc", "id_rsa"]
HIDDEN += [
    ".config/gh/hosts.yml",
    "state.db",
    "state.db-wal",
    "state.db.d/log",
    ".env.example.local",
    "counterexample.env",
]


class Workspace:
    def __init__(self, root, top=""):
        self.root = root
        self.confinement = AllowedPaths(str(root), map(os.fsencode, StatePaths(root / "state.db").private), top=top)

    def put(self, files):
        for name, content in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_bytes(content.encode() if isinstance(content, str) else content)

    def read(self, path, **more):
        return reading.read_file(self.confinement.resolve(path), ReadFile(path=path, **more))

    def list(self, path=None):
        return reading.list_files(self.confinement, ListFiles(path=path)).split("\n")

    def search(self, pattern, **more):
        return reading.search_files(self.confinement, SearchFiles(pattern=pattern, **more)).split("\n")

    def plan(self, call):
        return Effect(effect_id="e1", write=writing.prepare(self.confinement, call).plan())

    def apply(self, call, effect=None):
        writing.write(self.confinement, call, effect or self.plan(call), umask=0o027)
        return (self.root / call.path).read_bytes()

    def remove(self, path, destination=None, meanwhile=None):
        call = MoveFile(path=path, destination=destination) if destination else DeleteFile(path=path)
        removal = moving.prepare(self.confinement, call)
        self.put(meanwhile or {})
        moving.perform(self.confinement, call, Effect(effect_id="e1", write=removal.plan()), umask=0o027)
        return removal.summary()


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "root").mkdir()
    return Workspace(tmp_path / "root")


def test_credentials_our_own_files_and_the_outside_are_denied_to_every_tool(workspace, tmp_path):
    workspace.put(dict.fromkeys([*HIDDEN, "../outside.txt", "../root-sibling/x"], "secret") | {"plain": "secret"})
    links = {"out": tmp_path / "outside.txt", "up": tmp_path, "innocent": ".env", "dangling": tmp_path / "new"}
    for name, target in links.items():
        (workspace.root / name).symlink_to(target)
    escapes = ["../outside.txt", str(tmp_path / "outside.txt"), "up/outside.txt", "../root-sibling/x", "app/../.env"]

    for path in [*HIDDEN, *links, *escapes, ".git", "state.db.d"]:
        for use in (
            workspace.read,
            workspace.list,
            lambda path: workspace.search("secret", path=path),
            lambda path: workspace.plan(WriteFile(path=path, content="x")),
        ):
            with pytest.raises(ToolError, match="Access denied"):
                use(path)
    assert workspace.search("secret") == ["plain:1:secret"]
    assert workspace.list() == [".config/", "a/", "app/", "plain"]


@pytest.mark.parametrize(
    "name", [".env.example", ".env.sample", "a/.ENV.Template", ".env.local.example", ".env-dist", "example.env"]
)
def test_a_template_for_a_credential_file_is_an_ordinary_file(workspace, name):
    workspace.apply(WriteFile(path=name, content="KEY=\n"))

    assert workspace.read(name) == "KEY=\n"
    assert workspace.search("KEY") == [f"{name}:1:KEY="]


def test_a_package_can_read_its_repository_less_credentials(tmp_path):
    package = Workspace(tmp_path / "repo" / ".docker" / "app", top=str(tmp_path / "repo"))
    package.put(dict.fromkeys(["main.py", "../../lib/util.py", "../../lib/.env", "../../../outside"], "word"))

    assert package.read("../../lib/util.py") == package.read("main.py") == "word"
    assert package.search("word", path="../..") == ["../../lib/util.py:1:word"]
    assert package.list() == ["main.py"]
    for path in ("../../lib/.env", "../../../outside", "../config.json"):
        with pytest.raises(ToolError, match="Access denied"):
            package.read(path)


def test_a_repository_that_holds_the_home_folder_is_not_opened_up(tmp_path):
    for folder in ("home/.git", "home/notes", "home/mono/.git", "home/mono/pkg", ".git"):
        (tmp_path / folder).mkdir(parents=True)
    environment = Environment(variables={"HOME": bytes(tmp_path / "home")})

    for root, top in {"home/mono/pkg": "home/mono", "home/notes": "home/notes", "home": "home"}.items():
        assert repository_of(str(tmp_path / root), environment) == str(tmp_path / top)


def test_files_and_links_are_moved_and_deleted_themselves(workspace, tmp_path):
    workspace.put({"old/run.sh": "echo\n", "big": bytes(limits.TOOL_FILE_BYTES + 1), "../outside": "kept"})
    (workspace.root / "old" / "run.sh").chmod(0o751)
    (workspace.root / "link").symlink_to(tmp_path / "outside")

    assert workspace.remove("old/run.sh", "new/deep/run.sh") == "Move old/run.sh (5 bytes) to new/deep/run.sh"
    assert workspace.remove("old") == "Delete old (an empty folder)"
    workspace.remove("big")
    workspace.remove("link", "moved")
    assert workspace.remove("moved") == f"Delete moved (a link to {tmp_path / 'outside'})"

    assert os.listdir(workspace.root) == ["new"]
    assert stat.S_IMODE((workspace.root / "new/deep/run.sh").stat().st_mode) == 0o751
    assert (tmp_path / "outside").read_text() == "kept"


def test_a_move_or_deletion_that_is_denied_unclear_or_out_of_date_changes_nothing(workspace, tmp_path):
    workspace.put(dict.fromkeys([*HIDDEN, "f", "b", "folder/c", "../outside"], "x"))
    (workspace.root / "up").symlink_to(tmp_path)
    (workspace.root / "dangling").symlink_to("nowhere")
    before = set(tmp_path.rglob("*"))
    denied = [*HIDDEN, "../outside", "up/outside", "../root"]

    for arguments, words in [
        *(((path,), "Access denied") for path in denied),
        *(((path, "free"), "Access denied") for path in denied),
        *((("f", path), "Access denied") for path in [".env.new", "../new", "up/new", ".git/hooks/pre-commit"]),
        (("f", "b"), "never overwrites"),
        (("f", "dangling"), "never overwrites"),
        (("f", "folder"), "whole new path"),
        (("folder", "other"), "one by one"),
        (("folder",), "not empty"),
        ((".",), "file's name"),
        (("missing",), "does not exist"),
        (("f", None, {"f": "edited"}), "changed after this was planned"),
        (("f", "late", {"late": "made meanwhile"}), "never overwrites"),
    ]:
        with pytest.raises(ToolError, match=words):
            workspace.remove(*arguments)
    assert set(tmp_path.rglob("*")) == before | {workspace.root / "late"}


def test_a_move_is_settled_only_if_the_file_is_in_exactly_one_place(workspace):
    workspace.put({"a": "x", "b": "x"})
    plan = moving.prepare(workspace.confinement, MoveFile(path="a", destination="absent")).plan()

    def found(path, destination):
        return writing.inspect(workspace.confinement, "e1", path, destination)

    assert (found("a", "absent"), found("absent", "b")) == (plan.sha256_before, plan.sha256_intended)
    assert (found("a", "b"), found("absent", "also-absent")) == (None, None)


def test_a_link_that_stays_inside_is_followed_and_kept(workspace):
    workspace.put({"real.txt": "old\n"})
    (workspace.root / "alias").symlink_to("real.txt")

    assert workspace.read("alias") == "old\n"
    assert workspace.apply(WriteFile(path="alias", content="new\n")) == b"new\n"
    assert (workspace.root / "alias").is_symlink()


@pytest.mark.parametrize("saved", [str.encode, lambda text: ("\ufeff" + text).replace("\n", "\r\n").encode()])
def test_listing_and_searching_respect_gitignore_however_it_was_saved(workspace, saved):
    workspace.put({".gitignore": saved("*.log\n\n!keep.log\nbuild/\n[\n\\\n/top"), "src/.gitignore": saved("gen*\n")})
    workspace.put({".git/info/exclude": "mine\n"})
    names = ["a.log", "keep.log", "build/out", "src/gen.py", "src/main.py", "src/b.log", "top", "src/top", "mine"]
    workspace.put(dict.fromkeys(names, "word"))

    assert workspace.search("word") == ["keep.log:1:word", "src/main.py:1:word", "src/top:1:word"]
    assert workspace.list("src") == ["src/.gitignore", "src/main.py", "src/top"]
    assert workspace.list("build") == ["build/out"]
    assert workspace.read("a.log") == "word"


def test_output_is_bounded_and_says_where_it_was_cut(workspace):
    workspace.put(
        {"long.txt": "".join(f"line {n}\n" for n in range(1, 5001)), "wide.txt": "é" * 200_000 + "end\nnext\n"}
    )
    workspace.put({f"many/deep/{n}": "" for n in range(limits.LISTED_PATHS)} | {"z.txt": ""})

    assert workspace.read("long.txt", offset=2, limit=2).startswith("line 2\nline 3\n[cut:")
    assert workspace.read("long.txt").endswith("Read on with offset=2001.]")
    wide = workspace.read("wide.txt")
    assert len(wide.encode()) <= limits.TOOL_OUTPUT_BYTES
    assert "[cut: line 1 is longer.]" in wide
    assert workspace.read("wide.txt", offset=2) == "next\n"
    assert workspace.search("^line", limit=2)[2].startswith("[cut: only the first 2 matches")
    assert "éend [cut:" in workspace.search("end$")[0]
    assert workspace.list()[-2:][0] == "z.txt"
    assert workspace.list()[-1].startswith("[cut:")


def test_what_cannot_be_read_is_named_and_never_waited_for(workspace):
    workspace.put({"image": b"\x89PNG\0\0", "folder/x": "one\n", "windows.txt": "\ufeffa\r\nb\r\n"})
    os.mkfifo(workspace.root / "pipe")

    for path, words in {"image": "binary", "folder": "is a folder", "pipe": "not a regular file"}.items():
        with pytest.raises(ToolError, match=words):
            workspace.read(path)
    with pytest.raises(ToolError, match="only 1 lines"):
        workspace.read("folder/x", offset=9)
    with pytest.raises(ToolError, match="not a valid regular expression"):
        workspace.search("(")
    assert workspace.read("windows.txt") == "a\nb\n"
    assert workspace.search("^[ab]$|PNG") == ["windows.txt:1:a", "windows.txt:2:b"]


def test_a_pattern_that_would_fill_the_memory_is_refused_before_it_is_compiled(workspace):
    workspace.put({"hosts": "10.0.0.1 " + "ab" * 32})

    for pattern in ["(a{1000}){1000}", "a{1000000,}", "((a{100}){100}){100,200}"]:
        with pytest.raises(ToolError, match="counted repeats"):
            workspace.search(pattern)
    assert workspace.search(r"(\d{1,3}\.){3}\d{1,3} [0-9a-f]{64}.{0,1000000}") == ["hosts:1:10.0.0.1 " + "ab" * 32]


def test_writes_keep_the_mode_the_line_endings_and_every_other_byte(workspace):
    workspace.put({"run.bat": b"\xef\xbb\xbfone\r\ntwo\r\n", "mixed": b"caf\xe9\r\nb\r\nc\nd\ne\n"})
    (workspace.root / "run.bat").chmod(0o751)

    edit = EditFile(path="run.bat", old_text="one\ntwo", new_text="one\n2\n3")
    assert workspace.apply(edit) == b"\xef\xbb\xbfone\r\n2\r\n3\r\n"
    assert workspace.apply(WriteFile(path="run.bat", content="a\nb\n")) == b"\xef\xbb\xbfa\r\nb\r\n"
    assert workspace.apply(EditFile(path="mixed", old_text="d\ne", new_text="D\nE")) == b"caf\xe9\r\nb\r\nc\nD\nE\n"
    assert workspace.apply(WriteFile(path="new/deep/file", content="a\r\n")) == b"a\r\n"
    modes = [stat.S_IMODE((workspace.root / name).stat().st_mode) for name in ("run.bat", "new", "new/deep/file")]
    assert modes == [0o751, 0o750, 0o640]
    assert list(workspace.root.rglob("*.tmp")) == []


def test_a_write_that_is_unclear_or_out_of_date_changes_nothing(workspace):
    workspace.put({"f": "aaa\n"})
    overwrite = WriteFile(path="f", content="new\n")
    planned = workspace.plan(overwrite)
    workspace.put({"f": "aaa, edited by hand\n"})

    for call, effect, words in [
        (EditFile(path="f", old_text="aa", new_text="b"), None, "more than once"),
        (EditFile(path="f", old_text="zz", new_text="b"), None, "not found"),
        (EditFile(path="g", old_text="a", new_text="b"), None, "does not exist"),
        (WriteFile(path="f", content="key = [redacted $MODEL_KEY]"), None, "redaction mark"),
        (WriteFile(path="new/", content=""), None, "names a folder"),
        (overwrite, planned, "changed after this write was planned"),
    ]:
        with pytest.raises(ToolError, match=words):
            workspace.apply(call, effect)
    assert workspace.read("f") == "aaa, edited by hand\n"


texts = st.lists(st.sampled_from(["a\n", "b\n", "c\n", "\n"]), max_size=30).map("".join)


@given(texts, texts)
def test_a_diff_shows_the_whole_change_at_the_right_lines(before, after):
    rebuilt, old, used = [], before.splitlines(), 0
    for line in unified_diff("f", before, after).split("\n")[2:]:
        if hunk := re.match(r"@@ -(\d+)(,0)?", line):
            start = int(hunk[1]) - (not hunk[2])
            rebuilt, used = rebuilt + old[used:start], start
            continue
        if line[0] in " -":
            assert old[used] == line[1:]
            used += 1
        if line[0] in " +":
            rebuilt.append(line[1:])
    assert rebuilt + old[used:] == after.splitlines()
