-- Each `body` is the protobuf message of the same name in records.proto. Other columns exist to be searched.

CREATE TABLE events (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    at_ms INTEGER NOT NULL,
    kind TEXT NOT NULL,
    subject TEXT NOT NULL,
    task TEXT NOT NULL,
    lane TEXT NOT NULL,
    from_status TEXT NOT NULL,
    to_status TEXT NOT NULL,
    detail TEXT NOT NULL
) STRICT;
CREATE INDEX events_by_task ON events (task, seq);

-- Client-made ids of changes that have been applied.
CREATE TABLE requests (
    request_id TEXT PRIMARY KEY,
    digest BLOB NOT NULL,
    at_ms INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE sessions (
    name TEXT PRIMARY KEY,
    parent TEXT REFERENCES sessions ON DELETE CASCADE,
    listed INTEGER NOT NULL,
    updated_ms INTEGER NOT NULL,
    body BLOB NOT NULL
) STRICT;
CREATE INDEX sessions_by_parent ON sessions (parent);

CREATE TABLE messages (
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    position INTEGER NOT NULL,
    body BLOB NOT NULL,
    PRIMARY KEY (session, position)
) STRICT;

CREATE TABLE attempts (
    attempt_id TEXT PRIMARY KEY,
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    generation INTEGER NOT NULL,
    running INTEGER NOT NULL,
    -- On the clock that stops while the machine sleeps. NULL while no engine is at work.
    lease_expires_ms INTEGER,
    body BLOB NOT NULL,
    UNIQUE (session, generation)
) STRICT;
CREATE UNIQUE INDEX one_running_attempt_per_session ON attempts (session) WHERE running;

-- A GitBaseline, kept only while its attempt runs.
CREATE TABLE baselines (
    attempt_id TEXT PRIMARY KEY REFERENCES attempts ON DELETE CASCADE,
    body BLOB NOT NULL
) STRICT;

CREATE TABLE log_entries (
    cursor INTEGER PRIMARY KEY AUTOINCREMENT,
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    attempt_id TEXT NOT NULL,
    body BLOB NOT NULL
) STRICT;
CREATE INDEX log_by_session ON log_entries (session, cursor);
CREATE INDEX log_by_attempt ON log_entries (attempt_id, cursor);

CREATE TABLE effects (
    seq INTEGER PRIMARY KEY,
    effect_id TEXT NOT NULL UNIQUE,
    session TEXT NOT NULL,
    attempt_id TEXT NOT NULL REFERENCES attempts ON DELETE CASCADE,
    pending INTEGER NOT NULL,
    body BLOB NOT NULL
) STRICT;
CREATE INDEX effects_by_session ON effects (session, seq);
CREATE INDEX effects_by_attempt ON effects (attempt_id, seq);
CREATE INDEX pending_effects ON effects (seq) WHERE pending;

CREATE TABLE approvals (
    seq INTEGER PRIMARY KEY,
    approval_id TEXT NOT NULL UNIQUE,
    session TEXT NOT NULL,
    attempt_id TEXT NOT NULL REFERENCES attempts ON DELETE CASCADE,
    pending INTEGER NOT NULL,
    body BLOB NOT NULL
) STRICT;
CREATE INDEX approvals_by_attempt ON approvals (attempt_id, seq);
CREATE INDEX pending_approvals ON approvals (seq) WHERE pending;

CREATE TABLE delegations (
    seq INTEGER PRIMARY KEY,
    delegation_id TEXT NOT NULL UNIQUE,
    parent_session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    parent_attempt_id TEXT NOT NULL,
    child_session TEXT NOT NULL UNIQUE,
    delivered INTEGER NOT NULL,
    body BLOB NOT NULL
) STRICT;
CREATE INDEX delegations_by_parent ON delegations (parent_session, seq);
CREATE INDEX delegations_by_attempt ON delegations (parent_attempt_id);
CREATE INDEX undelivered_delegations ON delegations (parent_session) WHERE NOT delivered;
