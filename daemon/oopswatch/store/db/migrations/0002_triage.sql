-- What people have decided about bugs, and what each target has been told.

ALTER TABLE store ADD COLUMN page_url TEXT;  -- Kept here so that commands can give links too.

-- From here on `bugs.state` is 'open' or 'resolved', and a mute lies over it while it lasts.
CREATE TABLE mutes (
    bug    INTEGER NOT NULL REFERENCES bugs,
    labels TEXT NOT NULL,  -- A JSON object with sorted keys; '{}' is everywhere.
    until  REAL,  -- NULL is for good.
    PRIMARY KEY (bug, labels)
) WITHOUT ROWID;
INSERT INTO mutes SELECT seq, '{}', NULL FROM bugs WHERE state = 'muted';
UPDATE bugs SET state = 'open' WHERE state = 'muted';

-- The builds that a bug had been seen on when it was resolved. They outlast its return.
CREATE TABLE unfixed_builds (
    bug    INTEGER NOT NULL REFERENCES bugs,
    kernel TEXT NOT NULL,
    build  TEXT NOT NULL,
    PRIMARY KEY (bug, kernel, build)
) WITHOUT ROWID;
INSERT INTO unfixed_builds
    SELECT bug, kernel, build FROM bug_kernels JOIN bugs ON bug = seq WHERE state = 'resolved';

-- What a bug's sound reports look like, for recognising its damaged ones.
CREATE TABLE bug_stacks (
    symptom   TEXT NOT NULL,  -- A title without its function.
    bug       INTEGER NOT NULL REFERENCES bugs,
    place     TEXT,  -- The file and line in its header, if that names them.
    functions TEXT NOT NULL,  -- One a line: the blamed function, then its callers.
    PRIMARY KEY (bug, symptom)
) WITHOUT ROWID;
CREATE INDEX bug_stacks_by_symptom ON bug_stacks (symptom);

-- Each way in which a bug has crashed while not muted, as far as a rule can tell them apart.
CREATE TABLE bug_traits (
    bug      INTEGER NOT NULL REFERENCES bugs,
    title    TEXT NOT NULL,
    kind     TEXT NOT NULL,
    severity TEXT NOT NULL,
    panicked INTEGER NOT NULL,
    labels   TEXT NOT NULL,  -- As in `mutes`.
    PRIMARY KEY (bug, title, kind, severity, panicked, labels)
) WITHOUT ROWID;
INSERT INTO bug_traits SELECT seq, title, kind, severity, panics > 0, '{}' FROM bugs;

-- When each target last had each event about a bug. The outbox is pruned; this is not.
CREATE TABLE told (
    bug    INTEGER NOT NULL REFERENCES bugs,
    target TEXT NOT NULL,
    event  TEXT NOT NULL,
    time   REAL NOT NULL,
    PRIMARY KEY (bug, target, event)
) WITHOUT ROWID;
INSERT INTO told SELECT bug, target, event, max(raised_at) FROM outbox
    WHERE bug IS NOT NULL GROUP BY bug, target, event;

-- Repeats that a target is to be reminded of.
CREATE TABLE reminders (
    bug     INTEGER NOT NULL REFERENCES bugs,
    target  TEXT NOT NULL,
    due_at  REAL NOT NULL,
    repeats INTEGER NOT NULL,
    crash   TEXT NOT NULL,  -- The id of the latest.
    PRIMARY KEY (bug, target)
) WITHOUT ROWID;
CREATE INDEX reminders_by_time ON reminders (due_at);

-- Sources that were announced as down and have not come back.
CREATE TABLE outages (
    source TEXT PRIMARY KEY
) WITHOUT ROWID;

-- The outbox gains two states: 'held' for a storm's digest, and 'digested' once it is in one.
CREATE INDEX outbox_by_time ON outbox (target, raised_at);
