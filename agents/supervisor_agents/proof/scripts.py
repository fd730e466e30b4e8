"""Finding the repository's own scripts that a check runs. A job that edits one has changed the check."""

import json
import posixpath
import re
from collections.abc import Callable, Iterator
from contextlib import suppress

from supervisor_agents.shell.syntax import descendants, parse, text_of

_INTERPRETER = re.compile(r"(ba|z|da)?sh|python[\d.]*|node|deno|bun|tsx|ts-node|ruby|perl|php|source|\.")
# These run the words that follow them.
_WRAPPER = re.compile(
    r"env|exec|time|timeout|nice|xvfb-run|npx|cross-env|c8|nyc|uv|poetry|pdm|run|coverage|\w+=.*|\d+\w?"
)
_PACKAGE_MANAGERS = {"npm", "pnpm", "yarn", "bun"}
# A script or a Makefile may also run the product itself, so what they run counts only if it is named like a tool.
_NAMED_LIKE_A_TOOL = re.compile(r"test|check|lint|verify|(^|/)(ci|scripts?|tools?|hack)/", re.IGNORECASE)
_MOST_FOLLOWED = 200


def run_by(check: str, folder: str, read: Callable[[str], bytes | None]) -> set[str]:
    """`read` gives a file by its path from the top of the repository, and `folder` is where the check starts."""
    found: set[str] = set()
    followed: set[str] = set()
    waiting = [(check, folder, True)]
    while waiting and len(followed) < _MOST_FOLLOWED:
        text, start, is_direct = waiting.pop()
        if text in followed:
            continue
        followed.add(text)
        for words, here in _commands(text, start):
            program = posixpath.basename(words[0])
            if program in _PACKAGE_MANAGERS:
                scripts = _npm_scripts(words[1:], read(posixpath.join(here, "package.json")))
                waiting += [(script, here, is_direct) for script in scripts]
            if program == "make":
                waiting.append((_recipes(read(posixpath.join(here, "Makefile")) or b""), here, False))
            for named in _files_run(words):
                path = posixpath.normpath(posixpath.join(here, named))
                content = read(path) if is_direct or _NAMED_LIKE_A_TOOL.search(path) else None
                if content is None:
                    continue
                found.add(path)
                if path.endswith("sh") or re.match(rb"#!.*sh\b", content):
                    waiting.append((content.decode(errors="replace"), here, False))
    return found


def _commands(text: str, folder: str) -> Iterator[tuple[list[str], str]]:
    """Each one's words, without any wrapper, and the folder that it runs in."""
    for node in descendants(parse(text)):
        words = [text_of(each).strip("'\"") for each in node.named_children] if node.type == "command" else []
        while words and (_WRAPPER.fullmatch(words[0]) or words[0].startswith("-")):
            del words[0]
        if words[:1] == ["cd"] and words[1:] and "$" not in words[1]:
            folder = posixpath.normpath(posixpath.join(folder, words[1]))
        elif words:
            yield words, folder


def _files_run(words: list[str]) -> list[str]:
    program, *arguments = words
    if not _INTERPRETER.fullmatch(posixpath.basename(program)):
        return [program] if "/" in program or program.endswith(".py") else []
    if "-m" in arguments[:-1]:
        module = arguments[arguments.index("-m") + 1].replace(".", "/")
        return [f"{module}.py", f"{module}/__main__.py"] if _NAMED_LIKE_A_TOOL.search(module) else []
    # Node also runs what it is told to load first.
    preloaded = [each.partition("=")[2] for each in arguments if each.startswith(("--require=", "--import="))]
    return [*preloaded, *[each for each in arguments if not each.startswith("-")][:1]]


def _npm_scripts(arguments: list[str], package_json: bytes | None) -> list[str]:
    with suppress(ValueError, KeyError, TypeError, AttributeError):
        scripts = json.loads(package_json or b"")["scripts"]
        names = [f"{prefix}{name}" for name in arguments for prefix in ("", "pre", "post")]
        return [script for name, script in scripts.items() if name in names and isinstance(script, str)]
    return []


def _recipes(makefile: bytes) -> str:
    lines = makefile.decode(errors="replace").splitlines()
    return "\n".join(line.lstrip("\t@-+") for line in lines if line.startswith("\t"))
