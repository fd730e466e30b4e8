"""Our engine service with no model, as the peers have none: it reads a file as often as the prompt says."""

from supervisor_agents.engines import service
from supervisor_proto.runtime.server.service_process import run_service
from supervisor_proto.v1.common_pb2 import AgentIdentity, ToolCall


async def loop(turn):
    await turn.identify(AgentIdentity(name="loop"))
    for number in range(int(turn.start.input[-1].text)):
        answer = await turn.call_tool(
            ToolCall(call_id=str(number), tool="read_file", arguments='{"path": "notes.txt"}')
        )
        assert answer.ok, answer.text


if __name__ == "__main__":
    service._run_engine = loop
    run_service("looping engine", service.Engine)
