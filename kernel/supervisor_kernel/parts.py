"""What the kernel lends to each subject that has work of its own to run."""

from dataclasses import dataclass

from supervisor_kernel.callouts import Callouts
from supervisor_kernel.db.database import Database
from supervisor_kernel.sessions.attempts import Attempts
from supervisor_proto.runtime.activity import Activity
from supervisor_proto.runtime.paths import StatePaths


@dataclass(frozen=True)
class Parts:
    paths: StatePaths
    db: Database
    callouts: Callouts
    attempts: Attempts
    activity: Activity
