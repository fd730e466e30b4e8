"""switchboard agents"""

import click

from supervisor_clients.display.output import clock_time, print_json, print_sparse_table, say
from supervisor_clients.pages.web_server import ensure_option, try_to_ensure_server
from supervisor_clients.settings.options import POSITIVE_DURATION, connect, result_options
from supervisor_proto.runtime.records.agent_tree import ledger_json, live_by_family, walk
from supervisor_proto.runtime.settings.observer_settings import observer_settings
from supervisor_proto.runtime.words import format_age, word
from supervisor_proto.v1.agents_pb2 import ListAgentsRequest, ListAgentsResponse
from supervisor_proto.v1.agents_pb2_grpc import AgentServiceStub
from supervisor_proto.v1.observer_pb2 import AgentNode, AgentStatus, EndedSource


@click.command("agents", epilog="Example: switchboard agents --since 2h")
@click.option("--since", type=POSITIVE_DURATION, default="15m", show_default=True, help="How far back to list ends.")
@click.option("--live", is_flag=True, help="Leave out those that have ended.")
@ensure_option
@result_options
def command(since: int, live: bool, ensure: bool, as_json: bool) -> None:
    """Show every agent that is running, wrapped or not, and those that ended lately."""
    try_to_ensure_server(ensure)
    request = ListAgentsRequest(settings=observer_settings(), ended_within_ms=0 if live else since)
    answer = connect().stub(AgentServiceStub).ListAgents(request)
    if as_json:
        print_json(ledger_json(answer))
    else:
        _print(answer, with_ended=not live)


def _print(answer: ListAgentsResponse, *, with_ended: bool) -> None:
    say("RUNNING", bold=True)
    print_sparse_table(
        [_row(node, depth, answer.observed_ms) for depth, node in walk(answer.live)], if_empty="No agent is running."
    )
    if with_ended:
        say("\nENDED", bold=True)
        print_sparse_table(
            [_row(node, 0, node.ended_ms) for node in answer.ended], if_empty="No agent has ended lately."
        )
    if answer.truncated:
        say("Older ones are left out. They are in agents.jsonl, beside the state file.", err=True, dim=True)
    families = ", ".join(f"{count} {family}" for family, count in live_by_family(answer.live).items())
    say(f"\n{families}" if families else "")
    say(f"running={len(answer.live)} ended={len(answer.ended)}")


def _row(node: AgentNode, depth: int, until_ms: int) -> dict[str, str]:
    tokens = node.usage.input_tokens + node.usage.output_tokens
    return {
        "agent": "  " * depth + node.kind,
        "pid": "" if node.virtual else str(node.process.pid),
        "status": word(AgentStatus, node.status),
        "doing": node.doing.last_tool if node.doing.phase == "tool" else node.doing.phase,
        "label": f"{node.task}/{node.label}" if node.task else node.label,
        "model": node.model,
        "tokens": f"{tokens:,}" if node.HasField("usage") else "",
        "ran for": format_age(max(0, until_ms - node.started_ms)),
        "ended": clock_time(node.ended_ms),
        "known by": word(EndedSource, node.ended_source),
        "folder": node.cwd,
    }
