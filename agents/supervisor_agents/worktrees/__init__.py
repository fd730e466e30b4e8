"""A job's Git work: its worktree, its commits and its merge. This is where guarantee 12, no work lost, is kept.

`git add -A` is not what an agent did. A worktree also holds what the set-up changed, what the check left, what was
copied in, and what Git's own settings make of a file. So the kernel says who is about to work (`BeginStep`), and
afterwards each difference from the last look is put down to them (`snapshot.py`). The agent's share is committed
(`committing.py`). What it made that no commit can hold is named (`untracked.py`), and stops `clean` (`removal.py`).
"""
