"""What psutil raises for a process that is going, has gone, or is not ours. On macOS that can be a SystemError."""

import psutil

UNSEEN = (psutil.Error, OSError, SystemError)
