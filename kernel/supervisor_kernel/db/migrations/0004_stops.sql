-- `body` is a Watch of stops.proto. The session '' holds the default mode.
CREATE TABLE watches (
    session TEXT PRIMARY KEY,
    directory TEXT NOT NULL,
    updated_ms INTEGER NOT NULL,
    body BLOB NOT NULL
) STRICT;
CREATE INDEX watches_by_time ON watches (updated_ms);

-- `body` is a Verdict.
CREATE TABLE verdicts (
    seq INTEGER PRIMARY KEY,
    verdict_id TEXT NOT NULL UNIQUE,
    session TEXT NOT NULL,
    at_ms INTEGER NOT NULL,
    nudged INTEGER NOT NULL,
    failed INTEGER NOT NULL,
    needs_person INTEGER NOT NULL,
    -- It needs a person, and its session has not stopped again since.
    in_inbox INTEGER NOT NULL,
    wrong INTEGER NOT NULL,
    body BLOB NOT NULL
) STRICT;
CREATE INDEX verdicts_by_session ON verdicts (session, seq);
CREATE INDEX verdicts_by_time ON verdicts (at_ms);
CREATE INDEX verdicts_in_inbox ON verdicts (session) WHERE in_inbox;
