"""Getting a job onto a cluster's node, and its work back.

A job's record always names its worktree at home, on the kernel's machine. While it runs it has a *seat*: room that Ray
has reserved, on a node that has all that it needs (seating.py). It pays that node a *visit* (visit.py), in which its
steps are the usual ones, done on the job as the node sees it (view.py). Each commit is at home before it is recorded.
"""
