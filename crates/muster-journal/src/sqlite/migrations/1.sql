CREATE TABLE runs (
    number         INTEGER PRIMARY KEY,
    id             TEXT NOT NULL UNIQUE,
    workspace      TEXT NOT NULL,
    flow           TEXT NOT NULL,
    title          TEXT NOT NULL,
    fleet          TEXT NOT NULL,
    status         TEXT NOT NULL,
    created        INTEGER NOT NULL,
    last_event     INTEGER NOT NULL DEFAULT 0,
    input_tokens   INTEGER NOT NULL DEFAULT 0,
    output_tokens  INTEGER NOT NULL DEFAULT 0,
    cost           REAL NOT NULL DEFAULT 0,
    unpriced_calls INTEGER NOT NULL DEFAULT 0,
    held_tokens    INTEGER NOT NULL DEFAULT 0,
    held_cost      REAL NOT NULL DEFAULT 0
) STRICT;

CREATE TABLE entries (
    number INTEGER PRIMARY KEY,
    run    INTEGER NOT NULL,
    key    TEXT NOT NULL,
    seq    INTEGER NOT NULL,
    body   TEXT NOT NULL,
    UNIQUE (run, key, seq)
) STRICT;

CREATE TABLE events (
    run  INTEGER NOT NULL,
    seq  INTEGER NOT NULL,
    time INTEGER NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (run, seq)
) STRICT, WITHOUT ROWID;

CREATE TABLE memories (
    number     INTEGER PRIMARY KEY,
    id         TEXT NOT NULL UNIQUE,
    workspace  TEXT NOT NULL,
    agent      TEXT NOT NULL,
    text       TEXT NOT NULL,
    importance REAL NOT NULL
) STRICT;

-- Its rowid is the memory's number. The engine splits text into terms, so that Chinese is found too.
CREATE VIRTUAL TABLE memory_terms USING fts5 (terms, tokenize = 'porter unicode61');
