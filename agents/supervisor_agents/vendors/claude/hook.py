"""Claude Code's Stop hook, and `claude -p` as the judge's model."""

from supervisor_agents.frames import Frame, dig, microusd_at, parse_frame, table_at, text_at
from supervisor_agents.harnesses.cli import Answer, Cli, Question
from supervisor_agents.harnesses.hook import Hook, stop_from_transcript
from supervisor_agents.network.usage import anthropic_usage
from supervisor_agents.vendors.claude import harness
from supervisor_proto.v1.common_pb2 import Environment
from supervisor_proto.v1.judge_pb2 import ReadStopResponse

# How many blocks in a row it honours, unless a variable says otherwise.
_BLOCK_CAP = 8


def _read_stop(given: Frame, environment: Environment) -> ReadStopResponse:
    read = stop_from_transcript(given, harness.parse, harness.PROMPT_LINE)
    if mode := text_at(given, "permission_mode"):
        # An approved plan ends plan mode in mid-turn, which only the hook knows.
        read.stop.plan_mode = mode == "plan"
    cap = environment.variables.get("CLAUDE_CODE_STOP_HOOK_BLOCK_CAP", b"").strip()
    read.stop.runtime_cap = int(cap) if cap.isdigit() and len(cap) < 10 else _BLOCK_CAP
    return read


async def _ask(cli: Cli, question: Question) -> Answer:
    output = await cli.run(
        *("-p", "--output-format", "json", "--tools", "", "--strict-mcp-config", "--disable-slash-commands"),
        *("--no-session-persistence", "--settings", '{"disableAllHooks": true}', *cli.model_flags("haiku")),
        *("--system-prompt", question.instructions),
        stdin=question.evidence,
    )
    result = parse_frame(output)
    usage = anthropic_usage(dig(result, "usage"))
    usage.cost_microusd = microusd_at(result, "total_cost_usd")
    return Answer(text_at(result, "result"), usage, model=next(iter(table_at(result, "modelUsage")), ""))


_SESSION_VARIABLES = (
    *("CLAUDECODE", "CLAUDE_PID", "CLAUDE_PROJECT_DIR", "CLAUDE_PLUGIN_", "CLAUDE_CODE_ENTRYPOINT"),
    *("CLAUDE_CODE_CHILD_", "CLAUDE_CODE_SESSION_", "CLAUDE_CODE_MESSAGING_"),
)
HOOK = Hook("claude-code", _read_stop, _ask, _SESSION_VARIABLES)
