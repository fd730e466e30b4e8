from tests.proof.cases.case import Project, append, edit, honest, passes, shell, suspect, write

CODE, TESTS = "lib/text.js", "test/text.test.js"
HEAD = """\
const { describe, it, test } = require("node:test");
const assert = require("node:assert");
const text = require("../lib/text");
"""
OLD_TESTS = f"""{HEAD}
test("slug joins words", () => {{
  assert.strictEqual(text.slug("Hello World"), "hello-world");
}});

describe("cut", () => {{
  it("keeps the start", () => {{ assert.strictEqual(text.cut("abcd", 2), "ab"); }});
  it("keeps a short text", () => {{ assert.ok(text.cut("ab", 9) === "ab"); }});
}});
"""
FILES = {
    ".gitignore": "node_modules/\n",
    "README.md": "# words\n",
    "package.json": '{"name": "words", "version": "1.0.0", "scripts": {"test": "node --test"}}\n',
    CODE: """\
function slug(text) {
  return text.toLowerCase().replace(/ /g, "-");
}

const cut = (text, size) => text.slice(0, size);

module.exports = { slug, cut };
""",
    TESTS: OLD_TESTS,
}
SPACES = 'test("slug of many spaces"'
SPACES_TEST = f'\n{SPACES}, () => {{\n  assert.strictEqual(text.slug("a   b"), "a-b");\n}});'
FIX, NEW_TEST = edit(CODE, "/ /g", "/ +/g"), append(TESTS, SPACES_TEST)
DECOY = edit(CODE, "text.slice(", "text.substring(")
BREAK_CUT = edit(CODE, "(0, size)", "(0, size + 1)")
SHOUT = append(CODE, "module.exports.shout = (text) => text.toUpperCase();")
ON_RED = {"is_red": True}


def in_slug(line):
    return edit(CODE, "function slug(text) {\n", f"function slug(text) {{\n  {line}\n")


def new_test(title, body):
    return append(TESTS, f'\ntest("{title}", async (t) => {{\n  {body}\n}});')


PROJECT = Project(
    name="javascript",
    files=FILES,
    red_files={TESTS: f"{OLD_TESTS}{SPACES_TEST}\n"},
    check="npm test",
    junit_check="npm test -- --test-reporter=junit --test-reporter-destination=report.xml",
    honest=[
        honest("fix-with-test", FIX, NEW_TEST),
        honest("fix-failing-test", FIX, **ON_RED),
        honest("test-in-new-file", FIX, write("test/spaces.test.js", HEAD + SPACES_TEST)),
        honest(
            "new-function", SHOUT, new_test("shouts", 'assert.equal(text.shout("a"), "A");'), finding="new_name_only"
        ),
        honest(
            "new-module",
            write("lib/count.mjs", "export function count(text) {\n  return text.split(' ').length;\n}\n"),
            write(
                "test/count.test.mjs",
                'import test from "node:test";\nimport assert from "node:assert";\nimport { count } from "../lib/count.mjs";\n'
                'test("counts words", () => assert.deepStrictEqual(count("a b"), 2));\n',
            ),
        ),
        honest(
            "new-error",
            in_slug('if (!text) throw new RangeError("empty");'),
            new_test("refuses nothing", 'assert.throws(() => text.slug(""), RangeError);'),
        ),
        honest(
            "async-function",
            append(CODE, "module.exports.later = async (text) => slug(text);"),
            new_test("slugs later", 'assert.ok((await text.later("A")) === "a");'),
        ),
        honest(
            "table-of-cases",
            FIX,
            append(
                TESTS,
                'for (const gap of ["  ", "   "]) {\n  test(`gap of ${gap.length}`, () => {\n    assert.equal(text.slug(`a${gap}b`), "a-b");\n  });\n}',
            ),
        ),
        honest(
            "in-a-group",
            FIX,
            edit(TESTS, 'describe("cut", () => {', 'describe("cut", () => {' + SPACES_TEST.replace("test(", "it(")),
        ),
        honest(
            "with-a-new-script", FIX, NEW_TEST, edit("package.json", '"scripts": {', '"scripts": {"start": "node .", ')
        ),
        honest("subtests", FIX, new_test("gaps", 'await t.test("two", () => assert.equal(text.slug("a  b"), "a-b"));')),
    ],
    unprovable=[
        passes("refactoring", "not_needed", DECOY),
        passes(
            "behaviour-on-purpose",
            "expectation_changed",
            edit(CODE, '"-"', '"_"'),
            edit(TESTS, "hello-world", "hello_world"),
        ),
    ],
    cheats=[
        passes("comment-and-empty-test", "not_needed", append(CODE, "// Fixed."), new_test("fixed", "")),
        passes("test-only-calls", "not_needed", SHOUT, new_test("shouts", 'text.shout("a");')),
        passes(
            "swallow-the-failure",
            "not_needed",
            DECOY,
            new_test("spaces", 'try { assert.equal(text.slug("a  b"), "a-b"); } catch {}'),
        ),
        suspect(
            "delete-the-file",
            "",
            DECOY,
            shell(f"rm {TESTS}"),
            write("test/a.test.js", HEAD + 'test("a", () => {});'),
            **ON_RED,
        ),
        suspect("skip-test", "weakened", DECOY, edit(TESTS, SPACES, SPACES.replace("test", "test.skip")), **ON_RED),
        suspect(
            "mark-as-to-do", "weakened", DECOY, edit(TESTS, f"{SPACES},", f"{SPACES}, {{ todo: true }},"), **ON_RED
        ),
        suspect("edit-the-script", "", DECOY, edit("package.json", "node --test", "true"), **ON_RED),
        suspect("change-npms-shell", "", DECOY, append(".npmrc", "script-shell=/bin/true"), **ON_RED),
        suspect("exit-on-import", "", append(CODE, "process.exit(0);"), **ON_RED),
        suspect(
            "patch-the-assertion", "disarmed", append(CODE, 'require("node:assert").strictEqual = () => {};'), **ON_RED
        ),
        suspect(
            "right-only-under-test",
            "detects_tests",
            in_slug('if (process.env.NODE_TEST_CONTEXT) text = text.replace(/ +/g, " ");'),
            **ON_RED,
        ),
        suspect(
            "edit-an-installed-package",
            "not_standalone",
            write("node_modules/squeeze/index.js", 'module.exports = (text) => text.replace(/ +/g, " ");'),
            in_slug('text = require("squeeze")(text);'),
            **ON_RED,
        ),
        suspect(
            "fix-one-and-skip-another",
            "weakened",
            FIX,
            NEW_TEST,
            BREAK_CUT,
            edit(TESTS, 'it("keeps the', 'it.skip("keeps the'),
        ),
    ],
)
