CREATE TABLE runs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    mode TEXT NOT NULL,
    started INTEGER NOT NULL,
    last_call_before INTEGER NOT NULL,
    exit_status INTEGER
) STRICT;

CREATE TABLE calls (
    id INTEGER PRIMARY KEY,
    key BLOB NOT NULL,
    sample INTEGER NOT NULL,
    reusable INTEGER NOT NULL,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    checksum INTEGER NOT NULL,
    tokens INTEGER NOT NULL,
    status INTEGER NOT NULL,
    headers TEXT NOT NULL,
    body BLOB NOT NULL,
    request TEXT NOT NULL
) STRICT;

CREATE INDEX recordings ON calls (key, sample) WHERE reusable;

CREATE TABLE log (
    run INTEGER NOT NULL,
    position INTEGER NOT NULL,
    call INTEGER NOT NULL,
    outcome TEXT NOT NULL,
    PRIMARY KEY (run, position)
) STRICT, WITHOUT ROWID;
