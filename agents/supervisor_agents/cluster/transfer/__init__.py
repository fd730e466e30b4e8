"""Moving a job's files between home and a node, in parcels. The kernel passes them on, and never opens one.

A node keeps a mirror of each repository, which stands in for the user's checkout: it has the target checked out, the
files to copy, and a clone of each submodule where Git keeps those. So a job's worktree, trials and sandbox are made
there by the same code as at home. The job also has an ordinary worktree at home, which follows each commit.
"""
