-- What format 2 adds to format 1. No older record changes.

CREATE TABLE options (
    name TEXT PRIMARY KEY,           -- one that is absent has its default
    value_json TEXT NOT NULL
);

CREATE TABLE changes (
    change INTEGER PRIMARY KEY,
    n_batches INTEGER NOT NULL,      -- how many had been issued
    kind TEXT NOT NULL,
    subject INTEGER,                 -- the evaluation, or the (first) action
    old_json TEXT NOT NULL,
    new_json TEXT NOT NULL
);
