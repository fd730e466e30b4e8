"""Each part of a cluster is killed or cut off during a real agent's work, under the crash campaign's oracle."""

import itertools
import signal
from pathlib import Path

import pytest

from tests.crash.campaign import oracle
from tests.crash.campaign.load import Load
from tests.support import real_agents
from tests.support.jobs import only_for
from tests.support.machines import SHARED, Cluster
from tests.support.world import KEY, calling, eventually

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(600)]

# It beats from a daemon too, which leaves its session and outlives its parent, as a dev server might.
BEAT = f"while [ ! -e {SHARED}/enough ]; do echo $AGENT_SUPERVISOR_ATTEMPT >> {SHARED}/beats; sleep 0.05; done"
LONG_COMMAND = f"(setsid sh -c '{BEAT}' >/dev/null 2>&1 &); {BEAT}"


class Night(Load):
    """One job. Its first attempt is committed, its second is caught by the fault, and any later one finishes it."""

    def __init__(self, cluster, agent):
        super().__init__(cluster.world)
        self.cluster, self._agent = cluster, agent
        self._engine = getattr(real_agents, agent)(self.world)
        for worker in cluster.workers:
            worker.install_agent(agent)

    @property
    def marks_path(self):
        return self.cluster.shared / "marks"

    def command(self, name, text):
        marking = f"echo {name} $AGENT_SUPERVISOR_EFFECT >> {SHARED}/marks; {text}"
        return calling("Bash" if self._agent == "claude" else "terminal", command=marking)

    def start_job(self, *flags, lease="10s"):
        """Returns the worker that it is on, once its long command is running."""
        finishing = self.command("last", f"echo $AGENT_SUPERVISOR_ATTEMPT >> {SHARED}/beats; echo yes > fixed.txt")
        first = self.command("first", "echo kept > committed.txt")
        long = self.command("long", f"echo unsent > uncommitted.txt; {LONG_COMMAND}")
        self.world.model.play(*only_for("<job>", first, "Done.", long, finishing, "Fixed."))
        self.queue("job", "--check", "cat fixed.txt", "--lease", lease, *flags)
        eventually(self.beats, "the long command")
        return self.cluster.worker(self.job()["host"])

    def queue(self, name, *flags):
        flags = [*self._engine, "--cluster", self.cluster.address, "--authority", "full", "--name", name, *flags]
        self.world.run("run", *flags, "--detach", f"<{name}>")

    def job(self, name="job"):
        return self.world.json("job", "show", name)

    def settled(self, name="job"):
        return self.world.json("job", "wait", name, exit_code=None)[0]

    def beats(self):
        path = self.cluster.shared / "beats"
        return path.read_text().split() if path.exists() else []

    def wait_for_beats(self, more):
        wanted = len(self.beats()) + more
        eventually(lambda: len(self.beats()) >= wanted, "more beats")

    def files(self):
        return set(self.world.git("ls-tree", "--name-only", self.job()["branch"]).split()) - {"notes.txt"}

    def inbox(self, kind):
        return [item for item in self.world.json("inbox") if item["kind"] == kind]

    def check(self):
        # All machines append to one file, so its order is the order in time.
        turns = [attempt for attempt, _ in itertools.groupby(self.beats())]
        assert len(turns) == len(set(turns)), "one job ran in two places at once"
        for worker in self.cluster.workers:
            assert worker.processes("beats") == []
        beats = len(self.beats())
        assert list(oracle.breaches(self)) == []
        assert len(self.beats()) == beats
        assert self.cluster.files_that_hold(KEY) == []


@pytest.fixture
def start(world, tmp_path_factory):
    def start(agent="codex", **options):
        cluster = world.cleanup.enter_context(Cluster(world, tmp_path_factory.mktemp("cluster"), **options))
        return Night(cluster, agent)

    return start


# The set-up runs again on the next node, where it must not be taken for the author of the work so far.
RESUMING = ["--sandbox", "--sandbox-write", SHARED, "--resume-lost", "--setup", "true"]
KILLS = {
    "actor": lambda worker: worker.kill("ray::NodeActor"),
    "raylet": lambda worker: worker.kill("raylet/raylet"),
    "node service": lambda worker: worker.kill("supervisor_agents.cluster.node"),
    "driver": lambda worker: worker.cluster.kernels_machine.kill("-m supervisor_agents.cluster unix"),
}


