"""What is decided about a job on a cluster, with no cluster."""

import asyncio

import psutil
import pytest

from supervisor_agents.cluster.actor import NodeActor
from supervisor_agents.sandbox.hosts import Hosts
from supervisor_kernel.hosts.variables import on_a_node
from supervisor_kernel.jobs import queue, rules
from supervisor_kernel.jobs.nodes import records
from supervisor_kernel.jobs.nodes.sweeping import may_remove
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.records.job_status import CANCELLED, FAILED, NEEDS_YOU, QUEUED, RUNNING, VERIFIED
from supervisor_proto.v1.common_pb2 import Environment
from supervisor_proto.v1.jobs_pb2 import Job
from supervisor_proto.v1.proof_pb2 import GRADE_PROVEN
from supervisor_proto.v1.records_pb2 import ATTEMPT_STATUS_INTERRUPTED, ATTEMPT_STATUS_OUTCOME_UNKNOWN
from supervisor_proto.v1.worktrees_pb2 import CommitWorkResponse
from tests.support.jobs import CHECK, FILES, FIX

RESUMING = {"cluster": {"address": "head:1", "resume_lost": True}, "settings": {"sandbox": {"enabled": True}}}
AT_WORK = {"loss": {"why": "Lost.", "was_at_work": True}}
STOPPED_AND_LOST = {"round": {"status": ATTEMPT_STATUS_OUTCOME_UNKNOWN, "was_stopped": True, "committed": True}}


def in_round(status):
    return {"round": {"attempt_id": "a", "status": status}}


@pytest.mark.parametrize(
    ("fields", "status"),
    [
        ({"placement": {"loss": {"why": "Lost."}}}, QUEUED),
        ({"placement": AT_WORK}, NEEDS_YOU),
        ({"placement": {"loss": {"why": "Lost."}, "has_unsent_work": True}}, NEEDS_YOU),
        ({"placement": AT_WORK, "spec": RESUMING, "progress": in_round(ATTEMPT_STATUS_OUTCOME_UNKNOWN)}, QUEUED),
        ({"placement": AT_WORK, "spec": RESUMING | {"settings": {}}}, NEEDS_YOU),
        ({"placement": AT_WORK | {"times_resumed": limits.JOB_LOSSES}, "spec": RESUMING}, NEEDS_YOU),
        ({"placement": AT_WORK, "spec": RESUMING, "progress": in_round(ATTEMPT_STATUS_INTERRUPTED)}, NEEDS_YOU),
        ({"placement": AT_WORK, "spec": RESUMING, "progress": STOPPED_AND_LOST}, NEEDS_YOU),
        ({"spec": RESUMING, "progress": STOPPED_AND_LOST}, NEEDS_YOU),
        ({"placement": {"loss": AT_WORK["loss"] | {"was_stopped": True}}, "spec": RESUMING}, NEEDS_YOU),
        ({"placement": AT_WORK, "spec": RESUMING, "wishes": {"cancel": True}}, CANCELLED),
    ],
)
def test_after_a_loss_a_job_goes_on_only_if_nothing_is_unknown_or_a_person_said_so(fields, status):
    assert rules.next_step(Job(status=RUNNING, is_prepared=True, **fields), {}, 0).move.status == status


@pytest.mark.parametrize(("grade", "trials_kept"), [(None, 0), (GRADE_PROVEN, 1)])
def test_a_move_starts_an_unfinished_proof_again_and_says_what_stayed_behind(grade, trials_kept):
    job = Job(proof={"grade": grade, "trials": [{}]}, placement={"host": "first", "has_unsent_strays": True})

    records._start_afresh(job, CommitWorkResponse())

    assert len(job.proof.trials) == trials_kept
    assert job.changes.remarks == ["Its ignored files on the node first did not all come home."]


def test_without_a_cluster_ray_is_never_imported(world):
    (world.folder / "trap").mkdir()
    (world.folder / "trap" / "ray.py").write_text("raise SystemExit('Ray was imported.')")
    world.env["PYTHONPATH"] = str(world.folder / "trap")
    world.commit(FILES)
    world.model.play(FIX, "Fixed.")

    job = world.json("run", *world.hosted, "--authority", "full", "--check", CHECK, "Fix add.")

    services = [psutil.Process(each.pid) for each in world.client.kernel_status().services if each.pid]
    assert (job["status"], job["host"]) == ("verified", "local")
    assert services and not [each for service in services for each in service.memory_maps() if "_raylet" in each.path]


def queued(name, **spec):
    return Job(job_id=name, status=QUEUED, spec={"parallel": 2, **spec}, place={"worktree": name}, engines=[{}])


