"""A supervisord event listener that writes the monotonic clock, in nanoseconds, to a pipe at each event."""

import sys
import time

with open(sys.argv[1], "w", buffering=1) as heard:
    while True:
        print("READY", flush=True)
        header = dict(field.split(":") for field in sys.stdin.readline().split())
        print(time.monotonic_ns(), file=heard)
        sys.stdin.read(int(header["len"]))
        print("RESULT 2\nOK", end="", flush=True)
