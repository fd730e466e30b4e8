"""The facts under the REPL's prompt."""

from supervisor_clients.display.lines import Line, flowed
from supervisor_clients.display.narration import describe_usage
from supervisor_clients.repl.conversation import Conversation
from supervisor_proto.runtime.words import word
from supervisor_proto.v1.common_pb2 import Tier

_NEEDS_YOU = "bold ansiyellow"


def toolbar(conversation: Conversation, width: int) -> list[Line]:
    session, children = conversation.session, conversation.children.values()
    working = sum(not child.ended_ms for child in children)
    results = sum(bool(child.ended_ms) and not child.delivered_to for child in children)
    items = [
        ("bold", session.name),
        ("", session.agent.name),
        ("", word(Tier, session.tier)),
        ("", "sandbox" if session.sandbox.enabled else ""),
        ("", describe_usage(session.usage)),
        (_NEEDS_YOU, _counted(len(conversation.questions), "approval waiting", "approvals waiting")),
        (_NEEDS_YOU, _counted(conversation.unknown_effects, "unknown outcome", "unknown outcomes")),
        ("ansicyan", _counted(working, "child running", "children running")),
        ("ansigreen", _counted(results, "result waiting", "results waiting")),
        ("", _counted(len(conversation.queued), "message queued", "messages queued")),
        ("ansicyan", _activity(conversation)),
    ]
    return flowed(items, width)


def _activity(conversation: Conversation) -> str:
    if conversation.is_stopping:
        return "stopping"
    return "working, Ctrl-C interrupts" if conversation.turn and not conversation.questions else ""


def _counted(count: int, one: str, many: str) -> str:
    return f"{count} {one if count == 1 else many}" if count else ""
