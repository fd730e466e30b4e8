"""python -m supervisor_agents.scripted.replay RUNS.json [ARG...]

Stands where an agent's program would. It plays the run whose `args` begin its own, and checks what it is sent.
At the first difference it says what that is on standard error, and exits with 1.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any


def difference(expected: Any, got: Any, where: str = "frame") -> str:
    """Where `got` departs from `expected`, or nothing. An object may have more keys than are expected."""
    if isinstance(expected, dict) and isinstance(got, dict):
        found = (
            difference(value, got[key], f"{where}.{key}") if key in got else f"{where}.{key} is missing"
            for key, value in expected.items()
        )
    elif isinstance(expected, list) and isinstance(got, list) and len(expected) == len(got):
        found = (difference(value, got[index], f"{where}[{index}]") for index, value in enumerate(expected))
    else:
        is_same = type(expected) is type(got) and expected == got
        return "" if is_same else f"{where} should be {json.dumps(expected)}, and is {json.dumps(got)}"
    return next(filter(None, found), "")


def play(steps: list[dict[str, Any]]) -> None:
    request: dict[str, Any] = {}
    for number, step in enumerate(steps, start=1):
        if "expect" in step:
            if not (line := sys.stdin.buffer.readline()):
                sys.exit(f"replay, step {number}: the input ended before {json.dumps(step['expect'])}")
            frame = json.loads(line)
            if flaw := difference(step["expect"], frame):
                sys.exit(f"replay, step {number}: {flaw}")
            if "method" in frame and "id" in frame:
                request = frame
        elif "reply" in step:
            print(json.dumps({"id": request.get("id"), **step["reply"]}), flush=True)
        else:
            print(json.dumps(step["send"]), flush=True)
    if line := sys.stdin.buffer.readline():
        sys.exit(f"replay, after the last step: nothing more was expected, and this came: {line.decode()}")


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    root, args = json.dumps(os.getcwd())[1:-1], sys.argv[2:]
    for run in json.loads(Path(sys.argv[1]).read_text(encoding="utf-8").replace("{root}", root)):
        if args[: len(run["args"])] == run["args"]:
            return play(run["steps"])
    sys.exit(f"replay: no run has the arguments {args}")


if __name__ == "__main__":
    main()
