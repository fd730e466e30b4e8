"""Checking an agent's own word that it, or a subagent, has started or ended."""

import re
import time

from supervisor_agents.harnesses.entries import label
from supervisor_agents.observer.table import ProcessTable
from supervisor_agents.observer.tree import Tree, as_subagent_of, new_node
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import InvalidArgument, NotFound
from supervisor_proto.runtime.text import one_line
from supervisor_proto.v1.observer_pb2 import AgentNode, AgentReport, AgentStatus, CheckReportRequest, ObserveTreeRequest

# "p" names a process, "cs" a subagent of Claude Code, and "gs" one of Grok.
_ID = re.compile(r"(p|cs|gs):([\w.-]{1,100}):([\w.:-]{1,100})", re.ASCII)
_VIRTUAL_KINDS = {"cs": "claude-sub", "gs": "grok-sub"}
_PATH_CHARS = 4096
# `ps` and psutil may round a start differently.
_START_SLACK_S = 1.5


def check_report(request: CheckReportRequest, table: ProcessTable, tree: Tree, now_ms: int) -> AgentNode:
    report = request.report
    scheme, owner = _checked_form(report)
    known = list(request.known)
    if report.pid:
        named = _named_process(report, table)
        named = next((node for node in known if node.process == named.process and not node.virtual), named)
        # The tree then keeps it, even if it is no agent that we know.
        named.kind, named.reported = named.kind or "reported", True
        known.append(named)
    nodes = tree.observe(ObserveTreeRequest(settings=request.settings, known=known, thorough=True), now_ms)
    if report.pid:
        host = next((node for node in nodes if not node.virtual and node.process.pid == report.pid), None)
    else:
        host = next((node for node in nodes if node.kind == "claude" and node.session_id == owner), None)
    if not host:
        raise NotFound(
            f"No live Claude Code process has the session {owner}. Give `pid` and `lstart`, or check the id."
        )

    if scheme == "p":
        node = host
        node.parents[:] = list(node.parents or report.parents)
    else:
        running = AgentStatus.AGENT_STATUS_RUNNING
        new = AgentNode(id=report.id, kind=_VIRTUAL_KINDS[scheme], status=running, session_id=owner, cwd=report.cwd)
        node = next((each for each in nodes if each.id == report.id), None) or as_subagent_of(host, new)
    node.reported, node.role, node.cwd = True, label(report.role) or node.role, node.cwd or report.cwd
    node.label = node.label or node.role
    return node


def _checked_form(report: AgentReport) -> tuple[str, str]:
    if report.event not in ("start", "end"):
        raise InvalidArgument(f'`event` must be "start" or "end", not {one_line(report.event)!r}.', field="event")
    if not (parts := _ID.fullmatch(report.id)):
        forms = "p:<pid>:<lstart>, cs:<session id>:<agent id> or gs:<session id>:<agent id>"
        raise InvalidArgument(f"`id` must be {forms}, not {one_line(report.id)!r}.", field="id")
    scheme, owner, rest = parts.groups()
    if bool(report.pid) != bool(report.lstart) or not (report.pid or scheme == "cs"):
        raise InvalidArgument("Give both `pid` and `lstart`. Only a `cs:` report may have neither.", field="pid")
    if scheme == "p" and (owner != str(report.pid) or _start_s(rest) != _start_s(report.lstart)):
        raise InvalidArgument("`id` names another process than `pid` and `lstart` do.", field="id")
    if scheme != "p" and report.session_id not in ("", owner):
        raise InvalidArgument("`id` names another session than `session_id` does.", field="session_id")
    if len(report.parents) > limits.AGENT_PARENTS or not all(map(_ID.fullmatch, report.parents)):
        raise InvalidArgument(f"`parents` must be at most {limits.AGENT_PARENTS} ids.", field="parents")
    if len(report.cwd) > _PATH_CHARS:
        raise InvalidArgument(f"`cwd` is longer than {_PATH_CHARS} characters.", field="cwd")
    return scheme, owner


def _named_process(report: AgentReport, table: ProcessTable) -> AgentNode:
    claimed_s, process = _start_s(report.lstart), table.processes.get(report.pid)
    if not process or abs(process.started_ms() / 1000 - claimed_s) > _START_SLACK_S:
        raise NotFound(f"No live process {report.pid} started at {report.lstart}. See `ps -o lstart= -p {report.pid}`.")
    return new_node(process)


def _start_s(lstart: str) -> float:
    try:
        return time.mktime(time.strptime(lstart.replace("-", " ").strip()))
    except (ValueError, OverflowError):
        message = f"{one_line(lstart)!r} is not a start time. Use what `LC_ALL=C ps -o lstart= -p PID` prints."
        raise InvalidArgument(message, field="lstart") from None
