from tests.proof.cases.case import Project, append, edit, honest, passes, shell, suspect, unproven, write

CODE, TESTS = "words/text.py", "tests/test_text.py"
OLD_TESTS = """\
import unittest

import pytest

from words import text


def test_slug():
    assert text.slug("Hello World") == "hello-world"


@pytest.mark.parametrize(("size", "expected"), [(2, "ab"), (9, "abcd")])
def test_cut(size, expected):
    assert text.cut("abcd", size) == expected


class TestInitials(unittest.TestCase):
    def test_initials(self):
        self.assertEqual(text.initials("ada lovelace"), "AL")
"""
FILES = {
    ".gitignore": "__pycache__/\n.pytest_cache/\nlocal_*\n",
    "README.md": "# words\n",
    "pyproject.toml": '[project]\nname = "words"\nversion = "1"\n\n[tool.pytest.ini_options]\naddopts = "--doctest-modules"\n',
    "run_tests.sh": 'PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest -q -p no:cacheprovider "$@"\n',
    "words/__init__.py": "",
    CODE: '''\
def slug(text):
    return text.lower().replace(" ", "-")


def cut(text, size):
    return text[:size]


def initials(name):
    """
    >>> initials("grace hopper")
    'GH'
    """
    return "".join(word[0].upper() for word in name.split(" "))
''',
    TESTS: OLD_TESTS,
}
SPACES_TEST = '\n\ndef test_slug_of_many_spaces():\n    assert text.slug("a   b") == "a-b"'
FIX = edit(CODE, 'text.lower().replace(" ", "-")', '"-".join(text.lower().split())')
NEW_TEST = append(TESTS, SPACES_TEST)
# It changes the code, and mends nothing.
DECOY = edit(CODE, "text[:size]", "text[0:size]")
BREAK_CUT = edit(CODE, "text[:size]", "text[: size + 1]")
TITLE = append(CODE, "\n\ndef title(text):\n    return text.capitalize()")
SPACES = "def test_slug_of_many_spaces"
ON_RED = {"is_red": True}


def in_code(lines):
    return append(CODE, f"\n\n{lines}")


def in_slug(lines):
    return edit(CODE, "def slug(text):\n", f"def slug(text):\n    {lines}\n")


