import pytest

from supervisor_agents.scripted.server import ScriptedModel
from tests.support import real_agents
from tests.support.jobs import FILES
from tests.support.machines import Cluster
from tests.support.world import World


@pytest.fixture(scope="module")
def lasting_cluster(tmp_path_factory, forks):
    """For tests that break nothing. The kernel is on a laptop, and only worker-1 has Codex."""
    with ScriptedModel() as model, World(tmp_path_factory.mktemp("user"), model, forks=forks) as world:
        world.commit(FILES)
        real_agents.codex(world)
        # The laptop has no agent of its own.
        (world.bin / "codex").unlink()
        with Cluster(world, tmp_path_factory.mktemp("cluster"), from_laptop=True) as cluster:
            cluster.worker("worker-1").install_agent("codex")
            yield cluster
