-- `body` is a Job of jobs.proto that was never queued. A dry run has made its place, and has yet to remove it.
CREATE TABLE dry_run_places (
    job_id TEXT PRIMARY KEY,
    body BLOB NOT NULL
) STRICT;
