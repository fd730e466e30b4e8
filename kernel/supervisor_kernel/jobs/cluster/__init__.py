"""Running a job on the node that `nodes` has found for it, and telling a person how the cluster stands."""
