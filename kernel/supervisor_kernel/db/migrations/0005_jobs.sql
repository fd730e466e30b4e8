-- `body` is a Job of jobs.proto.
CREATE TABLE jobs (
    seq INTEGER PRIMARY KEY,
    job_id TEXT NOT NULL UNIQUE,
    name TEXT NOT NULL,
    -- The request that submitted it.
    request_id TEXT NOT NULL,
    -- When it ended, or the largest integer while it has not.
    until_ms INTEGER NOT NULL,
    in_inbox INTEGER NOT NULL,
    -- It has a worktree or a scratch folder, or may yet get one.
    has_place INTEGER NOT NULL,
    body BLOB NOT NULL
) STRICT;
CREATE INDEX jobs_by_name ON jobs (name, seq);
CREATE INDEX jobs_by_request ON jobs (request_id, seq);
CREATE INDEX jobs_by_end ON jobs (until_ms);
CREATE INDEX jobs_in_inbox ON jobs (seq) WHERE in_inbox;

-- What has been done about an inbox item. One whose cause comes back has a new `since_ms`, and is new again.
CREATE TABLE inbox_marks (
    item_id TEXT NOT NULL,
    since_ms INTEGER NOT NULL,
    -- 'acknowledged' or 'notified'.
    mark TEXT NOT NULL,
    PRIMARY KEY (mark, item_id, since_ms)
) STRICT, WITHOUT ROWID;

CREATE TABLE settings (
    name TEXT PRIMARY KEY,
    value TEXT NOT NULL
) STRICT;
