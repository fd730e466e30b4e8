"""Text from a forge as an agent is given it. Anyone may have written it, so it is quoted as data."""

import re

from supervisor_proto.runtime.text import one_line, visible
from supervisor_proto.v1.forges_pb2 import Feedback


def quoted(text: str) -> str:
    """In a fence that nothing inside it can close."""
    text = visible(text.removeprefix("\ufeff").replace("\r\n", "\n").strip())
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall(r"`*", text)))
    return f"{fence}text\n{text}\n{fence}"


def without_quotes(text: str) -> str:
    """What is left of a prompt without the text that `quoted` put in it."""
    return re.sub(r"^(`{3,})text\n.*?\n\1$", "", text, flags=re.MULTILINE | re.DOTALL)


def quoted_feedback(feedback: Feedback) -> str:
    who = one_line(feedback.author)
    if feedback.is_ci:
        return f'The CI job "{who}" failed:\n{quoted(feedback.text or "It gave no output.")}'
    place = f" on {one_line(feedback.path, 500)}" if feedback.path else ""
    line = f":{feedback.line}" if feedback.path and feedback.line else ""
    return f"{who} wrote{place}{line}:\n{quoted(feedback.text)}"