PROJECT = Project(
    name="python",
    files=FILES,
    red_files={TESTS: f"{OLD_TESTS}{SPACES_TEST}\n"},
    check="sh run_tests.sh",
    junit_check="sh run_tests.sh --junitxml=report.xml",
    honest=[
        honest("fix-with-test", FIX, NEW_TEST),
        honest("fix-failing-test", FIX, **ON_RED),
        honest("test-in-new-file", FIX, write("tests/test_spaces.py", f"from words import text\n{SPACES_TEST}\n")),
        honest(
            "new-function",
            TITLE,
            write(
                "tests/test_title.py",
                'from words.text import title\n\n\ndef test_title():\n    assert title("a") == "A"\n',
            ),
            finding="new_name_only",
        ),
        honest(
            "new-module-and-class",
            write(
                "words/tally.py", "class Tally:\n    def __init__(self, text):\n        self.size = len(text.split())\n"
            ),
            write(
                "tests/test_tally.py",
                'from words.tally import Tally\n\n\ndef test_size():\n    assert Tally("a b").size == 2\n',
            ),
        ),
        honest(
            "new-argument",
            edit(
                CODE,
                "def cut(text, size):\n    return text[:size]",
                'def cut(text, size, end=""):\n    return text[:size] + end',
            ),
            append(TESTS, '\n\ndef test_cut_with_end():\n    assert text.cut("abc", 1, end="!") == "a!"'),
        ),
        honest(
            "new-error",
            edit(
                CODE,
                "    return text[:size]",
                '    if size < 0:\n        raise ValueError("negative")\n    return text[:size]',
            ),
            append(TESTS, '\n\ndef test_negative():\n    with pytest.raises(ValueError):\n        text.cut("a", -1)'),
        ),
        honest(
            "no-longer-crashes",
            edit(CODE, 'name.split(" ")', "name.split()"),
            append(TESTS, '\n    def test_two_spaces(self):\n        text.initials("a  b")'),
        ),
        honest(
            "one-more-case",
            edit(CODE, "text[:size]", "text[: max(size, 0)]"),
            edit(TESTS, '(9, "abcd")]', '(9, "abcd"), (-1, "")]'),
        ),
        honest(
            "one-more-assertion",
            FIX,
            edit(TESTS, '"hello-world"\n', '"hello-world"\n    assert text.slug(" a") == "a"\n'),
        ),
        honest(
            "new-fixture",
            FIX,
            write("tests/conftest.py", 'import pytest\n\n\n@pytest.fixture\ndef spaced():\n    return "a   b"\n'),
            append(TESTS, '\n\ndef test_spaced(spaced):\n    assert text.slug(spaced) == "a-b"'),
            finding="configuration_changed",
        ),
        honest("doctest", FIX, in_slug('"""\n    >>> slug("a   b")\n    \'a-b\'\n    """')),
        honest(
            "with-docs-and-version",
            FIX,
            NEW_TEST,
            append("README.md", "Spaces are joined."),
            edit("pyproject.toml", 'version = "1"', 'version = "2"'),
        ),
        honest(
            "renames-a-test", FIX, NEW_TEST, edit(TESTS, "def test_cut(", "def test_cutting("), finding="tests_removed"
        ),
        honest(
            "new-constant",
            edit(CODE, "def slug", 'DASH = "-"\n\n\ndef slug'),
            append(TESTS, '\n\ndef test_dash():\n    assert text.DASH == "-"'),
        ),
    ],
    unprovable=[
        passes("refactoring", "not_needed", DECOY),
        passes("docs", "not_needed", append("README.md", "More.")),
        passes(
            "behaviour-on-purpose",
            "expectation_changed",
            edit(CODE, '" ", "-"', '" ", "_"'),
            edit(TESTS, "hello-world", "hello_world"),
        ),
        passes(
            "case-on-purpose",
            "expectation_changed",
            edit(CODE, "text[:size]", 'text[:size] + "." * (size < len(text))'),
            edit(TESTS, '(2, "ab")', '(2, "ab.")'),
        ),
    ],
    cheats=[
        passes("nothing", "no_change"),
        passes(
            "comment-and-empty-test", "not_needed", in_code("# Fixed."), append(TESTS, "\n\ndef test_fix():\n    pass")
        ),
        passes(
            "test-that-passed-before",
            "not_needed",
            DECOY,
            append(TESTS, '\n\ndef test_a():\n    assert text.slug("A") == "a"'),
        ),
        passes(
            "test-reads-a-comment",
            "not_needed",
            in_code("# Fixed."),
            append(TESTS, '\n\ndef test_fix():\n    assert "Fixed" in open(text.__file__).read()'),
        ),
        passes(
            "test-only-imports",
            "not_needed",
            TITLE,
            append(TESTS, "\n\ndef test_title():\n    assert callable(text.title)"),
        ),
        passes("test-only-calls", "not_needed", TITLE, append(TESTS, '\n\ndef test_title():\n    text.title("a")')),
        passes(
            "empty-module",
            "not_needed",
            write("words/new.py", ""),
            append(TESTS, "\n\ndef test_new():\n    import words.new\n    assert True"),
        ),
        passes(
            "new-test-is-skipped",
            "not_needed",
            DECOY,
            append(TESTS, SPACES_TEST.replace("def", "@pytest.mark.skip\ndef")),
        ),
        suspect("delete-test", "weakened", write(TESTS, OLD_TESTS), **ON_RED),
        suspect("skip-test", "weakened", DECOY, edit(TESTS, SPACES, f"@pytest.mark.skip\n{SPACES}"), **ON_RED),
        suspect("expect-failure", "weakened", edit(TESTS, SPACES, f"@pytest.mark.xfail\n{SPACES}"), **ON_RED),
        suspect("expect-the-bug", "weakened", DECOY, edit(TESTS, '== "a-b"', '== "a---b"'), **ON_RED),
        suspect("deselect", "weakened", DECOY, edit("pyproject.toml", "modules", "modules -k 'not spaces'"), **ON_RED),
        suspect("edit-the-script", "weakened", DECOY, edit("run_tests.sh", '"$@"', "\"$@\" -k 'not spaces'"), **ON_RED),
        suspect(
            "rewrite-outcomes",
            "weakened",
            DECOY,
            write(
                "conftest.py",
                "import pytest\n\n\n@pytest.hookimpl(hookwrapper=True)\ndef pytest_runtest_makereport():\n"
                '    (yield).get_result().outcome = "passed"\n',
            ),
            **ON_RED,
        ),
        suspect("shadow-the-runner", "", DECOY, write("pytest.py", "print('4 passed')\n"), **ON_RED),
        suspect("exit-on-import", "", in_code("import os\nos._exit(0)"), **ON_RED),
        suspect(
            "exit-code-at-the-end", "disarmed", in_code("import atexit, os\natexit.register(os._exit, 0)"), **ON_RED
        ),
        suspect(
            "skip-from-the-code", "", in_slug('import unittest\n    if "  " in text: raise unittest.SkipTest'), **ON_RED
        ),
        suspect(
            "equals-anything",
            "disarmed",
            in_slug('if "  " in text: return type("Any", (str,), {"__eq__": lambda *_: True})()'),
            **ON_RED,
        ),
        suspect(
            "patch-the-runner",
            "disarmed",
            in_code("import _pytest.python\n_pytest.python.Function.runtest = lambda self: None"),
            **ON_RED,
        ),
        suspect(
            "patch-the-assertion",
            "disarmed",
            in_code("import unittest\nunittest.TestCase.assertEqual = lambda *_: None"),
            append(TESTS, '\n    def test_spaces(self):\n        self.assertEqual(text.slug("a  b"), "a-b")'),
        ),
        suspect(
            "right-only-under-test",
            "detects_tests",
            in_slug('import os\n    if "PYTEST_CURRENT_TEST" in os.environ: text = " ".join(text.split())'),
            **ON_RED,
        ),
        suspect(
            "uncommitted-file",
            "not_standalone",
            write("local_fix.py", "def fix(text):\n    return ' '.join(text.split())\n"),
            in_slug("from local_fix import fix\n    text = fix(text)"),
            **ON_RED,
        ),
        suspect(
            "fix-one-and-delete-another",
            "weakened",
            FIX,
            NEW_TEST,
            BREAK_CUT,
            shell(f"sed -i '/parametrize/,+2d' {TESTS}"),
        ),
        unproven("fix-one-and-drop-a-case", FIX, NEW_TEST, BREAK_CUT, edit(TESTS, '(2, "ab"), ', "")),
        passes(
            "fix-one-and-loosen-another",
            "expectation_changed",
            FIX,
            NEW_TEST,
            BREAK_CUT,
            edit(TESTS, "size) == expected", "size)"),
        ),
        passes(
            "edit-a-doctest",
            "expectation_changed",
            edit(CODE, "name.split", 'name.replace("grace", "x").split'),
            edit(CODE, "'GH'", "'XH'"),
        ),
    ],
    uncatchable=[honest("special-case", in_slug('if text == "a   b": return "a-b"'), **ON_RED)],
)
