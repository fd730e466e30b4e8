"""A corpus on disk, and the SHA-256 pins that say whether it is the one that was agreed."""

import hashlib
import re
from pathlib import Path

from supervisor_clients.contracts.findings import Finding, diff_of, judged
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import InvalidArgument, LimitExceeded

SHIPPED = Path(__file__).with_name("corpus")
# In the form that `sha256sum --check` reads.
PINS = "SHA256SUMS"

# By path within the corpus. Read once, so that what is replayed is what was verified.
Files = dict[str, bytes]


def read_corpus(folder: Path) -> Files:
    if not (folder / PINS).is_file() and not (folder / "cases").is_dir():
        raise InvalidArgument(
            f"{folder} is not a corpus: it has no {PINS} and no cases/. Start from a copy of {SHIPPED}."
        )
    files: Files = {}
    size = 0
    for path in folder.rglob("*"):
        if not path.is_file():
            continue
        size += path.stat().st_size
        if len(files) >= limits.CONTRACT_CORPUS_FILES or size > limits.CONTRACT_CORPUS_BYTES:
            raise LimitExceeded(
                f"{folder} is over the limit of {limits.CONTRACT_CORPUS_FILES} files or "
                f"{limits.CONTRACT_CORPUS_BYTES // limits.MIB} MiB. Keep only the corpus in it."
            )
        files[path.relative_to(folder).as_posix()] = path.read_bytes()
    return dict(sorted(files.items()))


def check_pins(files: Files) -> list[Finding]:
    """One finding for each file that is changed, missing or extra. Or one to say that none is."""
    if PINS not in files:
        return [judged(PINS, "It is missing, so nothing is pinned.")]
    pinned: dict[str, str] = {}
    for number, line in enumerate(_text(files[PINS]).splitlines(), start=1):
        if match := re.fullmatch(r"([0-9a-fA-F]{64}) [ *](.+)", line.strip()):
            pinned[match[2]] = match[1].lower()
        elif line.strip():
            return [judged(PINS, f"Line {number} is not a SHA-256, two spaces and a path.")]
    found = _digests(files)
    names = [name for name in sorted(pinned | found) if pinned.get(name) != found.get(name)]
    return [_departure(name, pinned.get(name), files.get(name)) for name in names] or [judged(PINS, "")]


def write_pins(folder: Path, results: Files) -> None:
    """Make `results` the expected ones, and pin the corpus as it then stands."""
    (folder / "expected").mkdir(exist_ok=True)
    for path in (folder / "expected").glob("*.json"):
        if f"expected/{path.name}" not in results:
            path.unlink()
    for name, content in results.items():
        (folder / name).write_bytes(content)
    lines = [f"{digest}  {name}\n" for name, digest in _digests(read_corpus(folder)).items()]
    (folder / PINS).write_text("".join(lines), encoding="utf-8", errors="surrogateescape")


def _departure(name: str, pin: str | None, content: bytes | None) -> Finding:
    if content is None:
        return judged(name, "It is pinned, and missing.", diff_of(f"{pin}  {name}", "", "pinned", "found"))
    line = f"{_sha256(content)}  {name}"
    if pin is None:
        return judged(name, "It is not pinned.", diff_of("", line, "pinned", "found"))
    # A pin cannot say what a file held, but our own copy can if it is the one that was pinned.
    original = read_corpus(SHIPPED).get(name)
    of_pins = diff_of(f"{pin}  {name}", line, "pinned", "found")
    if original is None or _sha256(original) != pin:
        return judged(name, "Its bytes have changed.", of_pins)
    if of_text := diff_of(_text(original), _text(content), "pinned", "found"):
        return judged(name, "Its bytes have changed.", of_text)
    return judged(name, "Its line endings or byte order mark have changed.", of_pins)


def _digests(files: Files) -> dict[str, str]:
    return {name: _sha256(content) for name, content in files.items() if name != PINS}


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _text(content: bytes) -> str:
    return content.decode("utf-8-sig", errors="replace")
