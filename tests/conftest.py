import os
import signal

import pytest
from hypothesis import HealthCheck, settings

# Before gRPC is loaded. A terminal is started by a fork, in which gRPC would restart its threads, and they can abort.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
pytest.register_assert_rewrite("tests.support")

from supervisor_agents.scripted.server import ScriptedModel  # noqa: E402
from supervisor_proto.runtime.client import Client  # noqa: E402
from tests.support.fleet import Fleet  # noqa: E402
from tests.support.jobs import Jobs  # noqa: E402
from tests.support.world import World  # noqa: E402

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# Under nohup or `&` these are ignored, and every command that a test signals would inherit that.
for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
    if signal.getsignal(number) is signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


@pytest.fixture
def model():
    with ScriptedModel() as scripted:
        yield scripted


@pytest.fixture
def world(tmp_path, model):
    """A user with a state file of their own. For tests that kill, stop, configure or count a kernel's records."""
    with World(tmp_path, model) as own:
        yield own


@pytest.fixture(scope="session")
def shared_state(tmp_path_factory):
    state = tmp_path_factory.mktemp("shared") / "state.db"
    yield state
    Client(state).stop_kernel()


@pytest.fixture
def warm(tmp_path, model, shared_state):
    """A user whose kernel and services are shared with other tests, which saves seconds. Prefer it."""
    with World(tmp_path, model, shared_state=shared_state) as shared:
        yield shared


@pytest.fixture
def fleet(warm):
    return Fleet(warm)


@pytest.fixture
def own_fleet(world):
    """For tests that kill the kernel, or count its calls."""
    return Fleet(world)


@pytest.fixture
def jobs(warm):
    return Jobs(warm)


@pytest.fixture
def own_jobs(world):
    return Jobs(world)
