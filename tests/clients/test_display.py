"""Laying out an agent's text: nothing is lost, nothing overflows, and nothing can act on the terminal."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from prompt_toolkit.formatted_text import fragment_list_to_text, fragment_list_width

from supervisor_clients.display.lines import summary_lines
from supervisor_clients.display.markdown import MarkdownStream, markdown_lines
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.text import visible

PIECES = ["word ", "\n", "\n\n", "# ", "- ", "1. ", "> ", "```\n", "    ", "|a|b|\n", "|-|-|\n", "**", "`", "===\n"]
PIECES += ["\x1b[2J", "&#13;", "&#x202e;", "<http://a/%1b>", "[a](b)", "![a](b)", "宽", "\r", "\t"]


def shown(lines):
    return "\n".join(map(fragment_list_to_text, lines))


def streamed(pieces):
    stream = MarkdownStream()
    return [*map(stream.feed, pieces), stream.finish()]


@given(st.lists(st.sampled_from(PIECES), max_size=30), st.integers(1, 80))
def test_any_markdown_streams_whole_and_harmless(pieces, width):
    blocks = streamed(pieces)
    assert "".join("".join(blocks).split()) == "".join("".join(pieces).split())
    for block in blocks:
        text = shown(markdown_lines(block, width))
        assert text == visible(text)


@pytest.mark.parametrize(
    "text", ["<script>kept</script>", "a <kept> b", "<!-- kept -->", "[x]: http://kept", "![x](http://kept)"]
)
def test_markdown_hides_nothing(text):
    assert "kept" in shown(markdown_lines(text, 60))


@pytest.mark.parametrize(
    "text",
    [
        "|a|b|\n|-|-|\n|x|`y | kept`|",
        "|a" * 30 + "|\n" + "|-" * 30 + "|\n| kept |",
        "".join(f"{'  ' * depth}- a\n" for depth in range(12)) + "  " * 12 + "- kept",
    ],
    ids=["extra cell", "wide table", "deep list"],
)
def test_what_rendering_would_drop_is_shown_as_written(text):
    assert "kept" in shown(markdown_lines(text, 60))


def test_a_fences_language_and_an_entity_are_not_missed():
    assert shown(markdown_lines("**A** &amp; b\n```python\nx\n```", 60)).split() == ["A", "&", "b", "x"]


@pytest.mark.parametrize("code", ["pkg/__init__.py", "__name__", "2*3*4", "src/*/tests/*.py", "a/**/b/**/c"])
def test_code_outside_backticks_keeps_its_marks(code):
    assert shown(markdown_lines(f"**See** *this*: {code}", 60)) == f"  See this: {code}"


def test_a_code_fence_is_not_cut_at_its_blank_lines():
    text = "Before.\n\n```\none\n\n# two\n```\n\nAfter.\n"
    assert [block.strip() for block in streamed(text) if block] == ["Before.", "```\none\n\n# two\n```", "After."]


def test_an_endless_block_is_cut_and_stays_code():
    lines = ["```\n", *["# comment, at some length\n" * 100] * 10, "# last\n```\n\n**After.**\n"]
    blocks = [block for block in streamed(lines) if block.strip()]
    assert max(map(len, blocks)) < 2 * limits.MARKDOWN_BLOCK_CHARS
    text = "\n".join(shown(markdown_lines(block, 60)) for block in blocks)
    assert text.count("# comment") == 1000 and "# last" in text and text.endswith("  After.")


@given(st.text("a 宽👩\u200d💻\x1b", max_size=200), st.integers(20, 80))
def test_an_approval_shows_every_character_within_the_width(command, width):
    lines = summary_lines(command, width)
    assert "".join(line[1][1] for line in lines) == visible(command)
    assert max(map(fragment_list_width, lines)) <= width
