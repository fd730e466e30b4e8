"""What a person does with a cluster on which nothing fails."""

import os
import shutil
import subprocess
import uuid

import pytest

from supervisor_agents.scripted.script import Reply
from supervisor_proto.runtime import version
from tests.forges.test_publishing import SAID, commit_as_teammate
from tests.support.jobs import CHECK, FIX, FIXED, only_for
from tests.support.machines import DISK, HEAD_ADDRESS, HEAD_IP, SHARED, TOKEN, Cluster
from tests.support.scripted_forge import TOKEN as FORGE_TOKEN
from tests.support.scripted_forge import ScriptedForge
from tests.support.world import KEY, calling, eventually, tool_results

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(600)]


class User:
    def __init__(self, cluster):
        self.cluster, self.world = cluster, cluster.world
        self.world.model.requests.clear()

    def flags(self, *replies, engine=None):
        marker = f"<{uuid.uuid4().hex[:8]}>"
        self.world.model.play(*only_for(marker, *replies))
        return [*(engine or self.world.hosted), "--cluster", self.cluster.address, "--authority", "full", marker]

    def run(self, replies, *flags, engine=None, **options):
        return self.world.json("run", *self.flags(*replies, engine=engine), *flags, **options)

    def verb(self, verb, job, *arguments, **options):
        return self.world.json("job", verb, job["job_id"], *arguments, **options)

    def printed(self, command, *flags, **options):
        self.run([shell(command), "Done."], *flags, **options)
        return next(tool_results(each)[-1] for each in reversed(self.world.model.requests) if tool_results(each))

    def repository(self, name, script):
        folder = self.world.folder / name
        folder.mkdir()
        self.sh(
            folder, f"git init -qb main; git config user.name Ada; git config user.email ada@example.invalid; {script}"
        )
        return folder

    def sh(self, folder, script):
        done = subprocess.run(["bash", "-ec", script], cwd=folder, env=self.world.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout


def shell(command):
    return calling("terminal", command=command)


@pytest.fixture
def user(lasting_cluster):
    return User(lasting_cluster)


def test_status_says_what_each_node_has_and_lacks(user):
    status = user.world.json("cluster", "status", "--cluster", user.cluster.address)
    without_key = user.world.run("cluster", "status", "--cluster", user.cluster.address, env={"MODEL_KEY": ""})

    nodes = {node["name"]: (node["cpus"], node["free_cpus"], node["agents"], node["lacks"]) for node in status["nodes"]}
    assert nodes == {"head": (0, 0, [], []), "worker-1": (2, 2, ["codex"], []), "worker-2": (2, 2, [], ["an agent"])}
    assert "a login for codex" in without_key.stdout


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--cpus", "3"], "worker-1 lacks 3 CPUs (it has 2)"),
        (["--memory", "8G"], "worker-2 lacks 8.0 GiB of memory"),
        (["--node-label", "gpu=yes"], "lacks the label gpu=yes"),
        (["--node-label", "rack=worker-2", "--reviewer", "codex"], "worker-2 lacks the agent: The program codex"),
        (["--sandbox", "--sandbox-read", "/etc", "--sandbox-write", "."], "lacks a sandbox that starts"),
        (["--cluster", f"{HEAD_IP}:7000"], "Nothing answers"),
    ],
)
def test_a_job_that_fits_no_node_says_so_at_once(user, flags, said):
    before = user.world.json("job", "list")

    refused = user.world.run("run", *user.flags(), *flags, exit_code=2)

    assert said in refused.stderr
    assert user.world.json("job", "list") == before


def test_an_agent_that_only_one_node_has_runs_there_and_is_reviewed_there(user):
    user.world.model.play(Reply(text='{"summary": "Fine.", "findings": []}', when="+    return a + b"))
    jobs = [user.run(["Nothing to do."], engine=["--agent", "codex"]) for _ in range(2)]
    reviewed = user.run([FIX, "Fixed."], "--check", CHECK, "--reviewer", "codex")

    assert [job["host"] for job in [*jobs, reviewed]] == ["worker-1"] * 3
    assert reviewed["proof"]["review"]["is_over"] and reviewed["status"] == "verified"
    assert "worker-1" in user.world.run("job", "list").stdout
    assert "worker-1" in user.world.run("job", "show", reviewed["job_id"]).stdout


