"""Making text from agents, files and users safe to store and to show."""

import re

# C0 and C1 controls other than tab and newline, and the invisible marks that reorder or hide what a person reads.
_UNSAFE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff\ud800-\udfff]"
)


_COLOUR_OR_MOVEMENT = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b[()][A-Z0-9]")


def without_colour(output: str) -> str:
    """What a program printed, without the codes that colour it or move the cursor."""
    return _COLOUR_OR_MOVEMENT.sub("", output)


def storable(text: str) -> str:
    """Spell out lone surrogates, which protobuf and SQLite refuse."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def visible(text: str) -> str:
    """Spell out every character that a terminal would act on instead of showing."""
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def clip(text: str, max_bytes: int) -> str:
    """Keep the start of `text`, and say so if that is not all of it."""
    encoded = text.encode(errors="backslashreplace")
    if len(encoded) <= max_bytes:
        return encoded.decode()
    note = f"\n[cut: {len(encoded):,} bytes in all]"
    return encoded[: max_bytes - len(note)].decode(errors="ignore") + note


def one_line(text: str, max_chars: int = 100) -> str:
    line = visible(" ".join(text[: max_chars * 20].split()))
    return line if len(line) <= max_chars else line[: max_chars - 1] + "…"
