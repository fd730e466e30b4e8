#!/usr/bin/env python3
"""A Claude Code SubagentStop hook that keeps a coordinator from leaving its lanes behind. See docs/guides/recipes.md.

It needs only the standard library, so it can be copied anywhere. Any fault lets the subagent go.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

# A lane that is stuck needs a person, and the coordinator must be free to go and say so.
AT_WORK = {"RUNNING", "WORKING_TOOL", "QUIET"}


def lanes_left_behind(stop: dict[str, str]) -> list[tuple[str, str]]:
    if os.environ.get("AGENT_SWITCHBOARD_EXEC_MASTER") != "1" and stop.get("agent_type") != "exec-master":
        return []
    transcript = Path(stop.get("agent_transcript_path") or os.devnull).read_text(errors="replace")
    its_tasks = set(re.findall(r"--task[ =][\\\"']*([\w.-]+)", transcript))
    status = [os.environ.get("AGENT_SWITCHBOARD_BIN") or "switchboard", "status", "--json"]
    return [
        (task["task"], slot["lane"])
        for task in json.loads(subprocess.run(status, capture_output=True, check=True, timeout=20).stdout)
        for slot in task["slots"]
        if slot["state"] in AT_WORK and slot["kind"] == "dispatch" and (task["task"] in its_tasks or not its_tasks)
    ]


if __name__ == "__main__":
    try:
        lanes = lanes_left_behind(json.load(sys.stdin))
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        print(f"exec-master-stop-hook: {error}", file=sys.stderr)
        lanes = []
    if lanes:
        reason = (
            f"These lanes are still at work: {', '.join(f'{task}/{lane}' for task, lane in lanes)}. Nobody will watch "
            f"them once you stop. Run `switchboard wait --task {lanes[0][0]} --json` until all_terminal is true."
        )
        print(json.dumps({"decision": "block", "reason": reason}))
