-- `body` is a TestReport of proof.proto, for the run of a check that is the effect.
CREATE TABLE test_reports (
    effect_id TEXT PRIMARY KEY REFERENCES effects (effect_id) ON DELETE CASCADE,
    body BLOB NOT NULL
) STRICT;
