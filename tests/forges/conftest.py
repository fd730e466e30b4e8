from pathlib import Path

import pytest

from tests.forges.gitea import Gitea, Project
from tests.support.scripted_forge import ScriptedForge


@pytest.fixture(scope="session")
def forge_programs():
    folder = Path(__file__).resolve().parents[2] / ".forges"
    assert (folder / "installed").exists(), "Run `make forges`, which installs what these tests need."
    return folder


@pytest.fixture(scope="module")
def gitea(forge_programs, tmp_path_factory):
    with Gitea(forge_programs / "bin" / "gitea", tmp_path_factory.mktemp("gitea")) as server:
        yield server


@pytest.fixture
def on_gitea(gitea, jobs):
    return Project(gitea, jobs.world)


@pytest.fixture
def forge(jobs):
    with ScriptedForge(jobs.world, "gitea") as scripted:
        yield scripted
