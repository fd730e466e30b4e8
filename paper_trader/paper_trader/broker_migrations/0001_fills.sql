CREATE TABLE fills (
    effect_id TEXT PRIMARY KEY,
    -- The order as it was sent, such as 'buy 10 SPY 50000'.
    terms TEXT NOT NULL,
    -- A paper_trader.v1.Receipt.
    receipt BLOB NOT NULL,
    can_confirm INTEGER NOT NULL,
    submissions INTEGER NOT NULL
) STRICT;
