"""Makes this version's fixture: state files filled by real use, and what each command printed from them.

Usage: scripts/isolated .venv/bin/python -m tests.releases.record
"""

import json
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from supervisor_agents.scripted.server import ScriptedModel
from supervisor_proto.runtime.version import __version__
from tests.releases import night
from tests.support.fleet import Fleet
from tests.support.jobs import FIX, LIE, Jobs
from tests.support.scripted_forge import ScriptedForge
from tests.support.world import World, calling, eventually

# So that the fixture's age changes nothing.
KEEP_ALL = {"AGENT_SUPERVISOR_KEEP": "0", "AGENT_SWITCHBOARD_COLD_AFTER": "3650d"}
FILES = ["state.db", "paper.db", "paper.db.d/broker.db"]
READINGS = [
    *(f"agent-supervisor {words}" for words in ("session export work", "session list --all", "effect list", "inbox")),
    *(f"agent-supervisor {words}" for words in ("job list", "judge log", "goal --session work", "events --cursor 0")),
    *(f"agent-supervisor job show {name}" for name in ("proven", "pulled")),
    "switchboard status --all",
    "paper-trader list",
]


def read(world, reading):
    program, *words = reading.split()
    state = world.state.with_name("paper.db") if program == "paper-trader" else world.state
    return world.json("--state", state, *words, program=program, env=KEEP_ALL)


def use(world):
    world.session, jobs, fleet = "work", Jobs(world), Fleet(world)
    world.model.play(calling("delegate_task", goal="Look."), "Looked.", calling("terminal", command="mkdir x"), "Done.")
    chat = world.start_chat("--authority", "ask", "--check", "true")
    world.run("approval", "allow", world.waiting_approval().approval_id)
    chat.finish()
    world.model.play(calling("terminal", command="touch began; sleep 600"), LIE, FIX, "Fixed.")
    chat = world.start_chat("--allow", "touch", "--allow", "sleep")
    eventually((world.root / "began").exists)
    world.kill("kernel")
    chat.finish(4)
    jobs.run("--name", "fix")
    world.model.play(FIX, "Fixed.", FIX, "Fixed.")
    assert jobs.run("--name", "proven", "--sandbox", "--prove")["proof"]["grade"] == "proven"
    with ScriptedForge(world, "gitea"):
        jobs.run("--name", "pulled", "--pr")
    fleet.start("bad", "false").finish(1)
    order = (
        "--source-attempt-id a --agent-name goose --agent-trust external --symbol SPY --side buy --order-type market"
    )
    order_id = read(world, f"paper-trader propose {order} --quantity 1 --rationale why")["order_id"]
    for verb in ("approve", "dispatch"):
        read(world, f"paper-trader {verb} {order_id}")


if __name__ == "__main__":
    fixture = Path(__file__).with_name(__version__)
    with tempfile.TemporaryDirectory() as folder, ScriptedModel() as model, World(Path(folder), model) as world:
        use(world)
        printed = {reading: read(world, reading) for reading in READINGS}
        read(world, "paper-trader stop")
        world.run("kernel", "stop")
        for name in FILES:
            (fixture / name).parent.mkdir(parents=True, exist_ok=True)
            (fixture / name).unlink(missing_ok=True)
            with closing(sqlite3.connect(world.state.parent / name)) as database:
                database.execute("VACUUM INTO ?", [str(fixture / name)])
        (fixture / "printed.json").write_text(json.dumps(printed) + "\n")
    with ScriptedModel() as model:
        night.record(model, fixture)
