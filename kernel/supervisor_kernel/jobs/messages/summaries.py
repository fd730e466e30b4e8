"""The commit message that is proposed for a job: its agent's summary, in the repository's style. Pure.

The agent is asked to mark its summary, but may not. Its words are Markdown, meant for a chat, and not to be trusted.
So they are reduced to plain text, and no line is left that Git or a forge could read as a trailer.
"""

import posixpath
import re
import textwrap
from collections.abc import Iterator
from itertools import zip_longest

from supervisor_kernel.jobs.messages.trailers import is_reserved, is_trailer
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.text import one_line, visible
from supervisor_proto.runtime.words import count, listed
from supervisor_proto.v1.jobs_pb2 import Job
from supervisor_proto.v1.worktrees_pb2 import CommitStyle

SUMMARY_MARK = "Summary:"
_WIDTH = 72
_MARKED = re.compile(r"^[#*_` ]*(?:summary(?: of changes)?|commit message)[*_ ]*(?::(?:[*_ ]|`(?=\s))*|$)", re.I | re.M)
_PLEASANTRY = re.compile(
    r"(?:(?:all |it is |it's |i am |i'm )?(?:done|finished|complete|completed|fixed)|ok(?:ay)?|perfect|great|excellent"
    r"|(?:all |the )*(?:\d+ )?(?:tests?|checks?) (?:now )?(?:pass|passes|passed|are passing)(?: now)?"
    r"|here(?:'s| is) [^.:\n]*)(?:[.!:,]+\s*|\s*\n\s*|\s*$)",
    re.IGNORECASE,
)
_ABOUT_THE_RUN = re.compile(r"[(\[]?\battempt #?\d+\b[)\]:]?|\[(?:skip[ -]\w+|\w+[ -]skip|no ci)\]", re.IGNORECASE)
_BULLET = re.compile(r"\s*(?:[-*+•]|\d+[.)])\s+")
_FENCED_CODE = re.compile(r"^ *```.*\n(?:.*\n)*? *``` *$", re.MULTILINE)
_TABLE_RULE = re.compile(r"\|[ :|-]*-[ :|-]*")
_CONVENTIONAL = re.compile(
    r"(?P<type>build|chore|ci|docs|feat|fix|perf|refactor|revert|style|test)(?P<scope>(?:\([^()]*\))?!?): +", re.I
)
_IMPERATIVES = {
    "added": "add",
    "changed": "change",
    "corrected": "correct",
    "created": "create",
    "deleted": "delete",
    "documented": "document",
    "fixed": "fix",
    "implemented": "implement",
    "made": "make",
    "moved": "move",
    "refactored": "refactor",
    "removed": "remove",
    "renamed": "rename",
    "replaced": "replace",
    "updated": "update",
}
_TYPES_BY_VERB = {
    "fix": ("fix", "correct", "repair", "handle", "prevent", "avoid", "stop", "resolve"),
    "feat": ("add", "implement", "support", "introduce", "create", "allow"),
    "refactor": ("refactor", "rename", "move", "extract", "simplify"),
}


def marked_summary(said: str) -> str:
    """What follows the last mark. Empty if there is none."""
    *before, summary = _MARKED.split(said.replace("\r\n", "\n"))
    if not before:
        return ""
    # The whole line may have been in backticks, with its mark.
    subject, newline, rest = summary.strip().partition("\n")
    subject = subject.removesuffix("`") if subject.count("`") % 2 else subject
    return f"{subject}{newline}{rest}"[: limits.COMMIT_MESSAGE_BYTES]


def proposed_message(job: Job) -> str:
    """A marked summary outlasts a later message that has none, such as one about a conflict."""
    paragraphs = _paragraphs(job.summary or job.claim[: limits.COMMIT_MESSAGE_BYTES], job.spec.prompt)
    subject, body = _split(paragraphs)
    subject = _in_style(subject if subject and not is_reserved(subject) else _from_files(job), job)
    if len(subject) > _WIDTH:
        # The whole sentence then opens the body.
        body = paragraphs
        subject = textwrap.shorten(subject, _WIDTH, placeholder="...", break_on_hyphens=False)
    if subject == "...":
        subject = _in_style(_from_files(job), job)
    return "\n\n".join([subject, *_within_limit([_wrapped(paragraph) for paragraph in body])])


