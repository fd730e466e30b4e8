"""python -m supervisor_agents.scripted SCRIPT.json

Plays a JSON list of replies until its standard input closes. It prints its base URL, then one JSON line per request.
"""

import json
import sys
from pathlib import Path

from pydantic import TypeAdapter

from supervisor_agents.scripted.script import Reply
from supervisor_agents.scripted.server import Request, ScriptedModel


def report(request: Request) -> None:
    print(json.dumps({"path": request.path, "body": request.body}), flush=True)


def main() -> None:
    if len(sys.argv) != 2 or sys.argv[1] in ("-h", "--help"):
        sys.exit(__doc__)
    try:
        script = TypeAdapter(list[Reply]).validate_json(Path(sys.argv[1]).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        sys.exit(f"Cannot use the script {sys.argv[1]}: {error}")
    with ScriptedModel(report) as model:
        model.play(*script)
        print(model.base_url, flush=True)
        sys.stdin.read()


if __name__ == "__main__":
    main()
