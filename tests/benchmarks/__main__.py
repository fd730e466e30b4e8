"""Each figure beside its floor or peer, interleaved in one run. Usage: make bench [BENCH="effects fleet"]"""

import importlib
import os
import platform
import sys

SUITES = ["effects", "fleet", "agents", "scale", "large_repository", "soak"]
SUITES += ["dashboard", "review", "sandbox", "cluster", "capacity"]

if unknown := set(sys.argv[1:]) - set(SUITES):
    sys.exit(f"There is no benchmark {min(unknown)}. Choose from {', '.join(SUITES)}.")
print(
    f"{platform.platform()}, {os.cpu_count()} CPUs, Python {platform.python_version()}, load {os.getloadavg()[0]:.1f}"
)
for suite in sys.argv[1:] or SUITES:
    print(f"\n## {suite}\n\n| Figure | Ours | Beside | Ratio |\n|---|---|---|---|", flush=True)
    for figure in importlib.import_module(f"{__package__}.{suite}").measure():
        print(figure, flush=True)
