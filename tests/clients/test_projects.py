"""A project's table in the config file: which jobs get it, what beats it, and how `init` writes it."""

import json
import tomllib

import pytest

from supervisor_clients.cli.main import cli
from supervisor_clients.projects.saving import save_project
from supervisor_clients.settings import job_flags
from supervisor_clients.settings.engine_flags import choice_from
from supervisor_proto.runtime.errors import InvalidArgument
from supervisor_proto.runtime.terminal.command_line import run
from supervisor_proto.v1.common_pb2 import AUTHORITY_ASK, AUTHORITY_FULL

CONFIG = """\
[defaults]
agent = "opencode"
model = "small"

[profiles.night]
agent = "codex"
lease = "5m"

[projects."~/app"]
agent = "claude"
lease = "2m"
setup = "npm ci"
check = "npm test"
junit = "report.xml"
known-failures = true
copy = [".env"]
protect = ["test/"]
sandbox = true
prove = true
deadline = "2h"
"""


@pytest.fixture
def app(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    for folder in ("app/.git", "app/src/deep", "app/vendored/.git", "application", "agent-supervisor"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "link").symlink_to("app")
    monkeypatch.chdir(tmp_path / "app")
    return tmp_path / "app"


@pytest.fixture
def config(app):
    path = app.parent / "agent-supervisor" / "config.toml"
    path.write_text(CONFIG)
    return path


def spec_of(**flags):
    (spec,) = job_flags.specs_from({"prompt": "Fix it.", **flags})
    return spec


@pytest.mark.parametrize(
    ("folder", "root"),
    [("app", None), ("app/src/deep", None), ("link/src", None), (".", "app"), ("application", "../link/src")],
)
def test_a_job_anywhere_in_a_project_needs_no_flag(app, config, monkeypatch, folder, root):
    monkeypatch.chdir(app.parent / folder)
    spec = spec_of(root=root)
    assert (spec.settings.root, spec.setup, spec.check) == (str(app), "npm ci", "npm test")
    assert (spec.settings.worker.agent, spec.settings.engine.model) == ("claude", "")
    assert (spec.settings.sandbox.enabled, spec.settings.authority, spec.proof.prove) == (True, AUTHORITY_FULL, True)


@pytest.mark.parametrize("root", ["../application", "vendored", "mistyped"])
def test_a_neighbour_an_inner_repository_and_a_mistyped_root_get_nothing(config, root):
    spec = spec_of(root=root)
    assert (spec.check, spec.settings.worker.agent) == ("", "opencode")


def test_flags_beat_a_profile_which_beats_the_project(config):
    night = spec_of(profile="night")
    assert (night.settings.worker.agent, night.options.lease_ms, night.check) == ("codex", 300_000, "npm test")
    flagged = spec_of(profile="night", lease=1000, prove=False, sandbox=False, protect=("",), setup="")
    assert (flagged.options.lease_ms, flagged.proof.prove, flagged.protect, flagged.setup) == (1000, False, [], "")
    assert flagged.settings.authority != AUTHORITY_FULL


def test_a_project_beats_the_profile_that_it_names(config):
    config.write_text(CONFIG.replace('agent = "claude"', 'profile = "night"'))
    spec = spec_of()
    assert (spec.settings.worker.agent, spec.options.lease_ms) == ("codex", 120_000)


def test_another_check_runs_where_it_was_typed_and_is_not_expected_to_write_the_report(app, config):
    spec = spec_of(root="src/deep", check="make")
    assert (spec.settings.root, spec.setup) == (str(app / "src/deep"), "cd ../..\nnpm ci")
    assert (spec.proof.junit, spec.proof.known_failures) == ([], False)


def test_what_a_sandbox_would_allow_waits_until_there_is_one(config):
    config.write_text(CONFIG.replace("sandbox = true", 'sandbox-host = "db.example"'))
    assert (spec_of().settings.sandbox.hosts, spec_of(sandbox=True).settings.sandbox.hosts) == ([], ["db.example"])


def test_a_job_in_place_does_without_what_only_a_worktree_takes(config):
    assert (spec_of().copy, spec_of(in_place=True).copy) == ([".env"], [])


def test_each_job_of_a_file_gets_the_project_of_its_own_root(app, config):
    queue = app.parent / "jobs.toml"
    queue.write_text(
        '[defaults]\nprompt = "Go."\ndeadline = "1h"\n[[job]]\n[[job]]\nprotect = []\n[[job]]\nroot = "application"'
    )
    specs = job_flags.specs_in_file(queue, {})
    assert [(each.check, each.protect) for each in specs] == [("npm test", ["test/"]), ("npm test", []), ("", [])]
    assert {each.budgets.deadline_ms for each in specs} == {3_600_000}


def test_a_conversation_takes_only_the_projects_engine(config):
    choice = choice_from({}, "ask", with_project=True)
    assert (choice.defaults.worker.agent, choice.defaults.authority) == ("claude", AUTHORITY_ASK)
    assert not choice.defaults.sandbox.enabled
    assert not choice.settings.worker.agent


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[defaults]\nagent = "cluade"', "in [defaults]: there is no agent 'cluade'. Did you mean 'claude'?"),
        ('[profiles.a]\nAgent = "codx"', "in [profiles.a]: there is no agent 'codx'. Did you mean 'codex'?"),
        ('[projects."/x"]\nagent = "open-code"', "there is no agent 'open-code'. Did you mean 'opencode'?"),
        ('[projects."/x"]\nfallback = ["codex", "quen"]', "fallback 'quen' is neither a profile nor an agent. Did"),
        ('[projects."/x"]\ncandidates = "codex, clade"', "Did you mean 'claude'?"),
        ('[profiles.night]\n[projects."/x"]\nprofile = "nite"', "there is no profile 'nite'. Did you mean 'night'?"),
        ('[projects."/x"]\nchek = "make"', "in [projects.\"/x\"]: unknown key 'chek'. Did you mean 'check'?"),
        ('[projects.app]\ncheck = "make"', "'app' is not the table of a folder"),
        ('[projects]\ncheck = "make"', "'check' is not the table of a folder"),
        ('[projects."~/app/"]\n[projects."~/link"]', 'the same folder as [projects."~/app/"]'),
    ],
)
def test_a_mistake_in_any_table_is_named(config, content, message):
    config.write_text(content)
    with pytest.raises(InvalidArgument) as refusal:
        spec_of()
    assert message in str(refusal.value)


