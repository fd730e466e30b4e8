-- `body` is a Hold of jobs.proto.
CREATE TABLE holds (
    key TEXT PRIMARY KEY,
    body BLOB NOT NULL
) STRICT;

-- The keys of engines that have answered, and of set-ups that have passed.
CREATE TABLE have_worked (
    key TEXT PRIMARY KEY
) STRICT, WITHOUT ROWID;