@pytest.mark.parametrize(
    ("seats", "seeking", "started"),
    [
        (queue.Seats(), ["a", "b"], ["local"]),
        (queue.Seats(ready={"a"}), ["b"], ["a", "local"]),
        (queue.Seats(ready={"a", "b"}), [], ["a", "b"]),
        (queue.Seats(blocked={"a"}), ["a", "b", "c"], ["local"]),
    ],
)
def test_a_job_starts_only_with_a_seat_and_parallel_is_still_the_cap(seats, seeking, started):
    jobs = [*(queued(name, cluster={"address": "head:1"}) for name in "abc"), queued("local")]

    plan = queue.plan(jobs, {}, {}, 0, seats)

    assert (plan.seeking, plan.started) == (seeking, started)


@pytest.mark.parametrize(
    ("status", "placement", "is_removed"),
    [
        (NEEDS_YOU, {"disk_id": "here"}, False),
        (FAILED, {"disk_id": "here"}, True),
        (CANCELLED, {"disk_id": "here", "has_unsent_work": True}, False),
        (VERIFIED, {"disk_id": "here", "has_unsent_strays": True}, False),
        (VERIFIED, {"disk_id": "here", "has_unsent_submodule": True}, False),
        (FAILED, {"disk_id": "elsewhere"}, False),
        (VERIFIED, {"disk_id": "elsewhere"}, True),
    ],
)
def test_a_node_keeps_what_may_be_the_only_copy(status, placement, is_removed):
    assert may_remove(Job(status=status, placement={"has_worktree": True, **placement}), "here") == is_removed


def test_keys_and_settings_travel_and_what_describes_the_users_machine_does_not():
    own = {"HOME": b"/home/node", "PATH": b"/bin", "MODE": b"node"}
    travels = {
        "MODE": b"user",
        "AWS_SECRET_ACCESS_KEY": b"/starts+with/a/slash",
        "BASE_URL": b"https://example.invalid",
    }
    stays = {"HOME": b"/home/ada", "PATH": b"bin", "CODEX_HOME": b"~/c", "RAY_AUTH_TOKEN": b"t", "https_proxy": b"p:1"}
    stays |= {"GOOGLE_APPLICATION_CREDENTIALS": b"/home/ada/key.json", "AGENT_SUPERVISOR_NODE": b"another"}

    assert on_a_node(Environment(variables=own), Environment(variables=travels | stays)).variables == own | travels


def test_a_sandbox_reaches_a_node_only_at_a_port_that_was_named():
    hosts = Hosts(["*", "192.0.2.1", "head.example"], ["http://192.0.2.1:8000/v1"], [], guarded_ips=["192.0.2.1"])

    assert hosts.allows("192.0.2.1", 8000) and hosts.allows("192.0.2.2", 6379)
    assert not hosts.allows("192.0.2.1", 6379)
    # So the proxy looks at where the name leads.
    assert not hosts.names_exactly("head.example", 6379) and hosts.is_guarded("::ffff:192.0.2.1")


def test_the_tunnel_keeps_each_call_small_and_delivers_a_repeated_one_once(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    async def answer_at_length(reader, writer):
        writer.write(await reader.readuntil(b".") * 1000)
        writer.close()

    async def scenario():
        actor = NodeActor(batch_bytes=1000)
        actor._sockets = {"service": "socket"}
        async with await asyncio.start_unix_server(answer_at_length, "socket"):
            for number, data in [(1, b"once"), (1, b"once"), (2, b".")]:
                await actor.send(number, [(0, "service", data)])
            batches = []
            while not batches or batches[-1][-1][2]:
                batches.append(await actor.receive(len(batches) + 1))
                assert await actor.receive(len(batches)) == batches[-1]
        return [b"".join(data for _, _, data in batch) for batch in batches]

    pieces = asyncio.run(scenario())

    assert b"".join(pieces) == b"once." * 1000 and max(map(len, pieces)) <= 1000


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--cpus", "2"], "Add --cluster"),
        (["--cluster", "http://head:8265"], "is no cluster's address"),
        (["--cluster", "head:1", "--memory", "4"], "like 4G"),
        (["--cluster", "head:1", "--node-label", "linux"], "like os=linux"),
        (["--cluster", "head:1", "--resume-lost"], "needs --sandbox"),
        (["--cluster", "head:1", "--in-place"], "a node cannot see"),
    ],
)
def test_bad_settings_are_refused_before_any_cluster_is_asked(warm, flags, said):
    assert said in warm.refusal("run", *warm.hosted, *flags, "Fix add.")
    assert not [each for each in warm.client.kernel_status().services if "driver" in each.name]
