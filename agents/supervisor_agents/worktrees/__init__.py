"""A job's Git work: its worktree, its commits and its merge. This is where guarantee 12, no work lost, is kept.

`git add -A` does not give what an agent did. A worktree also holds what the set-up changed, what the check left, what
was copied in, and what Git's own settings make of a file. So the kernel says who is about to work (`BeginStep`): the
agent, the set-up or the check. Afterwards each difference from the last look is attributed to that actor
(attribution/snapshot.py), and only the agent's share is committed (committing.py).

Three words recur. A change is *withheld* if it is to a tracked file and is not the agent's. A file is *generated* if it
is untracked and is not the agent's. A *stray* is a file of the agent's that no commit holds, such as an ignored one.
Strays are reported (untracked.py), and stop `clean` (removal.py).
"""
