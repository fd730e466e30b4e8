"""The one case that `make test` has. The others are marked `cluster`, and `make cluster` runs them."""

import pytest

from tests.support import real_agents
from tests.support.jobs import FIX, FIXED
from tests.support.machines import Cluster
from tests.support.world import KEY


@pytest.mark.timeout(600)
def test_a_real_agent_works_on_a_node_and_its_work_is_merged_with_the_cluster_gone(own_jobs, tmp_path_factory):
    world = own_jobs.world
    codex = real_agents.codex(world)
    world.model.play(FIX, "Fixed.")
    with Cluster(world, tmp_path_factory.mktemp("cluster"), workers=1) as cluster:
        (worker,) = cluster.workers
        worker.install_agent("codex")

        job = own_jobs.run("--cluster", cluster.address, "--sandbox", "--prove", engine=codex)

        assert (job["status"], job["proof"]["grade"], job["host"]) == ("verified", "proven", "worker-1")
        assert worker.worktrees() == []
        assert cluster.files_that_hold(KEY) == []

    assert "+    return a + b" in world.run("job", "diff", job["job_id"]).stdout
    assert own_jobs.verb("merge", job)["status"] == "merged"
    assert (world.root / "add.py").read_text() == FIXED
