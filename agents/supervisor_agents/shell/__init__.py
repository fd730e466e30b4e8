"""Reading shell commands: whether one only reads (analysis.py), and whether a check can hide a failure (checks.py)."""
