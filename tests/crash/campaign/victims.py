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
            return _of_commands(_begun_chats(load))
        case "shim":
            return [each for each in _of_commands(load.lanes.values()) if _workers_of(each)]
        case "worker":
            return [worker for each in _of_commands(load.lanes.values()) for worker in _workers_of(each)]
        case "agent":
            processes = load.world.attempt_processes() if _begun_chats(load, "codex") else []
            return [each for each in processes if "codex" in command_line(each)]
        case "sandbox" | "opening sandbox":
            processes = load.world.attempt_processes()
            with_a_command = {_attempt_of(each) for each in processes if "keeper.py" not in command_line(each)}
            keepers = [each for each in processes if "keeper.py" in command_line(each)]
            return [each for each in keepers if victim != "sandbox" or _attempt_of(each) in with_a_command]
        case "engine":
            return serving(load.world, victim) if _begun_chats(load) else []
        case "judge":
            return serving(load.world, victim) if _begun_chats(load, "goal") else []
        case "observer":
            return serving(load.world, victim) if _of_commands(load.listings) else []
    return serving(load.world, victim, only_if_busy=True)


def identity(victim, process):
    """The same for all the processes of one sandbox or agent, which die together."""
    if victim == "agent":
        return _attempt_of(process)
    if "sandbox" in victim:
        # Its two processes start together. The attempt may open another sandbox once this one has died.
        with suppress(psutil.Error):
            parent = process.parent()
            return parent if parent and parent.name() == "bwrap" else process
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


def _attempt_of(process):
    with suppress(psutil.Error):
        return process.environ().get("AGENT_SUPERVISOR_ATTEMPT")
    return None


def _begun_chats(load, kind=""):
    """Those that are still running, and have reached the model."""
    requests, chats = load.world.model.requests, load.running_chats(kind)
    return [chat for name, chat in chats.items() if any(f"<{name}>" in each.text for each in reversed(requests))]
