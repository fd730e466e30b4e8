-- `body` is a paper_trader.v1.Order. Other columns exist to be searched.
CREATE TABLE orders (
    seq INTEGER PRIMARY KEY,
    order_id TEXT NOT NULL UNIQUE,
    idempotency_key TEXT NOT NULL UNIQUE,
    symbol TEXT NOT NULL,
    status INTEGER NOT NULL,
    side INTEGER NOT NULL,
    quantity INTEGER NOT NULL,
    body BLOB NOT NULL
) STRICT;
CREATE INDEX orders_by_exposure ON orders (symbol, status, side, quantity);
