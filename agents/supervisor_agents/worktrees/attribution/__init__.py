"""Telling the agent's changes from everything else that is in a worktree. Start at snapshot.py."""