def test_jobs_fill_the_nodes_and_the_rest_wait_for_room_with_their_deadline_unspent(user):
    replies = [Reply(text="Done.", hold=True)]
    jobs = [user.run(replies, "--cpus", 2, "--detach") for _ in range(2)]
    user.world.model.wait_for_requests(2)
    last = user.run(["Done."], "--cpus", 1.5, "--memory", "1G", "--detach")

    eventually(lambda: "waits for room" in user.verb("show", last)["reason"], "it to say why it waits")
    status = user.world.json("cluster", "status")
    assert (user.verb("show", last)["status"], user.verb("show", last)["running_ms"]) == ("queued", 0)
    assert sorted(name for node in status["nodes"] for name in node["jobs"]) == sorted(job["name"] for job in jobs)
    assert (status["waiting"], [node["free_cpus"] for node in status["nodes"]]) == ([last["name"]], [0, 0, 0])
    # A job that is for this machine does not wait behind it.
    assert user.run(["Done."], "--cluster", "local")["host"] == "local"

    user.world.model.release()
    assert [user.verb("wait", job)[0]["status"] for job in [*jobs, last]] == ["unverified"] * 3


def test_a_node_has_its_own_home_and_path_and_gets_the_users_settings(user):
    given = {"FEATURE": "on", "JAVA_HOME": "/opt/users-java", "PYTHONPATH": f"{user.world.root}/src"}

    printed = user.printed(f"env; nice; ls {user.world.root}", env=given)

    variables = dict(line.split("=", 1) for line in printed.splitlines() if "=" in line)
    assert (variables["HOME"], variables["FEATURE"]) == ("/var/opt/home", "on")
    assert variables["PYTHONPATH"].endswith("/src") and str(user.world.folder) not in "".join(variables.values())
    assert not {"JAVA_HOME", "MODEL_KEY", "OMP_NUM_THREADS", "RAY_AUTH_TOKEN_PATH"} & variables.keys()
    assert "No such file" in printed


def test_a_sandboxed_job_cannot_read_rays_token_or_reach_its_ports(user):
    tries = [f"cat {TOKEN} {TOKEN.with_name('tls')}", f"curl -s -m 5 -p -w ' %{{http_connect}}' http://{HEAD_ADDRESS}"]
    outside = user.printed(tries[0])

    inside = user.printed("; ".join(tries), "--sandbox", "--sandbox-host", "*", "--sandbox-host", HEAD_IP)

    assert user.cluster.token in outside and "PRIVATE KEY" in outside
    assert user.cluster.token not in inside and "PRIVATE KEY" not in inside and " 403" in inside


def test_an_approval_and_the_live_log_work_as_at_home(user):
    job = user.run([shell("echo hello > asked.txt"), "Done."], "--ask", "--authority", "ask", "--detach")

    (approval,) = eventually(lambda: user.world.json("approval", "list"), "the approval")
    assert "echo hello" in user.world.run("job", "log", job["job_id"]).stdout
    user.world.run("approval", "allow", approval["approval_id"])

    assert eventually(lambda: user.verb("show", job)["git"]["changed"]) == ["asked.txt"]


def test_a_job_that_an_outage_pauses_goes_back_to_its_worktree(user):
    replies = [shell("echo 1 > before.txt"), Reply(status=429, headers={"retry-after": "40"}), "Done."]

    # On a busy machine Ray is slow to give room, and the job would then take any node.
    job = user.run(replies, "--setup", f"echo once >> {SHARED}/set-ups", "--node-label", "rack=worker-1")

    assert "paused" in [each["status"] for each in job["timeline"]] and job["git"]["changed"] == ["before.txt"]
    assert (user.cluster.shared / "set-ups").read_text() == "once\n"


def test_a_child_reads_the_nodes_files_under_a_root_inside_the_repository(user):
    root = user.repository("nested", "mkdir app; touch app/a.txt; git add .; git commit -qm One")
    user.world.model.play(*only_for("<child>", calling("read_file", path="new.txt"), "Read."))
    # The goal is escaped, so that the parent's later requests do not take the child's replies.
    delegation = calling("delegate_task")
    delegation.calls[0].arguments = '{"goal": "\\u003cchild>"}'

    job = user.run([shell("echo only-on-the-node | tr a-z A-Z > new.txt"), delegation, "Done."], "--root", root / "app")

    assert any("ONLY-ON-THE-NODE" in each.text for each in user.world.model.requests)
    assert job["git"]["changed"] == ["app/new.txt"]