def _paragraphs(said: str, prompt: str) -> list[list[str]]:
    """Each is a list of sentences run together, or of list items."""
    said = said.strip()
    while pleasantry := _PLEASANTRY.match(said):
        said = said[pleasantry.end() :]
    # Code does not survive wrapping, and the diff has it. A fence at the very start is around the summary itself.
    if not said.startswith("```"):
        said = _FENCED_CODE.sub("", said)
    task = " ".join(prompt.split())
    paragraphs: list[list[str]] = []
    for block in re.split(r"\n\s*\n", said):
        items: list[str] = []
        for line in filter(None, map(_plain, _with_tables_as_lists(block.splitlines()))):
            # The first line of all is the subject, even with no blank line after it.
            is_after_subject = not paragraphs and len(items) == 1 and not line[0].islower()
            if items and not _BULLET.match(line) and not is_after_subject:
                items[-1] += f" {line}"
            else:
                items.append(_BULLET.sub("- ", line, count=1) if _BULLET.match(line) else line)
        is_subject = not paragraphs and len(task) <= _WIDTH
        if items and (is_subject or task not in " ".join(items)):
            paragraphs.append(items)
    return paragraphs


def _with_tables_as_lists(lines: list[str]) -> Iterator[str]:
    """Each row but the heading becomes an item, since a table does not survive wrapping."""
    for line, following in zip_longest(map(str.strip, lines), map(str.strip, lines[1:]), fillvalue=""):
        if not (line.startswith("|") and line.endswith("|")):
            yield line
        elif not _TABLE_RULE.fullmatch(following):
            first, *others = (cell.strip().replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", line[1:-1]))
            rest = "; ".join(filter(None, others))
            yield f"- {first}: {rest}" if first and rest else f"- {first}{rest}"


def _plain(line: str) -> str:
    line = re.sub(r"^[\s>]*(?:#+\s+)?", "", line).replace("**", "")
    line = visible(" ".join(_ABOUT_THE_RUN.sub("", line).split()))
    is_markup = line.startswith(("```", "~~~")) or not re.search(r"\w", line)
    return "" if is_markup or is_reserved(line) else line


def _split(paragraphs: list[list[str]]) -> tuple[str, list[list[str]]]:
    """The first sentence, and all that follows it."""
    if not paragraphs:
        return "", []
    (opening, *items), *others = paragraphs
    subject, *sentences = re.split(r"(?<=[.!?])\s+(?=[A-Z`])", opening.removeprefix("- "), maxsplit=1)
    rest = [*sentences, *items]
    return subject, [rest, *others] if rest else others


def _from_files(job: Job) -> str:
    names = [one_line(posixpath.basename(each.path), 25) for each in job.changes.files]
    return f"Update {listed(names) if 0 < job.changes.file_count <= 2 else count(job.changes.file_count, 'file')}"


def _in_style(subject: str, job: Job) -> str:
    style = job.commit_style
    given = _CONVENTIONAL.match(subject)
    subject = subject[given.end() :] if given else subject
    subject = re.sub(r"^I(?:'ve| have)? (?=\w+ed\b|made\b)", "", subject).rstrip(".:! ")
    verb, space, rest = subject.partition(" ")
    verb = _cased(_IMPERATIVES.get(verb.lower(), verb), style)
    subject = f"{verb}{space}{rest}{'.' if style.ends_with_full_stop else ''}"
    if style.is_conventional:
        return f"{given['type'].lower()}{given['scope']}: {subject}" if given else f"{_type_of(verb, job)}: {subject}"
    # "fix: the parser" has no other verb.
    if given and given["type"].lower() == "fix" and verb.lower() in ("the", "a", "an"):
        return f"{_cased('fix', style)} {verb.lower()}{subject[len(verb) :]}"
    return subject


def _cased(first_word: str, style: CommitStyle) -> str:
    """A name from the code, such as parse_url or HTTP, keeps its case."""
    if not re.fullmatch(r"[^\W\d_]+", first_word) or first_word[1:] != first_word[1:].lower():
        return first_word
    return first_word.lower() if style.starts_in_lower_case else first_word.capitalize()


def _type_of(verb: str, job: Job) -> str:
    paths = {each.path for each in job.changes.files}
    if paths and all(path.endswith((".md", ".rst", ".adoc")) for path in paths):
        return "docs"
    if paths and paths <= {each.path for each in job.changes.tests}:
        return "test"
    return next((kind for kind, verbs in _TYPES_BY_VERB.items() if verb.lower() in verbs), "chore")


def _wrapped(items: list[str]) -> str:
    lines = []
    for item in items:
        indent = "  " if item.startswith("- ") else ""
        lines += textwrap.wrap(item, _WIDTH, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)
    # After wrapping, which can bring any word to the start of a line. There Git takes "#" for a comment.
    lines = [line.replace(":", " -", 1) if is_trailer(line.lstrip()) or is_reserved(line) else line for line in lines]
    return "\n".join(f" {line}" if line.startswith(("#", "---")) else line for line in lines)


def _within_limit(paragraphs: list[str]) -> list[str]:
    """With room to spare, for a person's edits."""
    while len("\n\n".join(paragraphs).encode()) > limits.COMMIT_MESSAGE_BYTES // 2:
        paragraphs.pop()
    return paragraphs
