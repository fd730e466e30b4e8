import os
import signal

import pytest
from hypothesis import HealthCheck, settings

# Before gRPC is loaded. A terminal is started by a fork, in which gRPC would restart its threads, and they can abort.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
pytest.register_assert_rewrite("tests.support")

from supervisor_agents.scripted.server import ScriptedModel  # noqa: E402
from supervisor_proto.runtime.client import Client  # noqa: E402
from supervisor_proto.runtime.rpc.daemon import is_listening  # noqa: E402
from tests.support.fleet import Fleet  # noqa: E402
from tests.support.fork_server import ForkServer  # noqa: E402
from tests.support.jobs import Jobs  # noqa: E402
from tests.support.worktrees import Project  # noqa: E402
from tests.support.world import World  # noqa: E402

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# Under nohup or `&` these are ignored, and every command that a test signals would inherit that.
for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
    if signal.getsignal(number) is signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Marks what `make quick` runs: the contracts, and every test that has no world and no job's worktree."""
    for item in items:
        if any(mark.args[0] in item.callspec.id for mark in item.iter_markers("slow_for")):
            item.add_marker("slow")
        if "forge_programs" in item.fixturenames:
            item.add_marker("forges")
        starts_processes = "forks" in item.fixturenames or "project" in item.fixturenames
        if item.path.parent.name == "contracts" or not (starts_processes or item.get_closest_marker("slow")):
            item.add_marker("quick")


@pytest.fixture
def model():
    with ScriptedModel() as scripted:
        yield scripted


@pytest.fixture(scope="session")
def forks():
    """Every world starts its commands from this."""
    with ForkServer() as server:
        yield server


@pytest.fixture
def world(tmp_path, model, forks):
    """A user with a state file of their own. For tests that configure a kernel, or count all of its records."""
    with World(tmp_path, model, forks=forks) as own:
        yield own


@pytest.fixture(scope="session")
def shared_state(tmp_path_factory):
    state = tmp_path_factory.mktemp("shared") / "state.db"
    yield state
    Client(state).stop_kernel()


@pytest.fixture
def warm(tmp_path, model, shared_state, forks):
    """A user who takes over the kernel and services of the test before, which saves seconds. Prefer it.

    A test may kill any of them, since each pytest worker has its own and runs one test at a time.
    """
    with World(tmp_path, model, shared_state, forks) as shared:
        # Now, so that the kernel inherits nothing that a test has put in its environment.
        if not is_listening(shared.client.paths, "kernel"):
            shared.run("kernel", "start")
        yield shared


@pytest.fixture
def project(tmp_path):
    """A repository on which a job's Git work is driven directly, with no kernel."""
    return Project(tmp_path)


@pytest.fixture
def fleet(warm):
    return Fleet(warm)


@pytest.fixture
def own_fleet(world):
    """For tests that configure the kernel, or count its calls."""
    return Fleet(world)


@pytest.fixture
def jobs(warm):
    return Jobs(warm)


@pytest.fixture
def own_jobs(world):
    return Jobs(world)
