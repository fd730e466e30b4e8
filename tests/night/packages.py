"""Fetches the packages in pins/ with the developer's own pip and npm, and checks each against its pinned hash.

This is the only part of the night that needs a network, so `make night` runs it before it enters the namespace.
"""

import base64
import hashlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

PINS = Path(__file__).parent / "pins"
CACHE = Path(__file__).resolve().parents[2] / ".night"
PYPI_FILES = CACHE / "pypi"
NPM_FILES = CACHE / "npm"


def integrity_of(tarball):
    """The hash in the form that npm uses."""
    digest = hashlib.sha512(tarball.read_bytes()).digest()
    return f"sha512-{base64.b64encode(digest).decode()}"


def _fetch_from_pypi():
    download = [sys.executable, "-m", "pip", "download", "--quiet", "--disable-pip-version-check", "--no-deps"]
    pinned = ["--require-hashes", "--requirement", PINS / "requirements.txt"]
    subprocess.run([*download, *pinned, "--dest", PYPI_FILES], check=True)


def _fetch_from_npm():
    locked = json.loads((PINS / "package-lock.json").read_text())["packages"]
    pinned = {}
    for folder, entry in locked.items():
        if folder:
            name = folder.rpartition("node_modules/")[2]
            pinned[f"{name}@{entry['version']}"] = entry["integrity"]

    NPM_FILES.mkdir(parents=True)
    packed = subprocess.run(["npm", "pack", "--json", *pinned], cwd=NPM_FILES, check=True, stdout=subprocess.PIPE)
    for package in json.loads(packed.stdout):
        if integrity_of(NPM_FILES / package["filename"]) != pinned[package["id"]]:
            sys.exit(f"The registry's {package['id']} does not have the hash in {PINS / 'package-lock.json'}.")


if __name__ == "__main__":
    shutil.rmtree(CACHE, ignore_errors=True)
    _fetch_from_pypi()
    _fetch_from_npm()
