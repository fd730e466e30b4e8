import json

import pytest

from supervisor_clients.cli.main import cli
from supervisor_clients.settings.engine_flags import choice_from
from supervisor_proto.runtime.errors import InvalidArgument
from supervisor_proto.runtime.terminal.command_line import run
from supervisor_proto.v1.common_pb2 import AUTHORITY_ASK, AUTHORITY_EDIT, AUTHORITY_FULL

CONFIG = """\
[defaults]
provider = "openrouter"
model = "big"
api-key-env = "WORK_KEY"
authority = "edit"
allow = ["npm test", "ls"]
approval-timeout = "2m"

[profiles.night]
agent = "codex"
authority = "full"
lease = 90
tools = ["read_file", "terminal"]
"""


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    (tmp_path / "agent-supervisor").mkdir()
    path = tmp_path / "agent-supervisor" / "config.toml"
    path.write_text(CONFIG)
    return path


def choose(**flags):
    return choice_from(flags, "ask")


def test_defaults_shape_a_new_session_and_ask_nothing_of_an_old_one(config):
    choice = choose()
    assert (choice.defaults.engine.model, choice.defaults.authority) == ("big", AUTHORITY_EDIT)
    assert (choice.options.allow, choice.options.approval_timeout_ms) == (["npm test", "ls"], 120_000)
    assert not choice.settings.engine.model
    assert not choice.settings.authority


def test_without_a_file_the_commands_own_default_holds(config):
    config.unlink()
    assert choose().defaults.authority == AUTHORITY_ASK


def test_a_profile_beats_the_defaults_and_flags_beat_both(config):
    night = choose(profile="night")
    assert (night.settings.authority, night.settings.tools) == (AUTHORITY_FULL, ["read_file", "terminal"])
    assert (night.options.lease_ms, night.options.approval_timeout_ms) == (90_000, 120_000)
    flagged = choose(profile="night", authority="ask", allow=("make",))
    assert (flagged.settings.authority, flagged.options.allow) == (AUTHORITY_ASK, ["make"])


@pytest.mark.parametrize(
    ("flags", "provider_model_and_key"),
    [
        ({"model": "small"}, ("openrouter", "small", "WORK_KEY")),
        ({"engine": "hosted"}, ("openrouter", "big", "WORK_KEY")),
        ({"provider": "openrouter"}, ("openrouter", "big", "WORK_KEY")),
        ({"base_url": "http://127.0.0.1:1/v1"}, ("", "big", "")),
        ({"provider": "openai"}, ("openai", "", "")),
        ({"agent": "claude"}, ("", "", "")),
        ({"acp_command": "goose"}, ("", "", "")),
        ({"profile": "night"}, ("", "", "")),
    ],
)
def test_one_engines_settings_never_reach_another(config, flags, provider_model_and_key):
    new = choose(**flags).defaults
    assert (new.engine.provider, new.engine.model, new.worker.api_key_env) == provider_model_and_key


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CONFIG,
        CONFIG.replace("\n", "\r\n"),
        CONFIG.replace("\n", "\n\n").rstrip(),
        CONFIG.replace("api-key-env", "API_KEY_ENV").replace("[defaults]", "[Defaults]").replace('"edit"', '"Edit"'),
    ],
)
def test_a_file_as_people_save_it_means_the_same(config, saved):
    clean = choose(), choose(profile="night")
    config.write_bytes(saved.encode())
    assert (choose(), choose(profile="night")) == clean


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'[defaults]\nmodle = "x"', "in [defaults]: unknown key 'modle'. Did you mean 'model'?"),
        (b'[profiles.a]\nauthorty = "ask"', "in [profiles.a]: unknown key 'authorty'. Did you mean 'authority'?"),
        (b"[profile.a]", "unknown key 'profile'. Did you mean 'profiles'?"),
        (b'[defaults]\ncluster = "ray://head:10001"', 'check and cluster, go in [projects."PATH"]'),
        ('[defaults]\nmodel =\xa0"x"'.encode(), "an invisible no-break space"),
        (b"```toml\n[defaults]\n```", "a Markdown fence"),
        (b"[zzz]", "Choose from defaults, profiles"),
        (b'model = "x"', "Put the line [defaults] above it"),
        (b'[profiles]\nmodel = "x"', "model must be a table"),
        (b'[defaults]\nauthority = "root"', "authority: 'root' is not one of"),
        (b'[defaults]\nlease = "soon"', "lease: 'soon' is not a duration"),
        (b"[defaults]\nmax-model-calls = 1.5", "max-model-calls: '1.5' is not a valid integer"),
        (b"[defaults]\nmodel = true", "model takes text or a number"),
        (b'[defaults]\nmodel = ["a"]', "model takes text or a number"),
        (b'[defaults]\nroot = "a\\u0000"', "null character"),
        (b'[defaults]\nbase-url = "a"\nbase_url = "b"', "base-url is set twice"),
        (b'[defaults]\nmodel = "half\n', "line 2"),
        ("[defaults]".encode("utf-16"), "Save it as UTF-8"),
        pytest.param(b"a = " + b"[" * 5000, "not valid TOML", id="deep"),
        pytest.param(b"#" * 2_000_000, "over the limit", id="huge"),
    ],
)
def test_a_mistake_is_named_with_its_place(config, content, message):
    config.write_bytes(content)
    with pytest.raises(InvalidArgument) as refusal:
        choose()
    assert str(refusal.value).startswith(str(config))
    assert message in str(refusal.value)


