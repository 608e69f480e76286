-- Times are Unix seconds. `seq` columns are private and give the order of arrival; `id` is public.

CREATE TABLE store (
    uuid TEXT NOT NULL  -- Part of every crash id, so that two stores never give the same one.
);
INSERT INTO store VALUES (lower(hex(randomblob(16))));

CREATE TABLE cursors (
    stream     TEXT PRIMARY KEY,
    generation INTEGER NOT NULL,
    offset     INTEGER NOT NULL,
    state      TEXT NOT NULL,  -- JSON: the parser's memory and the source's position.
    saved_at   REAL NOT NULL
);

-- Bugs and their tallies are kept for good. No count is ever derived from `crashes` or `reports`,
-- so those can be pruned, and no page has to scan them.

CREATE TABLE bugs (
    seq        INTEGER PRIMARY KEY,
    id         TEXT NOT NULL UNIQUE,
    title      TEXT NOT NULL,
    kind       TEXT NOT NULL,
    severity   TEXT NOT NULL,
    state      TEXT NOT NULL DEFAULT 'open',
    started_by TEXT NOT NULL,  -- The id of the crash that gave it its title.
    count      INTEGER NOT NULL DEFAULT 0,
    panics     INTEGER NOT NULL DEFAULT 0,
    consoles   INTEGER NOT NULL DEFAULT 0,  -- Its rows in bug_consoles.
    first_seen REAL NOT NULL,
    last_seen  REAL NOT NULL
);
CREATE INDEX bugs_by_title ON bugs (title);

-- Bugs never merge, so several may hold one key.
CREATE TABLE bug_keys (
    key TEXT NOT NULL,
    bug INTEGER NOT NULL REFERENCES bugs,
    PRIMARY KEY (key, bug)
) WITHOUT ROWID;
CREATE INDEX bug_keys_by_bug ON bug_keys (bug);

CREATE TABLE bug_consoles (
    bug       INTEGER NOT NULL REFERENCES bugs,
    source    TEXT NOT NULL,
    host      TEXT NOT NULL,  -- '' if unknown. One source may carry many hosts.
    count     INTEGER NOT NULL,
    last_seen REAL NOT NULL,
    PRIMARY KEY (bug, source, host)
) WITHOUT ROWID;

CREATE TRIGGER console_added AFTER INSERT ON bug_consoles BEGIN
    UPDATE bugs SET consoles = consoles + 1 WHERE seq = new.bug;
END;
CREATE TRIGGER console_removed AFTER DELETE ON bug_consoles BEGIN
    UPDATE bugs SET consoles = consoles - 1 WHERE seq = old.bug;
END;

CREATE TABLE bug_kernels (
    bug       INTEGER NOT NULL REFERENCES bugs,
    kernel    TEXT NOT NULL,  -- '' if unknown, as is the build.
    build     TEXT NOT NULL,
    count     INTEGER NOT NULL,
    last_seen REAL NOT NULL,
    PRIMARY KEY (bug, kernel, build)
) WITHOUT ROWID;

CREATE TABLE bug_hours (
    bug       INTEGER NOT NULL REFERENCES bugs,
    hour      INTEGER NOT NULL,  -- Hours since the epoch.
    count     INTEGER NOT NULL,
    last_seen REAL NOT NULL,
    PRIMARY KEY (bug, hour)
) WITHOUT ROWID;

-- One small row says that a crash was counted, and under what. It must outlive its report for as
-- long as the crash can be read again: until its stream's cursor is past (generation, offset).
CREATE TABLE crashes (
    seq          INTEGER PRIMARY KEY,
    id           TEXT NOT NULL UNIQUE,
    bug          INTEGER NOT NULL REFERENCES bugs,
    stream       TEXT NOT NULL,
    generation   INTEGER,  -- Of the cursor that came with it. NULL if none did: keep the row.
    offset       INTEGER NOT NULL,
    machine      TEXT,
    revision     INTEGER NOT NULL,
    title        TEXT NOT NULL,
    time         REAL NOT NULL,
    source       TEXT NOT NULL,
    host         TEXT NOT NULL,
    kernel       TEXT NOT NULL,
    build        TEXT NOT NULL,
    boot_id      TEXT,
    uptime_s     REAL,
    panicked     INTEGER NOT NULL,
    report_chars INTEGER NOT NULL
);
CREATE INDEX crashes_by_bug ON crashes (bug, time);
CREATE INDEX crashes_by_machine ON crashes (machine, uptime_s) WHERE machine IS NOT NULL;

-- The ids under which a machine's other consoles told the same crash.
CREATE TABLE crash_copies (
    id     TEXT PRIMARY KEY,
    crash  INTEGER NOT NULL REFERENCES crashes ON DELETE CASCADE,
    stream TEXT NOT NULL
) WITHOUT ROWID;
CREATE INDEX crash_copies_by_crash ON crash_copies (crash);

-- The bulk of the database. Any row may be deleted at any time.
CREATE TABLE reports (
    crash     INTEGER PRIMARY KEY REFERENCES crashes ON DELETE CASCADE,
    bug       INTEGER NOT NULL,  -- As is `time`, the crash's: finding a report scans no pruned ones.
    time      REAL NOT NULL,
    stored_at REAL NOT NULL,
    content   BLOB NOT NULL  -- zstd JSON: the crash record and the raw console lines around it.
);
CREATE INDEX reports_by_bug ON reports (bug, time);

CREATE TABLE outbox (
    seq          INTEGER PRIMARY KEY,
    id           TEXT NOT NULL UNIQUE,
    target       TEXT NOT NULL,  -- A name from the configuration, never a URL.
    event        TEXT NOT NULL,
    bug          INTEGER REFERENCES bugs,
    state        TEXT NOT NULL DEFAULT 'pending',  -- Or 'delivered', or 'refused'.
    raised_at    REAL NOT NULL,
    attempts     INTEGER NOT NULL DEFAULT 0,
    attempted_at REAL NOT NULL DEFAULT 0,
    due_at       REAL NOT NULL DEFAULT 0,
    outcome      TEXT,  -- Of the last attempt, in our own words.
    content      BLOB  -- zstd JSON; dropped once delivered.
);
CREATE INDEX outbox_by_state ON outbox (state, target, due_at);
