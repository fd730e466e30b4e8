"""Reading what one run of a lane has written, for `tail` and the dashboard."""

import os
from typing import BinaryIO

from supervisor_proto.runtime.errors import NotFound
from supervisor_proto.v1.lanes_pb2 import Lane


def output_path(run: Lane) -> bytes:
    """Empty if its output goes to no file, and no transcript has been found."""
    return run.output_file or run.seen.transcript_path


def open_output(run: Lane, last_bytes: int) -> BinaryIO:
    """Positioned at the run's own first byte, or `last_bytes` from the end if that is later."""
    path = output_path(run)
    if not os.path.isfile(path):
        raise NotFound(f"Cannot read {os.fsdecode(path)}: the file is no longer there.")
    try:
        file = open(path, "rb")  # noqa: SIM115
    except OSError as error:
        raise NotFound(f"Cannot read {os.fsdecode(path)}: {error.strerror}.") from None
    size = file.seek(0, os.SEEK_END)
    # A file that has shrunk was started afresh.
    start = run.output_offset if run.output_offset <= size else 0
    file.seek(max(start, size - last_bytes))
    return file
