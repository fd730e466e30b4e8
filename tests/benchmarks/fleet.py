"""Lanes beside pm2 and supervisord, and the hook beside a cold `status`."""

import json
import os
import select
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import psutil

from supervisor_proto.runtime.rpc.channels import CHANNEL_OPTIONS
from supervisor_proto.v1.lanes_pb2 import WaitRequest
from tests.benchmarks.figures import IMPORT_LIBRARIES, INSTALLED, PEERS, Figure, cold, interleaved, server, user
from tests.support.fleet import Fleet
from tests.support.stops import DONE, REQUEST
from tests.support.web import admit_sleepers
from tests.support.world import eventually

PM2, SUPERVISOR = INSTALLED / "node_modules/pm2/bin/pm2", INSTALLED / "venv/bin"
# Lets each contender's processes finish starting, so that a kill finds them at rest.
REST_S = 0.7
# With 500 lanes the tree of agents is swept about this often. A shorter look would catch a sweep or miss it by chance.
QUIET_S = 260


def measure():
    with user() as world:
        world.env |= {"AGENT_SWITCHBOARD_STALL_AFTER": "1d", "AGENT_SWITCHBOARD_QUIET_AFTER": "1d"}
        fleet, pm2, supervisord = Fleet(world), Pm2(world), Supervisord(world)
        yield from hook(world)
        floors = {"bare gRPC": BareExits(world).death, "pidfd": bare_death}
        deaths = interleaved(15, ours=lambda: our_death(fleet), pm2=pm2.death, supervisord=supervisord.death, **floors)
        yield Figure("From a kill to a waiting client", "ms", deaths.pop("ours"), deaths)

        def grow(start, end):
            with ThreadPoolExecutor(2) as pool:
                flags = ["--detach", "--max", "1000"]
                list(
                    pool.map(
                        lambda number: fleet.start(f"n{number}", "sleep", "3600", flags=flags).finish(),
                        range(start, end),
                    )
                )
            pm2.add(start, end)

        status = cold(world, "switchboard", "status", "--json")
        grow(0, 100)
        floor = cold(world, sys.executable, "-c", IMPORT_LIBRARIES)
        hundred = interleaved(21, ours=status, **{"pm2 jlist": cold(world, PM2, "jlist"), "the imports": floor})
        yield Figure("`status --json`, cold, with 100 lanes", "ms", with_100 := hundred.pop("ours"), hundred)

        grow(100, 500)
        supervisord.control("start", "quiet:*")
        yield from at_rest(world, fleet, pm2, supervisord)
        admit_sleepers(world, "more", 500)
        yield Figure("The same with 1,000 lanes", "ms", interleaved(7, ours=status)["ours"], {"with 100": with_100})


def hook(world):
    contenders = {}
    for name, turns in [("small", 1), ("large", 25_000)]:
        lines = [("user", REQUEST), ("assistant", [{"type": "text", "text": "x" * 1800}])]
        turn = "".join(
            json.dumps({"type": role, "message": {"role": role, "content": said}}) + "\n" for role, said in lines
        )
        (path := world.folder / f"{name}.jsonl").write_text(turn * turns)
        stop = {
            "session_id": name,
            "transcript_path": str(path),
            "cwd": str(world.root),
            "last_assistant_message": DONE,
        }
        contenders[name] = cold(world, "agent-supervisor", "hook", "claude-code", stdin=json.dumps(stop).encode())
    took = interleaved(11, status=cold(world, "switchboard", "status", "--json"), **contenders)
    assert [each["category"] for each in world.json("judge", "log", "-n", "2")] == ["complete"] * 2
    yield Figure("An offline verdict through the hook", "ms", took["small"], {"a cold `status`": took["status"]})
    yield Figure("The same on a 50 MB transcript", "ms", took["large"], {"a cold `status`": took["status"]})


def time_kill(pid, heard_ns):
    time.sleep(REST_S)
    killed_ns = time.monotonic_ns()
    os.kill(pid, signal.SIGKILL)
    return (heard_ns() - killed_ns) / 1e6


def our_death(fleet):
    pid = fleet.detach("victim")["pid"]
    with fleet.world.client as client:
        request = WaitRequest(task=fleet.task, cursor=client.board().cursor, deadline_ms=int(time.time() + 60) * 1000)
        waiting = client.lanes.Wait(request)
        next(waiting)
        return time_kill(pid, lambda: next(waiting).advice.all_terminal and time.monotonic_ns())


def bare_death():
    with subprocess.Popen(["sleep", "3600"]) as victim, open(os.pidfd_open(victim.pid)) as descriptor:
        return time_kill(victim.pid, lambda: select.select([descriptor], [], []) and time.monotonic_ns())


