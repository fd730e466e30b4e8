"""Reading a TOML file of settings, so that every mistake in it is named with its place."""

import difflib
import os
import re
import tomllib
import unicodedata
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from supervisor_clients.settings.options import DURATION, NAMES, POSITIVE_DURATION
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import InvalidArgument
from supervisor_proto.runtime.text import one_line
from supervisor_proto.runtime.words import format_duration

_TYPOGRAPHIC_QUOTE = re.compile("[\u2018-\u201f\xab\xbb]")
_UNUSUAL_SPACE = re.compile("[\xa0\u2000-\u200b\u202f\u3000\ufeff]")


def nearest(wrong: str, known: Collection[str]) -> str:
    """A sentence that offers the known name most like `wrong`, or all of them if none is."""
    if close := difflib.get_close_matches(wrong[:100].lower(), known, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"Choose from {', '.join(known)}." if known else "There are none."


def key_of(flag: click.Option) -> str:
    return max(flag.opts, key=len).removeprefix("--")


def as_keys(values: dict[str, Any], flags: Iterable[click.Option]) -> dict[str, Any]:
    """The reverse of `Table.as_flags`: values by parameter name, as a file would hold them."""
    keys: dict[str, Any] = {}
    for flag in flags:
        value = values.get(str(flag.name))
        if value is not None and flag.type in (DURATION, POSITIVE_DURATION):
            keys[key_of(flag)] = format_duration(value)
        elif value is not None:
            keys[key_of(flag)] = list(value) if flag.multiple else value
    return keys


@dataclass(frozen=True)
class Table:
    path: Path
    # As a person would look for it: "[profiles.work]". Empty at the top of the file.
    place: str
    values: dict[str, Any]

    def error(self, message: str) -> InvalidArgument:
        return InvalidArgument(f"{self.path}{self.place and f', in {self.place}'}: {message}")

    def checked(self, known: Collection[str], *, other_keys: str = "") -> "Table":
        """With each key spelt as in `known`, whatever its letter case and whether it has `_` or `-`.

        `other_keys` is a sentence for the refusal, on where the keys go that this table does not take.
        """
        values = {}
        for written, value in self.values.items():
            key = written.lower().replace("_", "-")
            if key not in known:
                raise self.error(f"unknown key {one_line(written)!r}. {nearest(key, known)} {other_keys}".rstrip())
            if key in values:
                raise self.error(f"{key} is set twice. Keep one.")
            values[key] = value
        return Table(self.path, self.place, values)

    def only(self, flags: Iterable[click.Option]) -> "Table":
        """Without the keys that are not these flags'."""
        keys = set(map(key_of, flags))
        values = {written: value for written, value in self.values.items() if written.lower().replace("_", "-") in keys}
        return Table(self.path, self.place, values)

    def table(self, key: str) -> "Table":
        """Empty if there is no such key."""
        place = f"[{'.'.join(filter(None, [self.place.strip('[]'), one_line(key)]))}]"
        if not isinstance(values := self.values.get(key, {}), dict):
            raise self.error(f"{one_line(key)} must be a table. Start it with the line {place}.")
        return Table(self.path, place, values)

    def as_flags(self, flags: Iterable[click.Option], *, other_keys: str = "") -> dict[str, Any]:
        """What a command would get, by parameter name, had these keys been typed as flags."""
        by_key = {key_of(flag): flag for flag in flags}
        values = self.checked(by_key, other_keys=other_keys).values
        return {str(by_key[key].name): self._convert(by_key[key], value) for key, value in values.items()}

    def _convert(self, flag: click.Option, value: object) -> object:
        if flag.is_flag:
            if not isinstance(value, bool):
                raise self.error(f"{key_of(flag)} must be true or false.")
            return value
        if not flag.multiple and flag.type is not NAMES:
            return self._convert_one(flag, value)
        each = tuple(self._convert_one(flag, one) for one in (value if isinstance(value, list) else [value]))
        return each if flag.multiple else ",".join(each)

    def _convert_one(self, flag: click.Option, value: object) -> Any:
        if isinstance(value, bool) or not isinstance(value, str | int | float):
            raise self.error(f'{key_of(flag)} takes text or a number, as in {key_of(flag)} = "...".')
        text = str(value)
        if "\0" in text:
            raise self.error(f"{key_of(flag)} holds a null character.")
        # From the file's folder. From the current one, whichever repository that is would supply the program.
        if isinstance(flag.type, click.Path) or (flag.metavar == "PATH" and os.sep in text):
            text = os.path.join(self.path.parent, os.path.expanduser(text))
        try:
            return flag.type.convert(text, None, None)
        except click.BadParameter as error:
            raise self.error(f"{key_of(flag)}: {error.message}") from None


def read_toml(path: Path, *, missing_ok: bool = False) -> Table:
    top = Table(path.absolute(), "", {})
    try:
        with path.open("rb") as file:
            data = file.read(limits.TOML_FILE_BYTES + 1)
        if len(data) > limits.TOML_FILE_BYTES:
            raise top.error(f"the file is over the limit of {limits.TOML_FILE_BYTES:,} bytes.")
        text = data.decode("utf-8-sig")
        return Table(top.path, "", tomllib.loads(text))
    except OSError as error:
        if missing_ok and isinstance(error, FileNotFoundError | NotADirectoryError):
            return top
        raise top.error(f"{error.strerror}.") from None
    except UnicodeDecodeError:
        raise top.error("this is not UTF-8 text. Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise top.error(f"this is not valid TOML. {_cause(error, text)}.") from None


def _cause(error: Exception, text: str) -> str:
    """Of what a word processor or a web page puts in, the parser says only "Invalid value" or "Invalid statement"."""
    place = re.search(r"at line (\d+)", str(error))
    lines = text.split("\n")
    line = lines[int(place[1]) - 1] if place else lines[-1]
    if quote := _TYPOGRAPHIC_QUOTE.search(line):
        return f"{error}. That line has the typographic quote {quote[0]}, where TOML needs \" or '"
    if space := _UNUSUAL_SPACE.search(line):
        return f"{error}. That line has an invisible {unicodedata.name(space[0]).lower()}. Type it again"
    if line.lstrip().startswith("```"):
        return f"{error}. That line is a Markdown fence. Remove it"
    return str(error)
