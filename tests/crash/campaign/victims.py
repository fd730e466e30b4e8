"""Finding the processes of a round that are at work, and giving work to those that have none."""

from contextlib import suppress

import psutil

from supervisor_proto.runtime.errors import SupervisorError
from tests.support.world import is_alive


def give_work(load, victim):
    match victim:
        case "shim" | "worker":
            load.keep_lane()
        case "agent":
            load.keep_agents_turn()
        case "judge":
            load.keep_judged_turn()
        case "observer":
            load.keep_listing()
        case _:
            load.keep_sandboxed_turn()


def at_work(load, victim):
    match victim:
        case "client":
            return _of_commands(load.chats.values())
        case "shim":
            return [each for each in _of_commands(load.lanes.values()) if _workers_of(each)]
        case "worker":
            return [worker for each in _of_commands(load.lanes.values()) for worker in _workers_of(each)]
        case "agent" | "sandbox":
            word = "codex" if victim == "agent" else "keeper.py"
            return [each for each in load.world.attempt_processes() if word in command_line(each)]
        case "engine":
            return serving(load.world, victim) if _has_begun_a_turn(load) else []
        case "judge":
            return serving(load.world, victim) if _has_begun_a_turn(load, "goal") else []
        case "observer":
            return serving(load.world, victim) if _of_commands(load.listings) else []
    return serving(load.world, victim, only_if_busy=True)


def identity(victim, process):
    """The same for all the processes of one sandbox or agent, which die together."""
    if victim in ("sandbox", "agent"):
        with suppress(psutil.Error):
            return victim, process.environ().get("AGENT_SUPERVISOR_ATTEMPT")
    return process


def serving(world, name, *, only_if_busy=False):
    """The kernel, or one of its services, if that is up."""
    with suppress(SupervisorError), world.client as client:
        status = client.kernel_status()
        if status and (not only_if_busy or {"attempt", "job"} & set(status.busy)):
            pids = [status.pid] if name == "kernel" else [each.pid for each in status.services if each.name == name]
            return living(pids)
    return []


def living(pids):
    found = []
    for pid in pids:
        with suppress(psutil.Error):
            found.append(psutil.Process(pid))
    return list(filter(is_alive, found))


def command_line(process):
    with suppress(psutil.Error):
        return " ".join(process.cmdline())
    return ""


def _of_commands(commands):
    return living(each.process.pid for each in commands if each.process.poll() is None)


def _workers_of(wrapper):
    with suppress(psutil.Error):
        return [child for child in wrapper.children() if child.name() == "sh" and is_alive(child)]
    return []


def _has_begun_a_turn(load, kind=""):
    """Whether a chat that is still running has reached the model."""
    requests = load.world.model.requests
    return any(f"<{name}>" in each.text for name in load.running_chats(kind) for each in requests)
