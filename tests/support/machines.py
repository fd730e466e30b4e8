"""A real Ray cluster on made-up machines. Each has a network and a disk of its own, and there is no route out.

Every machine has its disk at the same path, so a path that leaks from one to another leads to the wrong files. A worker
also has its own process table, and cannot see the user's folder. It reaches the scripted model by a link of its own, so
that an agent which is cut off from the kernel could still go on working, as it could in life.
"""

import os
import secrets
import shlex
import shutil
import signal
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from tests.support.real_agents import PROGRAMS
from tests.support.world import BIN, PATIENCE_S, eventually, is_alive

DISK = Path("/var/opt")
# The one folder that all machines have in common. Tests leave marks there, and the product knows nothing of it.
SHARED = DISK / "shared"
TOKEN = DISK / "ray-secrets" / "token"
HEAD_IP, LAPTOP_IP = "10.77.0.1", "10.77.0.9"
HEAD_ADDRESS, CLIENT_ADDRESS = f"{HEAD_IP}:6379", f"ray://{HEAD_IP}:10001"

_WORKER_IPS = ("10.77.0.2", "10.77.0.3")
_RAY_RETRIES = 3
_TOOLS = {"PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin"}
_WITH_TOKEN = {"RAY_AUTH_TOKEN_PATH": str(TOKEN)}
_WITH_TLS = {
    "RAY_USE_TLS": "1",
    "RAY_TLS_SERVER_CERT": str(TOKEN.with_name("cert.pem")),
    "RAY_TLS_CA_CERT": str(TOKEN.with_name("cert.pem")),
    "RAY_TLS_SERVER_KEY": str(TOKEN.with_name("tls")),
}


