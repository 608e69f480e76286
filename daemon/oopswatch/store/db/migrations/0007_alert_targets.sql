-- The outbox serves actions, mail and tickets as well as webhooks.

-- It gains the state 'skipped', for an action that expired or fell in a cool-down.
ALTER TABLE outbox ADD COLUMN console TEXT;  -- The machine or source that the alert is about.
ALTER TABLE outbox ADD COLUMN digest TEXT;  -- The id of the digest that it went into.
ALTER TABLE outbox ADD COLUMN started INTEGER NOT NULL DEFAULT 0;  -- An action has no result yet.
ALTER TABLE outbox ADD COLUMN output TEXT;  -- The end of an action's output, or an SMTP reply.
CREATE INDEX outbox_by_source ON outbox (target, console)
    WHERE event IN ('source.down', 'source.up');

CREATE TABLE targets (
    name       TEXT PRIMARY KEY,
    kind       TEXT NOT NULL,  -- 'webhook', 'action', 'mail' or 'fleet'.
    configured INTEGER NOT NULL DEFAULT 1,
    problem    TEXT,  -- Why its last attempt failed.
    paused_at  REAL NOT NULL DEFAULT 0,  -- Nothing is sent to it from this time,
    resume_at  REAL NOT NULL DEFAULT 0   -- until this one.
) WITHOUT ROWID;
INSERT INTO targets (name, kind) SELECT DISTINCT target, 'webhook' FROM outbox;

-- When each action last ran for a machine. A row is dropped once its cool-down is over.
CREATE TABLE cooldowns (
    target     TEXT NOT NULL,
    console    TEXT NOT NULL,
    alert      TEXT NOT NULL,
    started_at REAL NOT NULL,
    PRIMARY KEY (target, console)
) WITHOUT ROWID;

-- The id of each target's first alert about a bug: it starts the mail thread, or files the ticket.
CREATE TABLE first_alerts (
    bug    INTEGER NOT NULL REFERENCES bugs,
    target TEXT NOT NULL,
    alert  TEXT NOT NULL,
    PRIMARY KEY (bug, target)
) WITHOUT ROWID;

-- The machines that each target knows to have a machine fault, such as a failing DIMM.
CREATE TABLE announced_machines (
    bug     INTEGER NOT NULL REFERENCES bugs,
    target  TEXT NOT NULL,
    machine TEXT NOT NULL,
    PRIMARY KEY (bug, target, machine)
) WITHOUT ROWID;

ALTER TABLE outages ADD COLUMN record BLOB;  -- zstd JSON: the `source` field of its alerts.
ALTER TABLE outages ADD COLUMN sent_at REAL NOT NULL DEFAULT 0;

-- Rules can also ask for a crash's file and subsystem. Each is '' if unknown.
CREATE TABLE bug_match_fields (
    bug       INTEGER NOT NULL REFERENCES bugs,
    title     TEXT NOT NULL,
    kind      TEXT NOT NULL,
    severity  TEXT NOT NULL,
    panicked  INTEGER NOT NULL,
    labels    TEXT NOT NULL,
    file      TEXT NOT NULL,
    subsystem TEXT NOT NULL,
    PRIMARY KEY (bug, title, kind, severity, panicked, labels, file, subsystem)
) WITHOUT ROWID;
INSERT INTO bug_match_fields SELECT *, '', '' FROM bug_traits;
DROP TABLE bug_traits;

ALTER TABLE told RENAME TO sent_events;
