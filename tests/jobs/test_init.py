"""`init` on real projects, and the jobs that then need no flag."""

import json
import shutil
import tomllib

import pytest

from tests.support.jobs import CHECK
from tests.support.terminal import ENTER, Terminal
from tests.support.world import calling

CTRL_U = "\x15"
TEST = "require('node:test')('{}', () => require('node:assert').equal({}));\n"
PACKAGE = {
    "package.json": json.dumps({"name": "shop", "scripts": {"test": "node --test test/"}}),
    "add.js": "module.exports = (a, b) => Math.abs(a + b);\n",
    "test/add.test.js": TEST.format("adds", "require('../add')(2, 2), 4"),
    "test/old.test.js": TEST.format("has long been failing", "1, 2"),
}


@pytest.fixture
def config(warm):
    warm.configure(f'# Mine.\n[defaults]\nbase-url = "{warm.model.base_url}"\nmodel = "m"\napi-key-env = "MODEL_KEY"\n')
    return warm.home / ".config" / "agent-supervisor" / "config.toml"


def saved(config, world):
    return tomllib.loads(config.read_text()).get("projects", {}).get(str(world.root))


def test_after_init_a_job_needs_no_flag_to_be_proven(warm, model, config):
    (warm.bin / "npm").symlink_to(shutil.which("npm"))
    warm.commit(PACKAGE)
    warm.env |= {"npm_config_offline": "true", "npm_config_update_notifier": "false"}

    result = warm.json("init", "--yes", "--prove-budget", "0", cwd=warm.root / "test")

    assert result["tried"][-1]["tests"] == {"passed": 1, "failed": 1, "skipped": 0}
    table = saved(config, warm)
    assert table == result["settings"]
    assert (table["sandbox"], table["prove"], table["known-failures"]) == (True, True, True)
    assert config.read_text().startswith("# Mine.\n")
    assert (model.requests, warm.git("status", "--porcelain", "--ignored")) == ([], "")

    model.play(
        calling("write_file", path="add.js", content="module.exports = (a, b) => a + b;\n"),
        calling("write_file", path="test/sign.test.js", content=TEST.format("signs", "require('../add')(0, -1), -1")),
        calling("terminal", command=f"{table['check']}; git add --all"),
        "Done.",
    )
    job = warm.json("run", "Keep the sign.", cwd=warm.root / "test")
    assert (job["status"], job["proof"]["grade"]) == ("verified", "proven")
    assert warm.git("diff", "--name-only", "main", job["branch"]).split() == ["add.js", "test/sign.test.js"]


def test_a_second_init_changes_only_what_it_is_given(warm, config):
    # Codex is preferred to an agent that comes earlier and has no login. Neither is started.
    for agent in ("claude", "codex"):
        (warm.bin / agent).touch(0o755)
    (warm.home / ".codex").mkdir()
    (warm.home / ".codex" / "auth.json").write_text('{"OPENAI_API_KEY": "dummy"}')
    config.unlink()
    warm.run("init", "--yes", "--check", "true", "--no-prove")
    assert saved(config, warm) == {"check": "true", "prove": False, "agent": "codex", "sandbox": True, "squash": True}
    config.write_text(first := config.read_text().replace('"true"', '"true"  # For now.'))

    warm.run("init", "--yes")
    assert config.read_text() == first
    warm.run("init", "--yes", "--agent", "claude")
    assert config.read_text() == first.replace("codex", "claude")


def test_nothing_is_written_unless_it_works_and_was_agreed_to(warm, config):
    assert "--yes" in warm.refusal("init")
    assert "not in a Git repository" in warm.refusal("init", "--yes", cwd=warm.home)
    failed = warm.run("init", "--yes", "--setup", "echo no such package; exit 3", exit_code=1)
    assert "no such package" in failed.stderr
    assert saved(config, warm) is None


def test_a_person_corrects_what_was_found_until_it_works(jobs, warm, config):
    terminal = Terminal(warm, "init", "--setup", "", "--check", "pytset", rows=60)
    terminal.wait_for("Try these?")
    terminal.type(ENTER)
    terminal.wait_for("Correct the settings and try again? [Y/n]")
    terminal.type(ENTER)
    for label, keys in {"agent": "", "setup": "true", "check": CTRL_U + CHECK, "junit": ""}.items():
        terminal.wait_for(lambda text, label=label: text.rstrip().splitlines()[-1].startswith(label))
        terminal.type(keys + ENTER)
    terminal.wait_for("Correct the settings and try again? [y/N]")
    terminal.type(ENTER)

    assert terminal.exit_code() == 0
    assert "add is wrong" in terminal.text
    assert saved(config, warm) == {"setup": "true", "check": CHECK, "sandbox": True, "prove": True, "squash": True}


def test_what_the_sandbox_refused_is_allowed_only_by_a_person(warm, config):
    (cache := warm.home / "cache").mkdir()
    flags = ["--check", "true", "--setup", f"touch {cache}/made"]
    assert f"--sandbox-write {cache}" in warm.run("init", "--yes", *flags, exit_code=1).stderr

    terminal = Terminal(warm, "init", *flags, columns=200)
    terminal.wait_for("Try these?")
    terminal.type(ENTER)
    terminal.wait_for("Give every job")
    terminal.type("y" + ENTER)

    assert terminal.exit_code() == 0
    assert saved(config, warm)["sandbox-write"] == [str(cache)]
    assert (cache / "made").exists()
