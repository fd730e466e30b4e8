"""A paper-only trader, which puts the supervisor's ideas of identity, approval and unknown outcomes to work."""

# Names the server's socket and lock.
PROCESS_NAME = "paper-trader"
