"""Under scripts/coverage, each Python imports this as it starts. One that is killed saves nothing."""

import os
import resource
import sys
from pathlib import Path

from coverage import Coverage

REPOSITORY = Path(__file__).resolve().parent.parent
PACKAGES = ["proto", "kernel", "agents", "gateway", "clients", "paper_trader"]


def can_measure() -> bool:
    """Some tests run a command in a deleted folder, or with a limit on file size. Coverage would fail there."""
    try:
        os.getcwd()
    except FileNotFoundError:
        return False
    return resource.getrlimit(resource.RLIMIT_FSIZE)[0] == resource.RLIM_INFINITY


def measure() -> None:
    measurement = Coverage(
        config_file=REPOSITORY / "pyproject.toml",
        data_file=REPOSITORY / ".coverage" / "data",
        source=[str(REPOSITORY / name) for name in PACKAGES],
        auto_data=True,
    )

    def save_before_exec(event: str, arguments: object) -> None:
        if event == "os.exec":
            measurement.save()

    sys.addaudithook(save_before_exec)
    measurement.start()


if can_measure():
    measure()