def check_it_went_on_elsewhere(night, worker):
    job = night.settled()
    assert job["status"] == "verified", job["reason"]
    assert job["host"] != worker.name
    assert night.files() == {"committed.txt", "fixed.txt"}
    told = night.world.model.requests[-1].text
    assert "The machine that you were working on was lost" in told and "uncommitted.txt" in told
    statuses = [each["status"] for each in night.world.json("session", "show", job["session"])["attempts"]]
    assert statuses.count("outcome_unknown") == 1
    assert f"had not committed on the node {worker.name}" in night.world.run("job", "show", "job").stdout
    night.check()


@pytest.mark.parametrize("victim", KILLS)
def test_a_job_that_may_resume_goes_on_at_another_node_after_a_kill(start, victim):
    night = start()
    worker = night.start_job(*RESUMING)

    assert KILLS[victim](worker)

    check_it_went_on_elsewhere(night, worker)
    if victim != "raylet":
        eventually(lambda: not worker.worktrees(), "the lost worktree to be swept away")


@pytest.mark.parametrize(("agent", "from_laptop"), [("codex", False), ("claude", True)])
def test_fenced_across_the_network(start, agent, from_laptop):
    night = start(agent, from_laptop=from_laptop)
    worker = night.start_job(*RESUMING)

    worker.set_link("down")

    # It really does work on while it is cut off.
    night.wait_for_beats(20)
    check_it_went_on_elsewhere(night, worker)
    # Ray has not ended the actor, so it was the lease that ended the rest.
    assert worker.processes("ray::NodeActor") and not worker.processes("supervisor_agents", agent)


def test_a_job_that_is_interrupted_while_it_is_cut_off_does_not_go_on_by_itself(start):
    night = start()
    worker = night.start_job(*RESUMING)

    worker.set_link("down")
    night.world.run("session", "interrupt", night.job()["session"], exit_code=None)

    assert (night.settled()["status"], night.job()["host"]) == ("needs_you", worker.name)
    night.check()


def test_ignored_files_survive_an_edit_at_home_after_a_loss(start):
    night = start()
    night.world.commit({".gitignore": "uncommitted.txt\n"})
    KILLS["actor"](night.start_job())
    worktree = Path(night.settled()["worktree"])

    (worktree / "by-hand.txt").write_text("mine\n")
    night.world.run("job", "resume", "--all")

    assert night.settled()["status"] == "verified" and "by-hand.txt" in night.files()
    assert (worktree / "uncommitted.txt").read_text() == "unsent\n"


def test_an_ignored_file_that_was_edited_at_home_is_not_replaced_by_the_nodes(start):
    night = start()
    night.world.commit({".gitignore": "uncommitted.txt\n"})
    KILLS["actor"](night.start_job())
    worktree = Path(night.settled()["worktree"])

    (worktree / "uncommitted.txt").write_text("mine\n")
    night.world.run("job", "resume", "--all")

    job = night.settled()
    assert (job["status"], (worktree / "uncommitted.txt").read_text()) == ("verified", "mine\n")
    assert "Your edits to uncommitted.txt were left" in night.world.run("job", "show", job["job_id"]).stdout


def test_a_frozen_actor_does_not_keep_its_node_at_work(start):
    night = start()
    worker = night.start_job(*RESUMING)

    (actor,) = worker.processes("ray::NodeActor")
    actor.send_signal(signal.SIGSTOP)

    check_it_went_on_elsewhere(night, worker)


@pytest.mark.parametrize("from_laptop", [False, True])
def test_a_short_cut_loses_nothing(start, from_laptop):
    night = start(from_laptop=from_laptop)
    worker = night.start_job(lease="60s")

    worker.set_link("down")
    night.wait_for_beats(300)
    (night.cluster.shared / "enough").touch()
    worker.set_link("up")

    job = night.settled()
    assert (job["status"], job["host"], job["attempts"]) == ("verified", worker.name, 2)
    assert night.files() == {"committed.txt", "uncommitted.txt", "fixed.txt"}
    night.check()


