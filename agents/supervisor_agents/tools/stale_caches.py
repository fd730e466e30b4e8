"""Keeping a check from running old code out of a cache.

Python takes a .pyc to be fresh if its source has the same size and the same time, in whole seconds. A few other tools
do likewise. So if a file is written, checked and written again within one second, the next check runs the first
version, and may pass on code that is no longer there.

That cannot happen if a check returns only once the second in which it began is over. Most take longer anyway. A
quicker one waits for the rest of the second, unless a look at the workspace shows that it can have left no such cache.
"""

import asyncio
import math
import os
import time

# A file's time comes from a coarser clock than ours, which can be this far behind.
_FILE_CLOCK_LAG_S = 0.02


async def wait_if_at_risk(top: str, began: float) -> None:
    """Call it after a check or a set-up in the folder `top`. `began` is from `time.time`."""
    safe_at = math.floor(began) + 1 + _FILE_CLOCK_LAG_S
    if time.time() < safe_at and await asyncio.to_thread(may_have_cached, top, began, give_up_at=safe_at):
        # Never for longer than this, even if the clock has been set back.
        await asyncio.sleep(min(safe_at - time.time(), 1 + _FILE_CLOCK_LAG_S))


def may_have_cached(top: str, began: float, *, give_up_at: float) -> bool:
    """Whether the command wrote any file here, or could have read Python source that was written in its second.

    Python's own caches are judged by the second case alone: one of older source is sound, and Python can be set to
    keep them elsewhere, as Apple's is.
    """
    began -= _FILE_CLOCK_LAG_S
    for parent, folders, files in os.walk(top):
        # Source need not end in .py: a test may load a script by its path.
        has_python_cache = "__pycache__" in folders
        folders[:] = [name for name in folders if name not in (".git", "__pycache__")]
        for name in files:
            try:
                written = os.stat(f"{parent}/{name}").st_mtime
            except OSError:
                continue
            risky_from = math.floor(began) if has_python_cache or name.endswith(".py") else began
            if written >= risky_from or time.time() >= give_up_at:
                return True
    return False
