"""What the tool host makes of reports, sources, manifests, checks and set-ups."""

import json
import tomllib

import pytest

from supervisor_agents.proof import manifests, reports, scripts
from supervisor_agents.proof.languages.language import edited
from supervisor_agents.proof.roles import Roles
from supervisor_agents.proof.sources import Source
from supervisor_proto.runtime import limits
from supervisor_proto.v1.worktrees_pb2 import Place

REPORT = (
    '<?xml version="1.0"?>\n<testsuites>\n<testsuite><testcase classname="a" name="b"/></testsuite>\n</testsuites>\n'
)


def read(folder, before=()):
    return reports.read(Place(root=str(folder), worktree=str(folder)), ["**/*.xml"], before)


@pytest.mark.parametrize(
    "saved", [REPORT.encode(), REPORT.replace("\n", "\r\n").encode("utf-8-sig"), REPORT.encode("utf-16")]
)
def test_a_report_is_read_however_it_was_saved(tmp_path, saved):
    (tmp_path / "report.xml").write_bytes(saved)

    assert list(read(tmp_path).passed) == ["a::b"]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (REPORT[:-20], "is not JUnit XML"),
        ("", "is not JUnit XML"),
        ("<coverage/>", "is not JUnit XML"),
        ('<testsuite><testcase name="a"><skipped/></testcase></testsuite>', "no test that ran"),
        (REPORT + " " * 1000, "is over"),
    ],
)
def test_a_report_that_cannot_be_used_says_why(tmp_path, monkeypatch, text, problem):
    monkeypatch.setattr(limits, "JUNIT_BYTES", 1000)
    (tmp_path / "report.xml").write_text(text)

    assert problem in read(tmp_path).problem


def test_a_report_from_before_the_check_or_from_outside_is_not_read(tmp_path):
    (inside := tmp_path / "checkout").mkdir()
    (tmp_path / "elsewhere").write_text(REPORT)
    (inside / "link.xml").symlink_to(tmp_path / "elsewhere")
    assert "No report" in read(inside).problem
    (inside / "report.xml").write_text(REPORT)

    before = reports.stamps(Place(root=str(inside), worktree=str(inside)), ["*.xml"])

    assert "was there before" in read(inside, before).problem


@pytest.mark.parametrize(
    ("path", "text", "planted"),
    [
        ("t.py", "def test_a():\n\tassert 4 == f()\n", 'def test_a():\n\tassert "!" == f()\n'),
        ("t.py", "def test_a(): f()\n", 'def test_a(): f(); raise AssertionError("!")\n'),
        (
            "t.py",
            "\ndef test_a():\r\n\twith raises(E):\r\n\t\tassert f() == 1\r\n",
            '\ndef test_a():\r\n\twith raises(E):\r\n\t\tassert f() == 1\n\traise AssertionError("!")\r\n',
        ),
        ("t.ts", "it.each([1])('a %d', (n: number) => { expect(f(n)).toBe(2) })", 'toBe("!")'),
        ("t.js", "test('a', () => { expect(f()).not.toBe(2); return g() })", 'throw new Error("!");\nreturn g()'),
        ("t.js", "test('a', function (t) { t.deepEqual(f(), [1], 'm'); t.end() })", "f(), \"!\", 'm'"),
        ("a_test.go", "package a\nfunc TestA(t *testing.T) {\n\tf()\n}\n", '\tf()\n\tt.Error("!")\n}'),
    ],
)
def test_a_failure_is_planted_where_it_is_sure_to_be_reached(path, text, planted):
    source = Source(path, text.encode())
    (test,) = source.tests

    changed = Source(path, edited(source.text, source.language.failing(test)))

    assert planted in changed.text.decode().replace("a planted failure", "!") and not changed.root.has_error


def test_tests_inside_a_source_file_move_between_its_versions():
    old = Source("a.ts", b"export const a = 1\n")
    new = Source("a.ts", b"export const a = 2\nif (import.meta.vitest) { it('a', () => {}) }\n")

    assert old.with_tests_of(new).text.split() == new.text.replace(b"2", b"1").split()
    assert new.with_tests_of(old).text.split() == b"export const a = 2".split()


def test_a_manifest_keeps_its_packages_and_takes_the_others_test_settings():
    own = b'[project]\ndependencies = ["new"]\n[tool.pytest.ini_options]\naddopts = "-k a"\n[tool.uv]\nx = 1\n'
    spliced = manifests.with_test_settings_of("pyproject.toml", own, b"\xef\xbb\xbf[tool.mypy]\r\nstrict = true\r\n")
    assert tomllib.loads(spliced.decode()) == {
        "project": {"dependencies": ["new"]},
        "tool": {"uv": {"x": 1}, "mypy": {"strict": True}},
    }

    own, other = b'{"dependencies": {"new": "1"}, "scripts": {"test": "true"}}', b'{"scripts": {"test": "jest"}}'
    spliced = manifests.with_test_settings_of("app/package.json", own, other)
    assert json.loads(spliced) == {"dependencies": {"new": "1"}, "scripts": {"test": "jest"}}
    assert (
        manifests.with_test_settings_of("setup.cfg", b"[metadata]\nversion = 2\n", b"") == b"[metadata]\nversion = 2\n"
    )


REPOSITORY = {
    "package.json": b'{"scripts": {"pretest": "node gen.js", "test": "npm run unit", "unit": "./all.sh", '
    b'"start": "node app.js"}}',
    "Makefile": b"check:\n\t@python tools/lint.py\n\tpython app.py\n",
    "all.sh": b"bash ci/more.sh",
    **dict.fromkeys(["gen.js", "app.js", "app.py", "ci/more.sh", "tools/lint.py", "sub/go.py"], b""),
}


@pytest.mark.parametrize(
    ("check", "expected"),
    [
        ("npm test", {"gen.js", "all.sh", "ci/more.sh"}),
        ("make check", {"tools/lint.py"}),
        ("cd sub && X=1 uv run python -S go.py", {"sub/go.py"}),
        ("mypy app.py && python -m pytest app.py && grep -q a app.js", set()),
    ],
)
def test_the_scripts_that_a_check_runs_are_found(check, expected):
    assert scripts.run_by(check, "", lambda path: REPOSITORY.get(path.removeprefix("./"))) == expected


@pytest.mark.parametrize(
    ("path", "role"),
    [
        (".github/workflows/test.yml", "CONFIGURATION"),
        ("src/app.py", "CODE"),
        ("src/latest.py", "CODE"),
        ("pkg/a_test.go", "TEST"),
        ("src/__snapshots__/a.snap", "TEST"),
        ("tests/conftest.py", "CONFIGURATION"),
        ("vitest.config.mts", "CONFIGURATION"),
        ("sitecustomize.py", "CONFIGURATION"),
        ("Cargo.toml", "MANIFEST"),
        ("checks/a.py", "TEST"),
        ("django/test/client.py", "CODE"),
    ],
)
def test_a_files_role_follows_conventions_and_corrections(path, role):
    roles = Roles(["checks/", "!django/test/"], "", scripts=set(), runs_doctests=False)

    assert roles.of(path, is_new=True).name == role