class BareExits:
    WRAPPER = "import os; print(os.spawnlp(os.P_NOWAIT, 'sleep', 'sleep', '3600'), flush=True); os.wait(); os._exit(0)"

    def __init__(self, world):
        address = f"unix://{world.folder}/exits.sock"
        server(world, sys.executable, PEERS / "bare_exits.py", address).stdout.readline()
        self.wait = grpc.insecure_channel(address, CHANNEL_OPTIONS).unary_stream("/Bare/Wait")

    def death(self):
        with subprocess.Popen([sys.executable, "-I", "-S", "-c", self.WRAPPER], stdout=subprocess.PIPE) as wrapper:
            waiting = self.wait(b"%d" % wrapper.pid)
            next(waiting)
            return time_kill(int(wrapper.stdout.readline()), lambda: next(waiting) and time.monotonic_ns())


class Pm2:
    def __init__(self, world):
        self.world = world
        self.run("ping")
        world.cleanup.callback(self.run, "kill")
        self.process = psutil.Process(int((world.home / ".pm2/pm2.pid").read_text()))
        self.bus = server(world, "node", PEERS / "bus.js", PM2.parents[1])
        self.bus.stdout.readline()

    def run(self, *args):
        return subprocess.run(
            [PM2, *args], env=self.world.env, cwd=self.world.folder, capture_output=True, check=True
        ).stdout

    def add(self, start, end):
        app = {"script": "/bin/sleep", "args": "3600", "autorestart": False, "interpreter": "none"}
        (self.world.folder / "apps.json").write_text(json.dumps([app | {"name": f"n{n}"} for n in range(start, end)]))
        self.run("start", "apps.json")

    def death(self):
        self.add(0, 1)
        return time_kill(int(self.run("pid", "n0")), lambda: int(self.bus.stdout.readline()))


class Supervisord:
    def __init__(self, world):
        self.world, folder = world, world.folder
        os.mkfifo(folder / "heard")
        program = "command=/bin/sleep 3600\nautostart=false\nautorestart=false\nstartsecs=0\nstdout_logfile=NONE"
        (folder / "supervisord.conf").write_text(
            f"[supervisord]\nnodaemon=true\nsilent=true\nminfds=8000\n[unix_http_server]\nfile={folder}/s.sock\n"
            f"[supervisorctl]\nserverurl=unix://{folder}/s.sock\n[rpcinterface:supervisor]\n"
            "supervisor.rpcinterface_factory=supervisor.rpcinterface:make_main_rpcinterface\n"
            f"[program:victim]\n{program}\n[program:quiet]\n{program}\nnumprocs=500\nprocess_name=n%(process_num)s\n"
            f"[eventlistener:listener]\ncommand={sys.executable} {PEERS / 'listener.py'} {folder}/heard\n"
            "events=PROCESS_STATE_EXITED\n"
        )
        self.process = psutil.Process(server(world, SUPERVISOR / "supervisord", "-c", "supervisord.conf").pid)
        self.heard = world.cleanup.enter_context((folder / "heard").open())

    def control(self, *args):
        command = [SUPERVISOR / "supervisorctl", "-c", "supervisord.conf", *args]
        return subprocess.run(command, cwd=self.world.folder, capture_output=True, check=True).stdout

    def death(self):
        self.control("start", "victim")
        return time_kill(int(self.control("pid", "victim")), lambda: int(self.heard.readline()))


def at_rest(world, fleet, pm2, supervisord):
    wrappers = [psutil.Process(slot["wrapper_pid"]) for slot in fleet.slots().values() if slot["state"] == "RUNNING"]
    assert len(wrappers) == 500
    # Until the observer has met every lane.
    eventually(
        lambda: time.sleep(5) or all(lane.seen.source for lane in world.client.board().lanes if not lane.ended_ms)
    )
    status = world.client.kernel_status()
    ours = [*wrappers, *map(psutil.Process, [status.pid, *(each.pid for each in status.services)])]
    groups = {"ours": ours, "pm2": [pm2.process], "supervisord": [supervisord.process]}

    def cpu_s():
        return {name: sum(sum(each.cpu_times()[:2]) for each in group) for name, group in groups.items()}

    before = cpu_s()
    time.sleep(QUIET_S)
    share = {name: (spent - before[name]) / QUIET_S * 100 for name, spent in cpu_s().items()}
    yield Figure("500 quiet lanes, all our processes", "% of a core", share.pop("ours"), share)
    bare = server(world, sys.executable, "-I", "-S", "-c", "print(flush=True); input()")
    bare.stdout.readline()
    resident = [psutil.Process(each.pid).memory_info().rss / 1e6 for each in (wrappers[0], bare)]
    yield Figure("The resident wrapper", "MB RSS", resident[0], {"a bare Python": resident[1]})
