import io
import json
import tempfile

from hypothesis import given
from hypothesis import strategies as st

from supervisor_gateway.stdio.wire import Wire

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters()),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=5,
)
requests = st.fixed_dictionaries(
    {"id": values}, optional={"jsonrpc": st.just("2.0") | values, "method": st.just("ping") | values, "params": values}
)
frames = (requests | values).map(lambda value: json.dumps(value).encode())
lines = st.one_of(
    frames, frames.flatmap(lambda frame: st.integers(1, len(frame)).map(lambda end: frame[:end])), st.binary()
)


@given(
    st.lists(lines.filter(lambda line: line.strip() and b"\n" not in line), max_size=5),
    st.sampled_from([b"\n", b"\r\n\n"]),
)
def test_every_line_gets_one_strict_json_answer_and_the_next_is_still_served(junk, ending):
    last = b'{"jsonrpc": "2.0", "id": "last", "method": "ping"}'

    with tempfile.TemporaryFile() as output:
        Wire(io.BytesIO(ending.join([*junk, last])), output.fileno()).serve({"ping": lambda params: {"pong": True}})
        output.seek(0)
        answers = [json.loads(line.decode("ascii"), parse_constant=int) for line in output]

    assert len(answers) == len(junk) + 1
    assert answers[-1] == {"jsonrpc": "2.0", "id": "last", "result": {"pong": True}}
    assert all("result" in each or each["error"]["code"] in (-32700, -32600, -32601, -32602) for each in answers)
