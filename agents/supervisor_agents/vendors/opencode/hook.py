"""What our plugin for OpenCode reports of a stop, and `opencode run` as the judge's model."""

import json
import os

from google.protobuf import json_format

from supervisor_agents.frames import Frame, count_at, dig, microusd_at, parse_frame, table_at, text_at
from supervisor_agents.harnesses.cli import Answer, Cli, ModelFailed, Question
from supervisor_agents.harnesses.hook import Hook
from supervisor_proto.runtime.errors import InvalidArgument
from supervisor_proto.runtime.records.usage import add_usage
from supervisor_proto.runtime.text import one_line
from supervisor_proto.v1.common_pb2 import Environment, TurnOptions, Usage
from supervisor_proto.v1.judge_pb2 import AgentStop, ReadStopResponse


def _read_stop(given: Frame, environment: Environment) -> ReadStopResponse:
    """The plugin has read the conversation itself, and sends the fields of an AgentStop."""
    try:
        return ReadStopResponse(stop=json_format.ParseDict(given, AgentStop(), ignore_unknown_fields=True))
    except json_format.ParseError as error:
        raise InvalidArgument(f"The hook's input is not a stop: {one_line(str(error), 200)}", field="hook") from None


async def _ask(cli: Cli, question: Question) -> Answer:
    # Imported here, since a stop that a guard decides should not wait for them.
    from supervisor_agents.drivers.context import AgentContext
    from supervisor_agents.vendors.opencode import settings

    variables = {name: os.fsencode(value) for name, value in cli.launcher.variables.items()}
    context = AgentContext(Environment(variables=variables), "", "", TurnOptions())
    model = cli.model or text_at(settings.effective(context), "small_model")
    config = parse_frame(cli.launcher.variables.get("OPENCODE_CONFIG_CONTENT", "").encode(errors="replace")) or {}
    # Its settings expand {env:...} and {file:...}, and a goal or a rubric is only text.
    prompt = question.instructions.replace("{env:", "{ env:").replace("{file:", "{ file:")
    judge = {"mode": "primary", "prompt": prompt, "permission": {"*": "deny"}}
    config |= {"agent": table_at(config, "agent") | {"stop-judge": judge}, "share": "disabled"}
    output = await cli.run(
        *("run", "--pure", "--format", "json", "--agent", "stop-judge", "--title", "Judging a stop"),
        *cli.model_flags(model),
        stdin=question.evidence,
        variables={"OPENCODE_CONFIG_CONTENT": json.dumps(config), "OPENCODE_DISABLE_PROJECT_CONFIG": "1"},
    )
    events = [parse_frame(line) for line in output.splitlines()]
    for event in events:
        if error := dig(event, "error"):
            said = text_at(error, "data", "message") or text_at(error, "name")
            raise ModelFailed(f"It failed: {one_line(said, 300)}")
    text = "".join(text_at(event, "part", "text") for event in events if dig(event, "type") == "text")
    usage = Usage()
    for event in events:
        if dig(event, "type") == "step_finish":
            add_usage(usage, _usage_of_step(dig(event, "part")))
    return Answer(text, usage, model)


def _usage_of_step(step: object) -> Usage:
    """It counts cached input and reasoning apart."""
    tokens = dig(step, "tokens")
    read, written = count_at(tokens, "cache", "read"), count_at(tokens, "cache", "write")
    return Usage(
        input_tokens=count_at(tokens, "input") + read + written,
        output_tokens=count_at(tokens, "output") + count_at(tokens, "reasoning"),
        cached_input_tokens=read,
        cache_write_tokens=written,
        cost_microusd=microusd_at(step, "cost"),
    )


HOOK = Hook("opencode", _read_stop, _ask, session_variables=("OPENCODE_PID", "OPENCODE_CLIENT"))
