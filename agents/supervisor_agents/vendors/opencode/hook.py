"""What our plugin for OpenCode reports of a stop, and `opencode run` as the judge's model."""

import json

from google.protobuf import json_format

from supervisor_agents.frames import Frame, dig, parse_frame, table_at, text_at
from supervisor_agents.harnesses.cli import Cli, ModelFailed, Question
from supervisor_agents.harnesses.hook import Hook
from supervisor_proto.runtime.errors import InvalidArgument
from supervisor_proto.runtime.text import one_line
from supervisor_proto.v1.common_pb2 import Environment
from supervisor_proto.v1.judge_pb2 import AgentStop, ReadStopResponse


def _read_stop(given: Frame, environment: Environment) -> ReadStopResponse:
    """The plugin has read the conversation itself, and sends the fields of an AgentStop."""
    try:
        return ReadStopResponse(stop=json_format.ParseDict(given, AgentStop(), ignore_unknown_fields=True))
    except json_format.ParseError as error:
        raise InvalidArgument(f"The hook's input is not a stop: {one_line(str(error), 200)}", field="hook") from None


async def _ask(cli: Cli, question: Question) -> str:
    config = parse_frame(cli.launcher.variables.get("OPENCODE_CONFIG_CONTENT", "").encode(errors="replace")) or {}
    # Its settings expand {env:...} and {file:...}, and a goal or a rubric is only text.
    prompt = question.instructions.replace("{env:", "{ env:").replace("{file:", "{ file:")
    judge = {"mode": "primary", "prompt": prompt, "permission": {"*": "deny"}}
    config |= {"agent": table_at(config, "agent") | {"stop-judge": judge}, "share": "disabled"}
    output = await cli.run(
        *("run", "--pure", "--format", "json", "--agent", "stop-judge", "--title", "Judging a stop", *cli.model_flags),
        stdin=question.evidence,
        variables={"OPENCODE_CONFIG_CONTENT": json.dumps(config), "OPENCODE_DISABLE_PROJECT_CONFIG": "1"},
    )
    events = [parse_frame(line) for line in output.splitlines()]
    for event in events:
        if error := dig(event, "error"):
            said = text_at(error, "data", "message") or text_at(error, "name")
            raise ModelFailed(f"It failed: {one_line(said, 300)}")
    return "".join(text_at(event, "part", "text") for event in events if dig(event, "type") == "text")


HOOK = Hook("opencode", _read_stop, _ask, session_variables=("OPENCODE_PID", "OPENCODE_CLIENT"))