def test_config_shows_each_project(app, config, capsys):
    assert run(cli, "agent-supervisor", ["config", "--json"]) == 0
    shown = json.loads(capsys.readouterr().out)["projects"][str(app)]
    assert shown == tomllib.loads(CONFIG)["projects"]["~/app"] | {"junit": ["report.xml"]}
    run(cli, "agent-supervisor", ["config"])
    assert "--check='npm test' --prove" in capsys.readouterr().out


BEFORE = """\
# Mine.
[Projects."~/link"]  # The app.
Check = 'old'  # Slow.
known_failures = true

# For the night.
[profiles.night]
agent = "codex"
"""
AFTER = """\
# Mine.
[Projects."~/link"]  # The app.
Check = "echo 'new'"  # Slow.
prove = true

# For the night.
[profiles.night]
agent = "codex"

[Projects."/other \\"one\\""]
junit = ["a.xml"]
"""


@pytest.mark.parametrize("as_saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")], ids=["lf", "bom-crlf"])
def test_saving_changes_only_its_own_keys_and_follows_a_link(app, config, as_saved):
    dotfile = app.parent / "dotfile.toml"
    dotfile.write_bytes(as_saved(BEFORE).encode())
    dotfile.chmod(0o600)
    config.unlink()
    config.symlink_to(dotfile)

    save_project(config, app, {"check": "echo 'new'", "prove": True}, ["known-failures"])
    save_project(config, app / '/other "one"', {"junit": ["a.xml"]}, [])

    assert dotfile.read_bytes().decode() == as_saved(AFTER)
    assert config.is_symlink()
    assert dotfile.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    "content",
    [
        "# No line end",
        '[projects]\n"~/app" = { setup = "make" }\n',
        '[projects]\n"~/app".setup = "make"\n"~/app".ask = true\n',
        '[projects."/a"]\n[defaults]\n[projects."~/app"]\nsetup = "make"',
    ],
)
def test_saving_works_however_the_tables_are_written(app, config, content):
    config.write_text(content)
    save_project(config, app, {"check": "make test", "prove": True}, [])
    spec = spec_of()
    assert (spec.check, spec.proof.prove, spec.setup) == ("make test", True, "make" if "setup" in content else "")


def test_a_file_that_cannot_be_edited_is_left_as_it_is(app, config):
    config.write_text(content := 'projects = { "/a" = {} }\n')
    with pytest.raises(InvalidArgument, match=r"(?s)Add this by hand.*prove = true"):
        save_project(config, app, {"prove": True}, [])
    assert config.read_text() == content
