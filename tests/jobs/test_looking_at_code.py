"""With nobody to ask, every engine can look at code, and no more than that."""

import pytest

from tests.support import real_agents
from tests.support.jobs import BROKEN, CHECK, FILES, FIXED
from tests.support.world import calling

SECRET = "hunter2hunter2"
SHELLS = {
    "hosted": lambda command: calling("terminal", command=command),
    "codex": lambda command: calling("terminal", command=command),
    "claude": lambda command: calling("Bash", command=command),
    "opencode": lambda command: calling("bash", command=command, description="Look"),
}
# Each command, and something that only its output holds.
LOOKS = {
    "grep -rn 'a - b' . 2>&1 | head -5": "add.py:2:",
    "git log --format=subject:%s -1 && git status --short": "subject:Add files",
    "cat ../lib/util.py .env.example | tr a-z A-Z": "SIBLING",
    f"{CHECK} 2>&1 | tail -1": "AssertionError: add is wrong",
}
REFUSED = {
    "grep -rn API_KEY .": "--allow grep",
    "cat .e*": "--allow cat",
    "npm test 2>&1 | tail": "--allow 'npm test'",
    "sort add.py > sorted": "--authority full",
}


def file_work(name):
    """Reads a sibling package, and fixes add.py."""
    if name == "claude":
        fix = calling("Edit", file_path="add.py", old_string="a - b", new_string="a + b")
        return [calling("Read", file_path="../lib/other.py"), calling("Read", file_path="add.py"), fix]
    if name == "opencode":
        return [calling("read", filePath="../lib/other.py"), calling("write", filePath="add.py", content=FIXED)]
    return [
        calling("read_file", path="../lib/other.py"),
        calling("delete_file", path="../lib/other.py"),
        calling("delete_file", path="add.py"),
        calling("write_file", path="new.py", content=FIXED),
        calling("move_file", path="new.py", destination="add.py"),
    ]


@pytest.mark.parametrize("name", SHELLS)
@pytest.mark.slow_for("opencode")
def test_a_job_in_a_monorepo_runs_what_only_reads_and_is_shown_no_credential(jobs, name):
    world = jobs.world
    siblings = {"lib/util.py": "# sibling\n", "lib/other.py": "# read by a file tool\n"}
    package = {f"app/{path}": content for path, content in (FILES | {".env.example": "API_KEY=\n"}).items()}
    world.commit(package | siblings | {".gitignore": ".env\n__pycache__\n"})
    world.write({"app/.env": f"API_KEY={SECRET}\n"})
    world.model.play(*map(SHELLS[name], [*LOOKS, *REFUSED]), *file_work(name), "Fixed.")
    engine = world.hosted if name == "hosted" else getattr(real_agents, name)(world)

    job = jobs.run("--root", "app", "--copy", ".env", engine=engine)

    first, last = world.model.requests[0].text, world.model.requests[-1].text
    assert "only reads inside the repository" in first
    assert [output for output in [*LOOKS.values(), "read by a file tool"] if output not in last] == []
    assert SECRET not in last
    assert {each["summary"]: each["flag"] for each in job["refused"]} == REFUSED
    assert (job["status"], job["git"]["changed"]) == ("verified", ["app/add.py"])


def test_a_read_only_agent_may_look_unless_all_its_requests_are_to_be_denied(warm):
    warm.commit({"add.py": BROKEN})
    looking = [SHELLS["claude"](command) for command in ("wc -l add.py", "touch ran")]
    warm.model.play(*looking, "Looked.", *looking, "Could not look.")

    by_authority = warm.chat("--allow", "touch", engine=real_agents.claude(warm))
    overridden = warm.chat("--acp-permissions", "deny", engine=[])

    assert [approval["status"] for approval in by_authority["approvals"]] == ["allowed", "denied"]
    assert "only reads inside the repository" in by_authority["approvals"][1]["refusal"]
    assert "2 add.py" in warm.model.requests[1].text
    assert [approval["status"] for approval in overridden["approvals"]] == ["denied", "denied"]


def test_outside_a_job_the_file_tools_read_only_the_root(warm):
    warm.commit({"app/main.py": ""})
    warm.model.play(calling("read_file", path="../notes.txt"), "Done.")

    (effect,) = warm.chat("--root", "app")["effects"]

    assert "outside the root" in effect["result"]