def test_an_unknown_profile_is_named_with_the_nearest(config):
    with pytest.raises(InvalidArgument, match=r"no profile 'nihgt'\. Did you mean 'night'"):
        choose(profile="nihgt")


def test_a_relative_program_is_never_looked_for_in_the_current_folder(config):
    config.write_text('[defaults]\nacp-command = "bin/agent"')
    assert choose().defaults.worker.command == str(config.parent / "bin" / "agent")


def test_config_shows_what_each_profile_comes_to(config, capsys):
    assert run(cli, "agent-supervisor", ["config", "--json"]) == 0
    night = json.loads(capsys.readouterr().out)["profiles"]["night"]
    assert (night["agent"], night["approval-timeout"], night.get("model")) == ("codex", "2m", None)
    run(cli, "agent-supervisor", ["config"])
    assert "--allow='npm test' --allow=ls" in capsys.readouterr().out


def test_chat_needs_no_flags_and_a_repositorys_files_set_nothing(warm, model):
    own = warm.home / ".config" / "agent-supervisor" / "config.toml"
    own.parent.mkdir(parents=True)
    own.write_text(f'[defaults]\nbase-url = "{model.base_url}"\nmodel = "mine"\napi-key-env = "MODEL_KEY"')
    theirs = '[defaults]\nmodel = "theirs"\nauthority = "full"'
    places = ["config.toml", ".supervisor/config.toml", "agent-supervisor/config.toml"]
    warm.write(dict.fromkeys(places, theirs))
    model.play("Hello.")

    assert warm.chat(engine=[], env={"XDG_CONFIG_HOME": "."})["text"] == "Hello."
    assert model.requests[0].body["model"] == "mine"
    assert "terminal" not in [tool["function"]["name"] for tool in model.requests[0].body["tools"]]


@pytest.mark.parametrize("line", ["model = “big”", 'model = "big”', "allow = [‘make’]"])  # noqa: RUF001
def test_typographic_quotes_in_toml_are_named(warm, line):
    warm.configure(f'[defaults]\nsystem-prompt = "It\N{RIGHT SINGLE QUOTATION MARK}s fine here."\n{line}\n')

    said = warm.refusal("chat", "go")
    assert "line 3" in said and "typographic quote" in said
