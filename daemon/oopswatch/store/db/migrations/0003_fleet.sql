-- What a hub keeps beside its fleet's crashes. Sequence numbers are those of the NATS stream.

CREATE TABLE fleet_places (
    stream  TEXT PRIMARY KEY,
    created TEXT NOT NULL,
    floor   INTEGER NOT NULL,  -- Every message up to here is stored,
    reached INTEGER NOT NULL   -- and none after this one.
) WITHOUT ROWID;

CREATE TABLE set_aside (
    seq      INTEGER PRIMARY KEY,
    sequence INTEGER NOT NULL,
    subject  TEXT NOT NULL,
    fault    TEXT NOT NULL,  -- 'malformed' or 'newer_schema'.
    reason   TEXT NOT NULL,
    time     REAL NOT NULL,
    bytes    INTEGER NOT NULL,
    payload  BLOB NOT NULL  -- As it came.
);
CREATE INDEX set_aside_by_sequence ON set_aside (sequence);
CREATE INDEX set_aside_by_fault ON set_aside (fault, bytes);