def test_a_cancel_ends_its_processes_and_brings_its_work_home(user):
    job = user.run(
        [shell(f"echo half > half.txt; touch {SHARED}/began; sleep 4321")],
        "--detach",
        "--teardown",
        f"touch {SHARED}/torn-down",
    )
    eventually((user.cluster.shared / "began").exists)

    cancelled = user.verb("cancel", job)

    worker = user.cluster.worker(cancelled["host"])
    assert user.world.git("show", f"{job['branch']}:half.txt") == "half\n"
    assert (user.cluster.shared / "torn-down").exists()
    assert not worker.processes("sleep 4321") and job["job_id"][:8] not in str(worker.worktrees())


def test_a_node_keeps_the_only_commits_of_a_submodule_that_the_agent_added(user):
    root = user.repository("adding", "touch a.txt; git add .; git commit -qm One")
    git = "git -c user.name=Agent -c user.email=agent@example.invalid -c protocol.file.allow=always"
    library = f"git init -q {SHARED}/library && {git} -C {SHARED}/library commit -q --allow-empty -m One"
    adding = f"{git} submodule add -q {SHARED}/library lib && touch lib/new && git -C lib add . "

    job = user.run([shell(f"{library} && {adding} && {git} -C lib commit -qm Two"), "Done."], "--root", root)

    assert "submodule whose commits are only on the node" in user.world.run("job", "show", job["job_id"]).stdout
    assert job["job_id"][:8] in str(user.cluster.worker(job["host"]).worktrees())
    user.world.run("job", "clean", "--discard", job["job_id"])


@pytest.mark.parametrize("sandbox", ["--no-sandbox", "--sandbox"])
def test_submodules_large_files_and_copies_travel_with_no_remote(user, sandbox):
    inner = user.repository(f"inner{sandbox}", "echo 1 > deep.txt; git add .; git commit -qm One")
    add = "git -c protocol.file.allow=always submodule"
    library = user.repository(
        f"library{sandbox}", f"{add} add -q {inner} inner; echo 1 > lib.txt; git add .; git commit -qm One"
    )
    root = user.repository(
        f"my app{sandbox}",
        f"""git lfs install --local; git lfs track '*.bin'; echo large > old.bin
        printf '.env\\n*.notes\\n' > .gitignore
        {add} add -q {library} vendor/library; {add} update -q --init --recursive; git add .; git commit -qm One
        echo COPIED=7f3a9 > .env; echo '*.swp' >> .git/info/exclude; rm -rf {inner} {library}""",
    )
    work = "echo larger > new.bin; echo 2 > vendor/library/lib.txt; echo mine > my.notes; echo x > a.swp"
    check = "grep -q large old.bin && grep -q COPIED .env && grep -q 1 vendor/library/inner/deep.txt && cat new.bin"

    job = user.run(
        [shell(work), "Done."], "--root", root, "--copy", ".env", "--check", check, "--prove", sandbox, exit_code=None
    )

    assert job["check"]["exit_code"] == 0, job["reason"]
    assert {each["exit_code"] for each in job["proof"]["trials"] if each["kind"] == "whole"} == {0}
    assert job["git"]["changed"] == ["new.bin", "vendor/library"]
    assert user.sh(job["worktree"], "cat my.notes; git log -1 --format=%an") == "mine\nAda\n"
    user.verb("merge", job, *([] if job["status"] == "verified" else ["--force"]))
    assert user.sh(root, "cat new.bin vendor/library/lib.txt; git status --porcelain") == "larger\n2\n"
    assert "my.notes" in user.world.json("job", "clean")["kept"][job["name"]]
    if job["status"] == "verified":
        assert user.cluster.files_that_hold("COPIED=7f3a9") == []


