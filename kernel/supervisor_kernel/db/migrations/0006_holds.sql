-- `body` is a Hold of jobs.proto.
CREATE TABLE holds (
    key TEXT PRIMARY KEY,
    body BLOB NOT NULL
) STRICT;

-- The login keys of engines that have answered, and of set-ups that have passed.
CREATE TABLE have_worked (
    key TEXT PRIMARY KEY,
    -- When an attempt on that engine last completed. Zero if none has.
    completed_ms INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- A verdict can be about a session that is not ours, so this cannot be a foreign key.
CREATE TRIGGER forget_stops AFTER DELETE ON sessions BEGIN
    DELETE FROM watches WHERE session = old.name;
    DELETE FROM verdicts WHERE session = old.name;
END;
