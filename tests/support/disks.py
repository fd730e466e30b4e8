"""A real file system that is small enough to fill."""

import os
import subprocess
from contextlib import contextmanager, suppress

import pytest


@contextmanager
def small_disk(folder, megabytes):
    if os.environ.get("AGENT_SUPERVISOR_ISOLATION") != "namespaces":
        pytest.skip("Mounting a file system needs the namespaces of scripts/isolated.")
    folder.mkdir(parents=True, exist_ok=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "tmpfs", folder], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def fill(folder, leaving_bytes=0):
    """Returns the file that takes up the room."""
    ballast = folder / "ballast"
    with suppress(OSError), ballast.open("wb", buffering=0) as file:
        while file.write(bytes(1 << 16)):
            pass
    os.truncate(ballast, ballast.stat().st_size - leaving_bytes)
    return ballast
