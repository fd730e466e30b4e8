"""Pointing a job's variables, commands and Python at its worktree."""