def test_never_twice_a_lost_job_waits_for_a_person_and_then_finds_its_files(start):
    night = start()
    worker = night.start_job()
    requests = len(night.world.model.requests)

    KILLS["actor"](worker)

    job = night.settled()
    assert (job["status"], job["need"]) == ("needs_you", "resume") and worker.name in job["reason"]
    assert len(night.world.model.requests) == requests and not worker.processes("beats")
    assert [each["status"] for each in night.world.json("effect", "pending")] == ["outcome_unknown"]
    assert night.files() == {"committed.txt"}

    night.world.run("job", "resume", "--all")

    assert (night.settled()["status"], night.job()["host"]) == ("verified", worker.name)
    assert night.files() == {"committed.txt", "uncommitted.txt", "fixed.txt"}
    night.check()


def test_work_that_is_only_on_a_node_is_not_cleaned_away(start):
    night = start()
    worker = night.start_job()
    KILLS["actor"](worker)
    night.settled()
    night.world.run("job", "cancel", "job")

    assert f"only on the node {worker.name}" in night.world.json("job", "clean")["kept"]["job"]
    night.world.run("cluster", "status")
    assert (worker.worktrees()[0] / "uncommitted.txt").exists()

    night.world.run("job", "clean", "--discard", "job")
    eventually(lambda: not worker.worktrees(), "the worktree to be swept away")


def test_a_new_kernel_waits_for_the_lease_that_the_old_one_gave(start):
    night = start()
    worker = night.start_job(lease="90s")

    # Cut off, the node cannot hear that the kernel has died. Ray gives it up well before its lease runs out.
    worker.set_link("down")
    night.world.kill("kernel")
    night.cluster.start_kernel()
    assert night.job()["need"] == "resume"

    night.world.run("job", "resume", "--all")
    # The lease is longer than any one wait, so part of it passes here.
    night.wait_for_beats(1200)

    check_it_went_on_elsewhere(night, worker)


@pytest.mark.parametrize("lost", ["head", "laptop's link", "only worker's link"])
def test_the_queue_pauses_with_one_item_and_goes_on_when_the_cluster_returns(start, lost):
    night = start(workers=1, from_laptop=lost == "laptop's link")
    cluster = night.cluster
    worker = night.start_job(*RESUMING, "--parallel", 1)
    names = ["job", "second", "third"]
    for name in names[1:]:
        night.world.model.play(*only_for(f"<{name}>", night.command(name, "echo yes > fixed.txt"), "Fixed."))
        night.queue(name, "--check", "cat fixed.txt", "--parallel", 1)

    if lost == "head":
        cluster.head.kill_ray()
    else:
        (cluster.kernels_machine if lost == "laptop's link" else worker).set_link("down")

    (item,) = eventually(lambda: night.inbox("cluster"), "the inbox item")
    assert cluster.address in item["title"] and not night.inbox("job")
    assert {night.job(name)["status"] for name in names} == {"queued"}

    if lost == "laptop's link":
        cluster.kernels_machine.set_link("up")
    else:
        worker.kill_ray()
        if lost == "head":
            cluster.start_head()
            cluster.head.wait_for_ray()
        worker.set_link("up")
        cluster.join(worker)

    assert [night.settled(name)["status"] for name in names] == ["verified"] * 3
    assert not night.inbox("cluster")
    night.check()


@pytest.mark.parametrize("point", ["before_arrival_is_recorded", "before_commit_comes_home", "after_commit_comes_home"])
def test_no_work_is_lost_when_the_kernel_dies_in_a_transfer(start, world, point):
    world.env["AGENT_SUPERVISOR_CRASH_AT"] = point
    night = start()
    del world.env["AGENT_SUPERVISOR_CRASH_AT"]
    world.model.play(night.command("fix", "echo yes > fixed.txt"), "Fixed.")
    night.queue("job", "--check", "cat fixed.txt", "--lease", "10s")
    eventually(night.points_reached, "the crash")

    night.cluster.start_kernel()
    world.run("job", "resume", "--all")

    assert (night.settled()["status"], night.job()["attempts"], night.files()) == ("verified", 1, {"fixed.txt"})
    night.check()
