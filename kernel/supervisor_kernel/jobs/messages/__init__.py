"""The commit message that a job lands with."""