class Machine:
    def __init__(self, cluster, name, ip, *, is_worker=False):
        self.cluster, self.name, self.ip, self._is_worker = cluster, name, ip, is_worker
        self.disk = cluster.folder / name
        self.home = self.disk / "home"
        for each in (self.home, self.disk / "bin", self.disk / SHARED.name):
            each.mkdir(parents=True)
        shutil.copytree(cluster.folder / TOKEN.parent.name, self.disk / TOKEN.parent.name)
        for program in ("git", "node"):
            self.install(shutil.which(program))
        self.env = cluster.ray_variables | {
            "HOME": str(DISK / "home"),
            "PATH": f"{DISK / 'bin'}:{BIN}:/usr/bin:/bin",
            "LANG": "C.UTF-8",
            # The installed package is shared, and a test may give one machine another version of a file.
            "PYTHONDONTWRITEBYTECODE": "1",
            "RAY_TMPDIR": str(DISK),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_worker_niceness": "0",
            # Or Ray would kill an actor when other tests fill the memory.
            "RAY_memory_monitor_refresh_ms": "0",
            "GRPC_ENABLE_FORK_SUPPORT": "0",
        }
        self._children = []
        self._boot()

    def _boot(self):
        mounts = [["--bind", self.disk, DISK], ["--bind", self.cluster.shared, SHARED]]
        mounts += [["-t", "tmpfs", "none", self.cluster.world.folder]] if self._is_worker else []
        script = [shlex.join(["mount", *map(str, each)]) for each in mounts]
        # The shell stays, to reap orphans, until its input closes.
        script += ["ip link set lo up", "echo up", "cat"]
        namespaces = ["--net", "--mount", *(["--pid", "--fork", "--mount-proc"] if self._is_worker else [])]
        self._holder = subprocess.Popen(
            ["unshare", *namespaces, "bash", "-ec", "\n".join([*script, "exit"])],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=_TOOLS,
            cwd="/",
        )
        assert self._holder.stdout.readline() == b"up\n"
        self.pid = psutil.Process(self._holder.pid).children()[0].pid if self._is_worker else self._holder.pid
        # Held open, or the namespace's number could go to someone else's while we still look for it.
        self._namespace = os.open(f"/proc/{self.pid}/ns/mnt", os.O_RDONLY)
        self._mounts = os.readlink(f"/proc/{self.pid}/ns/mnt")

    def install(self, program):
        (self.disk / "bin" / Path(program).name).symlink_to(program)

    def install_agent(self, name):
        """With the settings that the user has for it."""
        self.install(PROGRAMS / name)
        shutil.copytree(self.cluster.world.home, self.home, dirs_exist_ok=True)

    def command(self, *argv):
        own = ["--net", "--mount", *(["--pid"] if self._is_worker else [])]
        return [shutil.which("nsenter"), "--target", str(self.pid), *own, *map(str, argv)]

    def run(self, *argv, env=_TOOLS):
        self.finish(self.start(*argv, env=env))

    def start(self, *argv, env=_TOOLS):
        # Not a pipe, which a daemon would hold open.
        with (self.disk / "output").open("ab") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            self._children.append(subprocess.Popen(self.command(*argv), env=env, cwd="/", **streams))
        return self._children[-1]

    def finish(self, process):
        assert process.wait(PATIENCE_S) == 0, (self.disk / "output").read_text()

    def start_ray(self, *flags):
        # A head that was killed has left this.
        (self.disk / "ray" / "ray_current_cluster").unlink(missing_ok=True)
        common = [f"--node-ip-address={self.ip}", "--object-store-memory=80000000", "--disable-usage-stats"]
        self._ray_flags = flags
        self._ray_start = self.start(BIN / "ray", "start", f"--node-name={self.name}", *common, *flags, env=self.env)

    def wait_for_ray(self):
        """A raylet gives its helpers 15 s to start, which nothing can change and a very busy machine can miss."""
        for _ in range(_RAY_RETRIES):
            if self._ray_start.wait(PATIENCE_S) == 0:
                return
            self.kill_ray()
            self.start_ray(*self._ray_flags)
        self.finish(self._ray_start)

    def join(self):
        self.start_ray(f"--address={HEAD_ADDRESS}", "--num-cpus=2", "--memory=4000000000", f"--labels=rack={self.name}")

    def set_link(self, state):
        self.cluster.head.run("ip", "link", "set", f"to-{self.name}", state)

    def wait_for_port(self, port):
        eventually(lambda: f":{port:04X} " in Path(f"/proc/{self.pid}/net/tcp").read_text(), f"port {port}")

    def bytes_received(self):
        """From the cluster's network."""
        lines = Path(f"/proc/{self.pid}/net/dev").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.split()[0] == "eth0:")

    def worktrees(self):
        return sorted(self.home.glob(".agent-supervisor/nodes/*/worktrees/*"))

    def processes(self, *words):
        """Those of this machine whose command line has any of these words. With none, all."""
        found = {}
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                if os.readlink(f"/proc/{process.pid}/ns/mnt") == self._mounts:
                    # A sandbox's processes have mounts of their own.
                    found |= {each.pid: each for each in [process, *process.children(recursive=True)]}
        return [each for each in found.values() if is_alive(each) and (not words or _is_named(each, words))]

    def kill(self, *words):
        found = self.processes(*words)
        for process in found:
            with suppress(psutil.Error):
                process.send_signal(signal.SIGKILL)
        eventually(lambda: not any(map(is_alive, found)), f"{words} to die")
        return len(found)

    def kill_ray(self):
        while self.kill("/ray/", "ray::", "ray.util"):
            pass

    def power_off(self):
        while self.kill():
            pass
        for process in [*self._children, self._holder]:
            with process:
                process.kill()
        os.close(self._namespace)


def _is_named(process, words):
    with suppress(psutil.Error):
        return any(word in " ".join(process.cmdline()) for word in words)
    return False


