import json
import re
import sys
from pathlib import Path

from tests.support.fleet import kill

REPOSITORY = Path(__file__).resolve().parents[2]


def test_the_shell_recipe_runs_as_written(fleet):
    script = re.search(r"```sh\n(.*?)```", (REPOSITORY / "docs" / "guides" / "recipes.md").read_text(), re.DOTALL)[1]
    fleet.world.write({"upgrade.sh": 'echo > "$1.done"\n'})
    (fleet.world.root / "upgrade.sh").chmod(0o755)

    done = fleet.world.run("-c", script.replace("--task upgrade", f"--task {fleet.task}"), program="/bin/sh")

    assert done.stdout.endswith("3 DONE\n")
    assert len(list(fleet.world.root.glob("*.done"))) == 3


def test_the_sample_hook_holds_a_coordinator_while_its_lanes_work(fleet):
    slot = fleet.detach("a")
    transcript = fleet.world.folder / "subagent.jsonl"
    transcript.write_text(json.dumps({"command": f'agent-dispatch --task "{fleet.task}" --lane a'}))

    def answer(agent_type, **options):
        stop = json.dumps({"agent_type": agent_type, "agent_transcript_path": str(transcript)})
        hook = REPOSITORY / "examples" / "hooks" / "exec-master-stop-hook.py"
        return fleet.world.run(hook, program=sys.executable, stdin=stop, **options).stdout

    assert f"{fleet.task}/a" in json.loads(answer("exec-master"))["reason"]
    assert answer("explorer") == ""
    assert "block" in answer("explorer", env={"AGENT_SWITCHBOARD_EXEC_MASTER": "1"})
    assert answer("exec-master", env={"AGENT_SWITCHBOARD_BIN": "/no/such/program"}) == ""
    kill(slot["pid"])
    fleet.reaches("a", "FAILED")
    assert answer("exec-master") == ""
