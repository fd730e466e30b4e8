"""Generate the Python stubs of every .proto file, or with --check fail if the committed ones are stale."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
SOURCE_ROOTS = [REPOSITORY / "proto", REPOSITORY / "paper_trader"]


def generate(root: Path, out: Path) -> None:
    contracts = sorted(root.rglob("*.proto"))
    with_services = [path for path in contracts if "\nservice " in path.read_text()]
    protoc = [sys.executable, "-m", "grpc_tools.protoc", *(f"-I{each}" for each in SOURCE_ROOTS)]
    plugins = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for outputs, files in [
        ([f"--python_out={out}", f"--mypy_out=quiet:{out}"], contracts),
        ([f"--grpc_python_out={out}", f"--mypy_grpc_out=quiet:{out}"], with_services),
    ]:
        if files:
            subprocess.run([*protoc, *outputs, *files], check=True, env=plugins)


def stubs_under(root: Path) -> dict[Path, bytes]:
    return {path.relative_to(root): path.read_bytes() for path in root.rglob("*_pb2*") if path.suffix != ".pyc"}


def main() -> None:
    stale: list[Path] = []
    for root in SOURCE_ROOTS:
        with tempfile.TemporaryDirectory() as scratch:
            generate(root, Path(scratch))
            fresh, committed = stubs_under(Path(scratch)), stubs_under(root)
        for name in sorted(fresh.keys() | committed.keys()):
            if fresh.get(name) == committed.get(name):
                continue
            if "--check" in sys.argv:
                stale.append(name)
            elif name in fresh:
                (root / name).write_bytes(fresh[name])
            else:
                (root / name).unlink()
    if stale:
        sys.exit(f"Stale stubs: {', '.join(map(str, stale))}. Run `make stubs`.")


if __name__ == "__main__":
    main()
