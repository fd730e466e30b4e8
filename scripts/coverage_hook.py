"""Under scripts/coverage, each Python imports this as it starts. One that is killed saves nothing."""

import sys
from pathlib import Path

from coverage import Coverage

REPOSITORY = Path(__file__).resolve().parent.parent
PACKAGES = ["proto", "kernel", "agents", "gateway", "clients", "paper_trader"]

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