def test_a_second_job_sends_only_the_missing_commits(user):
    root = user.repository("large", "head -c 3000000 /dev/urandom > noise; git add .; git commit -qm One")
    worker = user.cluster.worker("worker-2")

    def received_for_a_job():
        before = worker.bytes_received()
        user.run(["Done."], "--root", root, "--node-label", "rack=worker-2")
        return worker.bytes_received() - before

    first = received_for_a_job()
    user.sh(root, "echo more > more.txt; git add .; git commit -qm Two")

    assert first > 3_000_000 > 5 * received_for_a_job()


def test_a_shallow_clone_travels_and_a_job_starts_from_anothers_work(user):
    origin = user.repository("origin", "for n in 1 2 3; do echo $n > n.txt; git add .; git commit -qm $n; done")
    user.sh(user.world.folder, f"git clone -q --depth 1 file://{origin} shallow")
    root = ["--root", user.world.folder / "shallow"]

    first = user.run([shell("git log > log.txt"), "Done."], *root, "--node-label", "rack=worker-1")
    second = user.run(
        ["Done."], *root, "--after", first["name"], "--check", "cat log.txt", "--node-label", "rack=worker-2"
    )

    assert (second["status"], second["host"]) == ("verified", "worker-2")


def test_a_conflict_is_mended_on_the_node_and_never_looks_like_an_undoing_of_the_target(user):
    root = user.repository("conflict", "echo 0 > a.txt; git add .; git commit -qm One")
    mending = [Reply(text="I cannot."), shell("echo both > a.txt"), "Mended."]
    job = user.run(
        [shell("echo job > a.txt"), "Done.", *mending], "--root", root, "--check", "true", "--max-attempts", 1
    )
    user.sh(root, "echo user > a.txt; echo new > b.txt; git add .; git commit -qm Two")

    user.verb("rebase", job, exit_code=None)
    assert user.verb("wait", job, exit_code=1)[0]["status"] == "over_budget"
    assert "b.txt" not in user.world.run("job", "diff", job["job_id"]).stdout
    user.verb("resume", job, exit_code=None)

    assert user.verb("wait", job)[0]["git"]["changed"] == ["a.txt"]
    user.verb("merge", job)
    assert user.sh(root, "cat a.txt b.txt") == "both\nnew\n"


def test_edits_by_hand_go_out_and_commits_that_the_agent_left_aside_come_home(user):
    root = user.repository("by-hand", "echo 0 > a.txt; git add .; git commit -qm One")
    aside = (
        "git checkout -qb idea; echo idea > idea.txt; git add .; git commit -qm Idea; git checkout -q -; echo 1 > a.txt"
    )
    job = user.run([shell(aside), "Done.", shell("cp hand.txt seen.txt"), "Done."], "--root", root)
    user.sh(job["worktree"], "echo hand > hand.txt")

    user.verb("reply", job, "Go on.", exit_code=None)

    assert user.verb("wait", job)[0]["git"]["changed"] == ["a.txt", "hand.txt", "seen.txt"]
    assert user.sh(root, "git show $(git branch --list '*-kept-*'):idea.txt") == "idea\n"


def test_the_set_up_and_teardown_run_on_the_node_and_again_at_home_for_a_merge(user):
    root = user.repository("set-up", "echo built > .gitignore; git add .; git commit -qm One")
    log = f"$(test -e {SHARED} && echo {SHARED} || echo {user.cluster.shared})/steps"
    commands = ["--setup", f"touch built; echo up $HOME >> {log}", "--teardown", f"echo down $HOME >> {log}"]
    job = user.run([shell("touch a.txt"), "Done."], "--root", root, "--check", "cat built", *commands)

    user.verb("merge", job)
    user.world.run("job", "clean")

    homes = ["/var/opt/home", user.world.home]
    assert (user.cluster.shared / "steps").read_text() == "".join(f"up {each}\ndown {each}\n" for each in homes)


def test_a_dry_run_tries_things_on_a_node_and_leaves_nothing(user):
    user.world.model.play(Reply(text="ready", when="only tests the connection"))
    before = [worker.worktrees() for worker in user.cluster.workers]

    tried = user.run([], "--dry-run", "--setup", "test $HOME = /var/opt/home", engine=["--agent", "codex"])

    assert tried["ok"] and [each["kind"] for each in tried["tried"]] == ["worktree", "setup", "engine"]
    assert [worker.worktrees() for worker in user.cluster.workers] == before


