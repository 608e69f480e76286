-- One identity for a machine, its boots and faults, and a record of what each target was told.

UPDATE environments SET machine = machine_of(
    (SELECT machine FROM crashes WHERE environment = environments.seq
        UNION ALL SELECT nullif(nullif(environments.machine, host), source)),
    host, source, json_extract(labels, '$.edge'));
UPDATE crashes SET machine = (SELECT machine FROM environments WHERE seq = environment);
UPDATE bugs SET machines = (SELECT count(DISTINCT machine) FROM counts WHERE bug = bugs.seq);

-- A machine's latest boots, in the order in which each console showed them.
CREATE TABLE boots (
    seq       INTEGER PRIMARY KEY AUTOINCREMENT,
    machine   TEXT NOT NULL,
    key       TEXT NOT NULL,
    console   TEXT NOT NULL,
    started   REAL,  -- NULL if the console did not show its start.
    kernel    TEXT,
    ended     TEXT,  -- 'shutdown', 'panic' or 'reboot'.
    uptime_s  REAL,  -- At its end.
    crash     TEXT,  -- The id of its latest.
    stored_at REAL NOT NULL,
    UNIQUE (machine, key)
);

-- Rows about a bug stay on the bug that they were written for. Merged bugs are read together.
CREATE TABLE announcements (
    seq    INTEGER PRIMARY KEY,
    bug    INTEGER NOT NULL REFERENCES bugs,
    target TEXT NOT NULL,
    event  TEXT NOT NULL,
    time   REAL NOT NULL,     -- Of the latest,
    action INTEGER NOT NULL,  -- and the last action in `changes` by then.
    alert  TEXT,  -- The id of the first, which starts the mail thread or files the ticket.
    UNIQUE (bug, target, event)
);
CREATE TEMP TABLE latest AS SELECT coalesce(max(action), 0) AS action FROM changes;
INSERT INTO announcements (bug, target, event, time, action, alert)
    SELECT bug, target, event, time, action, alert
    FROM sent_events LEFT JOIN first_alerts USING (bug, target), latest;
-- Resolving a bug used to erase its rows in sent_events.
INSERT OR IGNORE INTO announcements (bug, target, event, time, action, alert)
    SELECT bug, target, 'bug.new', 0, 0, alert FROM first_alerts;
-- An alert that told of a panic, for which the bug does not escalate again.
INSERT OR IGNORE INTO announcements (bug, target, event, time, action)
    SELECT bug, target, 'bug.escalated', time, action FROM announcements AS told
    WHERE NOT EXISTS (SELECT 1 FROM bug_match_fields WHERE bug = told.bug AND NOT panicked)
        OR EXISTS (SELECT 1 FROM reports JOIN crashes ON crashes.seq = crash
            WHERE reports.bug = told.bug AND panicked AND stored_at = told.time);
-- Merging used to move the rows, so a bug that is split off again would have none.
WITH RECURSIVE family(member, head) AS (
    SELECT seq, merged_into FROM bugs WHERE merged_into IS NOT NULL
    UNION SELECT member, merged_into FROM family JOIN bugs ON seq = head)
INSERT OR IGNORE INTO announcements (bug, target, event, time, action, alert)
    SELECT member, target, event, time, action, alert FROM family JOIN announcements ON bug = head;

ALTER TABLE outbox ADD COLUMN follows TEXT;  -- The id of the target's first alert about the bug.
ALTER TABLE outbox ADD COLUMN expires_at REAL;  -- Of an action that has been started.
UPDATE outbox SET follows = nullif(alert, id) FROM first_alerts
    WHERE (first_alerts.bug, first_alerts.target) = (outbox.bug, outbox.target);

-- Each way in which a bug has crashed, as far as a rule can tell them apart. A target is not told
-- of what was imported, nor of what was here before the target: up to its `known_fields`.
CREATE TABLE match_fields (
    seq      INTEGER PRIMARY KEY AUTOINCREMENT,
    bug      INTEGER NOT NULL REFERENCES bugs,
    fields   TEXT NOT NULL,  -- JSON.
    imported INTEGER NOT NULL,
    UNIQUE (bug, fields, imported)
);
INSERT INTO match_fields (bug, fields, imported)
    SELECT bug, json_object('title', title, 'kind', kind, 'severity', severity,
            'panicked', json(iif(panicked, 'true', 'false')), 'labels', json(labels),
            'files', json_array(file), 'subsystems', json_array(subsystem)),
        bug IN (SELECT bug FROM crashes WHERE stream = 'import' UNION SELECT bug FROM unfixed_builds)
    FROM bug_match_fields;
ALTER TABLE targets ADD COLUMN known_fields INTEGER;
UPDATE targets SET known_fields = 0;

-- The machine faults that each target knows to be going on, with the latest crash of each.
CREATE TABLE faults (
    target    TEXT NOT NULL,
    machine   TEXT NOT NULL,
    bug       INTEGER NOT NULL REFERENCES bugs,
    device    TEXT NOT NULL,  -- '' if the report names none.
    crash     TEXT NOT NULL,
    labels    TEXT NOT NULL,
    console   TEXT,
    boot      TEXT,
    uptime_s  REAL,
    time      REAL NOT NULL,
    stored_at REAL NOT NULL,
    action    INTEGER NOT NULL,  -- As in `announcements`.
    PRIMARY KEY (target, machine, bug, device)
) WITHOUT ROWID;
CREATE INDEX faults_by_time ON faults (stored_at);
INSERT INTO faults
    SELECT target, crashes.machine, told.bug,
        coalesce(json_extract(unpacked(content), '$.crash.device'), '') AS device,
        id, '{}', NULL, NULL, NULL, crashes.time, max(stored_at), action
    FROM announced_machines AS told JOIN reports USING (bug) JOIN crashes ON seq = crash, latest
    WHERE told.machine IN (crashes.machine, source, host, source || '/' || host)
    GROUP BY 1, 2, 3, 4;

ALTER TABLE cooldowns ADD COLUMN dead_boot TEXT;  -- The boot whose death it ran for, if any.
ALTER TABLE cooldowns ADD COLUMN announced INTEGER NOT NULL DEFAULT 0;  -- By `machine.dead`.

-- Outages get a record in plain JSON. Schema 5 kept none.
UPDATE outages SET record = coalesce(unpacked(record),
    json_object('name', source, 'labels', json('{}'), 'reason', NULL, 'since', NULL, 'url', NULL));

DROP TABLE latest;
DROP TABLE sent_events;
DROP TABLE first_alerts;
DROP TABLE announced_machines;
DROP TABLE bug_match_fields;
