"""The four services that the kernel calls, and all that is known about each agent.

Each folder's __init__.py says what it holds. docs/architecture.md has the order in which they may import each other.
"""

import gc

# A service's first answer waits for its imports, and collecting garbage among them would add a tenth to that.
gc.set_threshold(20_000)
