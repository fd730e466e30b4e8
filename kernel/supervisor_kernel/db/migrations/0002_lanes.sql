-- A row for each run. `body` is a Lane of lanes.proto.
CREATE TABLE lanes (
    seq INTEGER PRIMARY KEY,
    run_id TEXT NOT NULL UNIQUE,
    task TEXT NOT NULL,
    lane TEXT NOT NULL,
    kind INTEGER NOT NULL,
    -- No later run of this lane has taken its place on the board.
    latest INTEGER NOT NULL,
    -- When it ended, or the largest integer while it is live. Retention is a range of this column.
    until_ms INTEGER NOT NULL,
    in_inbox INTEGER NOT NULL,
    -- The event log's last entry before this run's first.
    after_seq INTEGER NOT NULL,
    body BLOB NOT NULL
) STRICT;
CREATE INDEX runs_of_lane ON lanes (task, lane, seq);
CREATE UNIQUE INDEX latest_runs ON lanes (task, lane, kind) WHERE latest;
CREATE INDEX board ON lanes (until_ms) WHERE latest;
CREATE INDEX board_of_task ON lanes (task, until_ms) WHERE latest;
CREATE INDEX lanes_in_inbox ON lanes (task) WHERE in_inbox;

-- How far `wait` has reported. An empty lane stands for all of the task's.
CREATE TABLE wait_cursors (
    task TEXT NOT NULL,
    lane TEXT NOT NULL,
    cursor INTEGER NOT NULL,
    PRIMARY KEY (task, lane)
) STRICT, WITHOUT ROWID;

CREATE INDEX transitions ON events (seq) WHERE kind IN ('lane', 'refuse');
CREATE INDEX transitions_of_task ON events (task, seq) WHERE kind IN ('lane', 'refuse');
