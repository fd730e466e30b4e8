"""From what an agent gives its stop hook to a stop that can be judged and stored."""

import hashlib

from supervisor_agents.frames import parse_frame
from supervisor_agents.judge.redaction import make_storable, secrets_in
from supervisor_agents.vendors import registry
from supervisor_proto.runtime.errors import InvalidArgument
from supervisor_proto.runtime.text import one_line
from supervisor_proto.v1.judge_pb2 import ReadStopRequest, ReadStopResponse


def read_stop(request: ReadStopRequest) -> ReadStopResponse:
    agents = registry.agents_by_runtime()
    runtime = request.hook.runtime if request.HasField("hook") else request.stop.runtime
    # A session of our own needs no runtime.
    if runtime not in agents and (runtime or request.HasField("hook")):
        raise InvalidArgument(f"The runtime must be one of {', '.join(agents)}, not {one_line(runtime)!r}.")
    read = _from_hook(agents[runtime], request) if request.HasField("hook") else ReadStopResponse(stop=request.stop)
    stop = read.stop
    stop.request_id = stop.request_id or _digest(stop.request)
    stop.fingerprint = _digest(stop.final_message)
    return ReadStopResponse(stop=make_storable(stop, secrets_in(request.environment)), warnings=read.warnings)


def _from_hook(agent: str, request: ReadStopRequest) -> ReadStopResponse:
    given = parse_frame(request.hook.json)
    if given is None:
        raise InvalidArgument("The hook's input is not a JSON object.", field="hook")
    read = registry.hooks()[agent].read_stop(given, request.environment)
    if not read.stop.session_id:
        raise InvalidArgument("The hook's input has no `session_id`.", field="hook")
    read.stop.runtime = request.hook.runtime
    return read


def _digest(text: str) -> str:
    """The same for two texts that differ only in case and white space."""
    return hashlib.sha256("".join(text.casefold().split()).encode()).hexdigest()[:16]
