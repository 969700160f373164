-- Format 1. Columns named *_json hold plain JSON, and nothing stored is ever evaluated.
-- integrity.py adds a table with a checksum, which a file need not have.

CREATE TABLE settings (
    policy TEXT NOT NULL,
    horizon INTEGER NOT NULL,
    noise REAL NOT NULL,
    max_gap REAL NOT NULL,
    failure_probability REAL,        -- NULL: 1/horizon
    batch_size INTEGER NOT NULL,
    seed TEXT NOT NULL,              -- decimal digits: a seed may exceed 64 bits
    tag TEXT NOT NULL,               -- begins every evaluation's id
    columns_json TEXT NOT NULL,      -- names of the user's columns
    terms_json TEXT NOT NULL         -- names of the covariates
);

CREATE TABLE actions (
    action INTEGER PRIMARY KEY,      -- position in the user's table, from 0
    group_json TEXT NOT NULL,
    covariates_json TEXT NOT NULL,
    cells_json TEXT NOT NULL         -- the user's row, for display
);

CREATE TABLE batches (
    batch INTEGER PRIMARY KEY,
    purpose TEXT NOT NULL,
    rest_json TEXT                   -- [arms, counts] left of the same step, if any
);

CREATE TABLE evaluations (
    number INTEGER PRIMARY KEY,
    batch INTEGER NOT NULL REFERENCES batches,
    action INTEGER NOT NULL REFERENCES actions,
    score REAL,
    replaced_by INTEGER REFERENCES evaluations,  -- set when withdrawn
    CHECK (score IS NULL OR replaced_by IS NULL)
);
