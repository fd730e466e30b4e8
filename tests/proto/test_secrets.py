from hypothesis import given
from hypothesis import strategies as st

from supervisor_proto.runtime.system.secrets import Secrets
from supervisor_proto.v1.common_pb2 import Environment

KEY = "sk-sk-sk-0123456789"


def secrets(**variables):
    return Secrets(Environment(variables={name: value.encode() for name, value in variables.items()}))


@given(st.lists(st.sampled_from([KEY, "sk-", "s", " and "]), max_size=8).map("".join), st.integers(1, 25))
def test_a_secret_is_redacted_however_a_stream_cuts_it(text, step):
    known = secrets(API_KEY=KEY)
    stored, held = "", ""
    for start in range(0, len(text), step):
        ready, held = known.split_streamed(held + text[start : start + step])
        stored += ready

    assert stored + held == text.replace(KEY, "[redacted $API_KEY]")


def test_secrets_leave_a_tools_environment_but_common_words_are_not_redacted():
    kept = {"PATH": "/bin", "PWD": "/", "SSH_AUTH_SOCK": "/tmp/agent", "GIT_CONFIG_KEY_0": "a.b", "KEYBOARD": "de"}
    known = secrets(DB_PASSWORD="postgres", DATABASE_URL="pg://me:hunter22@db/x", npm_token="t", **kept)

    assert set(known.scrubbed_environment().variables) == set(kept)
    assert known.redact("postgres hunter22") == "postgres [redacted $DATABASE_URL]"