class Cluster:
    """The kernel runs on the head, or with `from_laptop` on a machine that has no Ray node."""

    def __init__(self, world, folder, *, workers=2, has_tls=True, from_laptop=False):
        assert os.environ.get("AGENT_SUPERVISOR_ISOLATION") == "namespaces", "Ray runs only under scripts/isolated."
        self.world, self.folder, self.shared = world, folder, folder / "shared"
        self.address = CLIENT_ADDRESS if from_laptop else HEAD_ADDRESS
        self.ray_variables = _WITH_TOKEN | (_WITH_TLS if has_tls else {})
        self._worker_count, self._from_laptop = workers, from_laptop
        self._cleanup = ExitStack()

    def __enter__(self):
        with ExitStack() as self._cleanup:
            self._start()
            self._cleanup = self._cleanup.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def _start(self):
        self.shared.mkdir(parents=True)
        self._make_secrets()
        self.head = self._machine("head", HEAD_IP)
        self.head.run("sh", "-ec", f"ip link add name lan type bridge; {_bring_up('lan', HEAD_IP)}")
        # Without this file a head asks the clouds' metadata addresses where it is, even with usage stats off.
        (self.head.home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        self.start_head()
        ips = _WORKER_IPS[: self._worker_count]
        self.workers = [self._wired(f"worker-{number}", ip, is_worker=True) for number, ip in enumerate(ips, start=1)]
        self.kernels_machine = self._wired("laptop", LAPTOP_IP) if self._from_laptop else self.head
        self.relay(self.world.model.origin, *self.workers, self.kernels_machine)
        self.world.env |= self.ray_variables | {"AGENT_SUPERVISOR_IDLE": "0"}
        self.start_kernel()
        self.head.wait_for_ray()
        self.join(*self.workers)

    def start_head(self):
        flags = ["--head", "--port=6379", "--num-cpus=0", "--include-dashboard=false", "--no-monitor"]
        self.head.start_ray(*flags, *(["--ray-client-server-port=10001"] if self._from_laptop else []))

    def join(self, *workers):
        for worker in workers:
            worker.join()
        for worker in workers:
            worker.wait_for_ray()

    def start_kernel(self):
        """Commands run outside, and reach it by its socket."""
        self.kernels_machine.run(BIN / "agent-supervisor", "kernel", "start", env=self.world.env)

    def worker(self, name):
        return next(each for each in self.workers if each.name == name)

    def relay(self, url, *machines):
        """Let these reach one of the test's own servers at the same loopback address, whatever links are cut."""
        port = urlsplit(url).port
        name = f"port-{port}"
        relay = subprocess.Popen(["socat", f"UNIX-LISTEN:{name},fork", f"TCP:127.0.0.1:{port}"], cwd=self.shared)
        self._cleanup.callback(relay.wait)
        self._cleanup.callback(relay.kill)
        eventually((self.shared / name).exists, "the relay")
        for machine in machines:
            machine.start("socat", f"TCP-LISTEN:{port},bind=127.0.0.1,fork,reuseaddr", f"UNIX:{SHARED / name}")
            machine.wait_for_port(port)

    def files_that_hold(self, secret):
        """On any machine's disk, Ray's logs included."""
        found = subprocess.run(["grep", "-rlsF", "--devices=skip", secret, self.folder], capture_output=True, text=True)
        return found.stdout.splitlines()

    def _machine(self, name, ip, **options):
        machine = Machine(self, name, ip, **options)
        self._cleanup.callback(machine.power_off)
        return machine

    def _wired(self, name, ip, **options):
        machine = self._machine(name, ip, **options)
        pair = f"ip link add name to-{name} type veth peer name eth0 netns {machine.pid}"
        self.head.run("sh", "-ec", f"{pair}; ip link set to-{name} master lan up")
        machine.run("sh", "-ec", _bring_up("eth0", ip))
        return machine

    def _make_secrets(self):
        folder = self.folder / TOKEN.parent.name
        folder.mkdir()
        self.token = secrets.token_hex(32)
        (folder / TOKEN.name).write_text(self.token)
        names = ",".join(["DNS:localhost", *(f"IP:{ip}" for ip in ("127.0.0.1", HEAD_IP, LAPTOP_IP, *_WORKER_IPS))])
        request = ["req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=ray"]
        files = ["-addext", f"subjectAltName={names}", "-keyout", "tls", "-out", "cert.pem"]
        subprocess.run(["openssl", *request, *files], cwd=folder, check=True, capture_output=True)


def _bring_up(device, ip):
    return f"ip address add {ip}/24 dev {device}; ip link set {device} up"
