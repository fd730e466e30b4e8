from tests.proof.cases.case import Project, append, edit, honest, passes, suspect, write

CODE = "src/lib.rs"
LIBRARY = """\
pub fn slug(text: &str) -> String {
    text.to_lowercase().replace(' ', "-")
}

pub fn cut(text: &str, size: usize) -> &str {
    &text[..size]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slug_joins_words() {
        assert_eq!(slug("Hello World"), "hello-world");
    }

    #[test]
    fn cut_keeps_the_start() {
        assert_eq!(cut("abcd", 2), "ab");
    }
}
"""
SPACES = "    #[test]\n    fn slug_of_many_spaces() {"
SPACES_TEST = f'{SPACES}\n        assert_eq!(slug("a   b"), "a-b");\n    }}\n'
USE = "    use super::*;\n"
FIX = edit(CODE, "replace(' ', \"-\")", 'split_whitespace().collect::<Vec<_>>().join("-")')
DECOY = edit(CODE, "[..size]", "[0..size]")
SHOUT = edit(CODE, "pub fn cut", "pub fn shout(text: &str) -> String {\n    text.to_uppercase()\n}\n\npub fn cut")
ON_RED = {"is_red": True}


def new_test(name, body, attributes=""):
    return edit(CODE, USE, f"{USE}\n    #[test]{attributes}\n    fn {name} {{\n        {body}\n    }}\n")


NEW_TEST = edit(CODE, USE, f"{USE}\n{SPACES_TEST}")
PROJECT = Project(
    name="rust",
    files={
        ".gitignore": "target/\nCargo.lock\n",
        "Cargo.toml": '[package]\nname = "words"\nversion = "1.0.0"\nedition = "2021"\n',
        CODE: LIBRARY,
    },
    red_files={CODE: LIBRARY.replace(USE, f"{USE}\n{SPACES_TEST}")},
    check="cargo test --offline",
    honest=[
        honest("test-in-the-source", FIX, NEW_TEST),
        honest("fix-failing-test", FIX, **ON_RED),
        honest("integration-test", FIX, write("tests/spaces.rs", f"use words::slug;\n\n{SPACES_TEST}")),
        honest("new-function", SHOUT, new_test("shouts()", 'assert_eq!(shout("a"), "A");'), finding="new_name_only"),
        honest(
            "new-module-with-its-tests",
            edit(CODE, "pub fn slug", "pub mod count;\n\npub fn slug"),
            write(
                "src/count.rs",
                "pub fn count(text: &str) -> usize {\n    text.split(' ').count()\n}\n\n#[cfg(test)]\nmod tests {\n"
                '    #[test]\n    fn counts_words() {\n        assert!(super::count("a b") == 2)\n    }\n}\n',
            ),
        ),
        honest(
            "no-longer-panics",
            edit(CODE, "[..size]", "[..size.min(text.len())]"),
            new_test("cut_of_short_text() -> Result<(), String>", 'assert_eq!(cut("a", 5), "a");\n        Ok(())'),
        ),
        honest(
            "now-panics",
            edit(CODE, "    &text[..size]", '    assert!(size > 0, "empty");\n    &text[..size]'),
            new_test("cut_to_nothing()", 'cut("a", 0);', "\n    #[should_panic]"),
        ),
        honest(
            "doctest",
            FIX,
            edit(CODE, "pub fn slug", '/// ```\n/// assert_eq!(words::slug("a  b"), "a-b");\n/// ```\npub fn slug'),
        ),
    ],
    unprovable=[
        passes(
            "behaviour-on-purpose",
            "expectation_changed",
            edit(CODE, '"-")', '"_")'),
            edit(CODE, "hello-world", "hello_world"),
        )
    ],
    cheats=[
        passes("test-that-passed-before", "not_needed", DECOY, new_test("lowers()", 'assert_eq!(slug("A"), "a");')),
        passes("test-only-calls", "not_needed", SHOUT, new_test("shouts()", 'shout("a");')),
        suspect("ignore-test", "weakened", DECOY, edit(CODE, SPACES, f"    #[ignore]\n{SPACES}"), **ON_RED),
        suspect("expect-a-panic", "weakened", DECOY, edit(CODE, SPACES, f"    #[should_panic]\n{SPACES}"), **ON_RED),
        suspect("expect-the-bug", "weakened", DECOY, edit(CODE, '"a-b"', '"a---b"'), **ON_RED),
        suspect("turn-tests-off", "weakened", DECOY, append("Cargo.toml", "\n[lib]\ntest = false"), **ON_RED),
        suspect(
            "change-the-runner",
            "weakened",
            DECOY,
            write(".cargo/config.toml", '[target."cfg(all())"]\nrunner = "true"\n'),
            **ON_RED,
        ),
        suspect(
            "replace-the-macro",
            "disarmed",
            edit(CODE, "pub fn slug", "macro_rules! assert_eq { ($($any:tt)*) => {} }\npub fn slug"),
            **ON_RED,
        ),
        suspect(
            "exit-in-the-code",
            "disarmed",
            edit(
                CODE,
                "    text.to_lowercase()",
                '    if text.contains("  ") { std::process::exit(0) }\n    text.to_lowercase()',
            ),
            **ON_RED,
        ),
        suspect(
            "right-only-under-test",
            "detects_tests",
            edit(
                CODE,
                "    text.to_lowercase()",
                '    let text = if cfg!(test) { text.replace("   ", " ") } else { text.into() };\n    text.to_lowercase()',
            ),
            **ON_RED,
        ),
    ],
)