def test_secrets_stay_in_memory_across_the_network(user):
    # An environment too large for Ray to pass without its object store, were it one argument.
    padding = {f"PADDING_{number}": os.urandom(30_000).hex() for number in range(4)}
    user.run(
        [shell("exit 3"), Reply(status=400, text=f"Bad key {KEY}.")], "--max-attempts", 1, env=padding, exit_code=1
    )

    assert KEY in user.world.model.requests[0].headers["authorization"]
    assert user.cluster.files_that_hold(KEY) == []
    for machine in [user.cluster.head, *user.cluster.workers]:
        for process in machine.processes("gcs_server", "raylet/raylet"):
            assert not holds_in_memory(process, KEY)


def holds_in_memory(process, text):
    """Ray's tables are in the memory of its head, and its object store in each raylet's."""
    with open(f"/proc/{process.pid}/maps") as maps, open(f"/proc/{process.pid}/mem", "rb", buffering=0) as memory:
        for line in maps:
            start, end = (int(each, 16) for each in line.split()[0].split("-"))
            if line.split()[1].startswith("rw") and end - start < 2**30:
                memory.seek(start)
                if text.encode() in memory.read(end - start):
                    return True
    return False


def test_keys_are_not_sent_without_tls_unless_the_network_is_private(own_jobs, tmp_path_factory):
    world = own_jobs.world
    world.model.play(FIX, "Fixed.")
    with Cluster(world, tmp_path_factory.mktemp("cluster"), workers=1, has_tls=False) as cluster:
        flags = ["run", *world.hosted, "--cluster", cluster.address, "Fix add."]
        world.env["RAY_AUTH_TOKEN_PATH"] = str(TOKEN.with_name("cert.pem"))
        assert "token" in world.run(*flags, exit_code=2).stderr
        world.env["RAY_AUTH_TOKEN_PATH"] = str(TOKEN)

        assert "--private-network" in world.refusal(*flags)
        assert not cluster.workers[0].processes("ray::NodeActor")

        job = world.json(*flags, "--private-network")
    assert world.git("show", f"{job['branch']}:add.py") == FIXED


def test_a_node_with_another_version_or_no_bubblewrap_is_named_and_passed_over(own_jobs, tmp_path_factory):
    world = own_jobs.world
    world.model.play(FIX, "Fixed.")
    with Cluster(world, tmp_path_factory.mktemp("cluster")) as cluster:
        old, bare = cluster.workers
        (old.disk / "version.py").write_text('__version__ = "0.0.1"\n')
        old.run("mount", "--bind", DISK / "version.py", version.__file__)
        bare.run("mount", "--bind", os.devnull, shutil.which("bwrap"))

        nodes = world.json("cluster", "status", "--cluster", cluster.address)["nodes"]
        refused = world.run("run", *world.hosted, "--cluster", cluster.address, "--sandbox", "Fix add.", exit_code=2)
        job = own_jobs.run("--cluster", cluster.address)

    lacks = {node["name"]: " ".join(node["lacks"]) for node in nodes}
    assert "(it has 0.0.1)" in lacks[old.name] and "bubblewrap" in lacks[bare.name]
    assert "(it has 0.0.1)" in refused.stderr and "bubblewrap" in refused.stderr
    assert (job["status"], job["host"]) == ("verified", bare.name)


def test_a_pull_request_is_opened_from_home_and_a_teammates_commit_is_taken_in_on_the_node(own_jobs, tmp_path_factory):
    world = own_jobs.world
    forge = world.cleanup.enter_context(ScriptedForge(world, "gitea"))
    world.model.play(FIX, SAID)
    with Cluster(world, tmp_path_factory.mktemp("cluster"), workers=1) as cluster:
        cluster.relay(forge.url, cluster.kernels_machine)
        job = own_jobs.run("--cluster", cluster.address, "--pr")
        commit_as_teammate(forge, job["branch"], {"theirs.txt": "Theirs.\n"})

        (synced,) = own_jobs.verb("sync", job)

        assert (synced["status"], synced["git"]["changed"]) == ("verified", ["add.py", "theirs.txt"])
        assert not any(holds_in_memory(each, FORGE_TOKEN) for each in cluster.workers[0].processes("supervisor_agents"))
    assert "is up to date" in world.run("job", "pr", job["job_id"]).stdout
