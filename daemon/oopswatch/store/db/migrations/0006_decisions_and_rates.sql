-- What people write down and correct about bugs, and how long each kernel has run.

ALTER TABLE bugs ADD COLUMN custom_title TEXT;  -- A person's. `title` stays the parser's.
ALTER TABLE bugs ADD COLUMN note TEXT;
ALTER TABLE bugs ADD COLUMN link TEXT;
ALTER TABLE bugs ADD COLUMN fixed_in TEXT;
ALTER TABLE bugs ADD COLUMN file TEXT;
ALTER TABLE bugs ADD COLUMN subsystem TEXT;
ALTER TABLE bugs ADD COLUMN hardware_fault INTEGER NOT NULL DEFAULT 0;
ALTER TABLE bugs ADD COLUMN machines INTEGER NOT NULL DEFAULT 0;
ALTER TABLE bugs ADD COLUMN timed INTEGER NOT NULL DEFAULT 0;  -- See `kernel_runs`.
-- A merged bug keeps its row, so that its id leads on. So does a deleted one, in the state
-- 'deleted', so that its crashes are recognised if they are read again.
ALTER TABLE bugs ADD COLUMN merged_into INTEGER REFERENCES bugs;
CREATE INDEX merged_bugs ON bugs (merged_into) WHERE merged_into IS NOT NULL;
DROP INDEX resolved_bugs;
CREATE INDEX closed_bugs ON bugs (seq) WHERE state != 'open' OR merged_into IS NOT NULL;

ALTER TABLE mutes ADD COLUMN ends_on_return INTEGER NOT NULL DEFAULT 0;

ALTER TABLE unfixed_builds RENAME TO old_unfixed_builds;
CREATE TABLE unfixed_builds (
    bug    INTEGER NOT NULL REFERENCES bugs,
    kernel TEXT NOT NULL,
    build  TEXT NOT NULL,
    banner TEXT NOT NULL,
    PRIMARY KEY (bug, kernel, build, banner)
) WITHOUT ROWID;
INSERT INTO unfixed_builds SELECT bug, kernel, build, '' FROM old_unfixed_builds;
DROP TABLE old_unfixed_builds;

-- A bug's history. One action can change several bugs, and is undone as a whole.
CREATE TABLE changes (
    action  INTEGER NOT NULL,
    bug     INTEGER NOT NULL REFERENCES bugs,
    time    REAL NOT NULL,
    what    TEXT NOT NULL,
    summary TEXT NOT NULL,
    before  TEXT,  -- JSON: what undoing it restores. NULL if it cannot be undone, or has been.
    PRIMARY KEY (action, bug)
);
CREATE INDEX changes_by_bug ON changes (bug, action);

-- The crashes of one bug that have one title. Keys and counts belong to a variant, so merging and
-- splitting move variants between bugs, and stay exact however many crashes were pruned.
CREATE TABLE variants (
    seq       INTEGER PRIMARY KEY,
    bug       INTEGER NOT NULL REFERENCES bugs,
    title     TEXT NOT NULL,
    kind      TEXT NOT NULL,
    severity  TEXT NOT NULL,
    -- The variant that re-keying gave this title to. It has the same crashes under an older title.
    predecessor INTEGER REFERENCES variants,
    frames    TEXT NOT NULL DEFAULT '',  -- Of all one report's traces: a function+offset a line.
    -- Of its first sound report, for recognising damaged ones. NULL until there is one.
    symptom   TEXT,  -- The title without its function.
    place     TEXT,  -- The file and line in the header, if that names them.
    function  TEXT,  -- With `caller`, the top of `stack`.
    caller    TEXT,
    code      TEXT,  -- The instructions around the fault.
    stack     TEXT   -- One a line: the blamed function, then its callers.
);
CREATE INDEX variants_by_bug ON variants (bug, title);
CREATE INDEX variants_by_symptom ON variants (symptom);
CREATE INDEX variants_by_function ON variants (function);
CREATE INDEX variants_by_caller ON variants (caller);
INSERT INTO variants (seq, bug, title, kind, severity)
    SELECT seq, seq, title, kind, severity FROM bugs;
INSERT INTO variants (bug, title, kind, severity)
    SELECT DISTINCT bug, crashes.title, kind, severity FROM crashes JOIN bugs ON bugs.seq = bug
    WHERE crashes.title != bugs.title;
UPDATE variants SET symptom = old.symptom, place = old.place, stack = old.functions,
        frames = old.functions, function = substr(title, length(old.symptom || ' in ') + 1)
    FROM bug_stacks AS old WHERE old.bug = variants.bug AND instr(title, old.symptom || ' in ') = 1;
DROP TABLE bug_stacks;

ALTER TABLE bug_keys RENAME TO old_bug_keys;
DROP INDEX bug_keys_by_bug;
CREATE TABLE bug_keys (
    key     TEXT NOT NULL,
    variant INTEGER NOT NULL REFERENCES variants,  -- The one that it is the title of, or came with.
    bug     INTEGER NOT NULL REFERENCES bugs,
    PRIMARY KEY (key, variant)
) WITHOUT ROWID;
CREATE INDEX bug_keys_by_bug ON bug_keys (bug);
INSERT INTO bug_keys
    SELECT key, coalesce(seq, old.bug), old.bug
    FROM old_bug_keys AS old LEFT JOIN variants ON variants.bug = old.bug AND title = key;
DROP TABLE old_bug_keys;

-- A console and the kernel build behind it. What is unknown is ''.
CREATE TABLE environments (
    seq     INTEGER PRIMARY KEY,
    source  TEXT NOT NULL,
    host    TEXT NOT NULL,
    machine TEXT NOT NULL,  -- As configured, else the host, else the source.
    labels  TEXT NOT NULL,  -- As in `mutes`.
    kernel  TEXT NOT NULL,
    build   TEXT NOT NULL,
    banner  TEXT NOT NULL,  -- A digest: it only tells builds apart.
    count   INTEGER NOT NULL DEFAULT 0,
    timed   INTEGER NOT NULL DEFAULT 0,
    UNIQUE (source, host, kernel, build, banner, machine, labels)
);
CREATE INDEX environments_by_machine ON environments (machine, kernel);

CREATE TABLE environment_days (
    day         INTEGER NOT NULL,  -- Days since the epoch.
    environment INTEGER NOT NULL REFERENCES environments,
    count       INTEGER NOT NULL,
    timed       INTEGER NOT NULL,
    PRIMARY KEY (day, environment)
) WITHOUT ROWID;

-- When a machine is known to have run a kernel. Runs of one machine and kernel never overlap.
-- A crash within a run is `timed`, and only those count towards a rate.
CREATE TABLE kernel_runs (
    environment INTEGER NOT NULL REFERENCES environments,
    started     REAL NOT NULL,
    ended       REAL NOT NULL,
    PRIMARY KEY (environment, ended)
);

-- How long each boot in an imported log lasted. Like its crashes, it has the time of the file.
CREATE TABLE imported_runs (
    id          TEXT PRIMARY KEY,
    environment INTEGER NOT NULL REFERENCES environments,
    time        REAL NOT NULL,
    seconds     REAL NOT NULL
) WITHOUT ROWID;

-- The finest counts, kept for good. Those in bugs, bug_consoles and bug_kernels are their sums.
CREATE TABLE variant_counts (
    variant     INTEGER NOT NULL REFERENCES variants,
    environment INTEGER NOT NULL REFERENCES environments,
    test        TEXT NOT NULL,
    count       INTEGER NOT NULL,
    panics      INTEGER NOT NULL,
    timed       INTEGER NOT NULL,
    first_seen  REAL NOT NULL,
    last_seen   REAL NOT NULL,
    PRIMARY KEY (variant, environment, test)
) WITHOUT ROWID;
CREATE INDEX variant_counts_by_environment ON variant_counts (environment);
CREATE INDEX variant_counts_by_test ON variant_counts (test) WHERE test != '';

CREATE TABLE variant_hours (
    variant INTEGER NOT NULL REFERENCES variants,
    hour    INTEGER NOT NULL,  -- Hours since the epoch.
    count   INTEGER NOT NULL,
    PRIMARY KEY (variant, hour)
) WITHOUT ROWID;

ALTER TABLE bug_consoles ADD COLUMN first_seen REAL NOT NULL DEFAULT 0;
ALTER TABLE bug_kernels ADD COLUMN first_seen REAL NOT NULL DEFAULT 0;
ALTER TABLE bug_kernels ADD COLUMN timed INTEGER NOT NULL DEFAULT 0;
CREATE INDEX bug_kernels_by_kernel ON bug_kernels (kernel);

ALTER TABLE crashes ADD COLUMN variant INTEGER REFERENCES variants;
ALTER TABLE crashes ADD COLUMN environment INTEGER REFERENCES environments;
ALTER TABLE crashes ADD COLUMN test TEXT NOT NULL DEFAULT '';
ALTER TABLE crashes ADD COLUMN timed INTEGER NOT NULL DEFAULT 0;

-- The rest fills the new counts from the old. Crashes that were pruned are known only by console
-- and, separately, by kernel. Pairing the two off in order keeps both exact.
CREATE TEMP TABLE pruned AS
    WITH by_console AS (
        SELECT *, sum(n) OVER (PARTITION BY bug ORDER BY last_seen, source, host) AS upto FROM (
            SELECT bug, source, host, last_seen, count - coalesce(kept, 0) AS n FROM bug_consoles
            LEFT JOIN (SELECT bug, source, host, count(*) AS kept FROM crashes GROUP BY 1, 2, 3)
                USING (bug, source, host))
        WHERE n > 0),
    by_kernel AS (
        SELECT *, sum(n) OVER (PARTITION BY bug ORDER BY last_seen, kernel, build) AS upto FROM (
            SELECT bug, kernel, build, last_seen, count - coalesce(kept, 0) AS n FROM bug_kernels
            LEFT JOIN (SELECT bug, kernel, build, count(*) AS kept FROM crashes GROUP BY 1, 2, 3)
                USING (bug, kernel, build))
        WHERE n > 0)
    SELECT bug, source, host, kernel, build, min(c.last_seen, k.last_seen) AS last_seen,
        min(c.upto, k.upto) - max(c.upto - c.n, k.upto - k.n) AS n
    FROM by_console AS c JOIN by_kernel AS k USING (bug)
    WHERE min(c.upto, k.upto) > max(c.upto - c.n, k.upto - k.n);

-- Each console gets the machine of its latest crash, and the labels in its latest report.
CREATE TEMP TABLE known_consoles AS
    SELECT source, host, machine, max(seq),
        max(iif(seq IN (SELECT crash FROM reports), seq, NULL)) AS report
    FROM crashes GROUP BY source, host;
INSERT INTO environments (source, host, machine, labels, kernel, build, banner)
    SELECT source, host, coalesce(machine, nullif(host, ''), source),
        labels_in_report((SELECT content FROM reports WHERE crash = report)), kernel, build, ''
    FROM (SELECT source, host, kernel, build FROM crashes
        UNION SELECT source, host, kernel, build FROM pruned)
    LEFT JOIN known_consoles USING (source, host);

UPDATE crashes SET
    variant = (SELECT seq FROM variants WHERE (bug, title) = (crashes.bug, crashes.title)),
    environment = (SELECT seq FROM environments WHERE (source, host, kernel, build)
        = (crashes.source, crashes.host, crashes.kernel, crashes.build));
CREATE INDEX crashes_by_time ON crashes (time);
CREATE INDEX crashes_by_environment ON crashes (environment, timed, time);

INSERT INTO variant_counts
    SELECT variant, environment, '', sum(n), sum(panicked), 0, min(first_seen), max(last_seen)
    FROM (
        SELECT variant, environment, 1 AS n, panicked, time AS first_seen, time AS last_seen
        FROM crashes
        UNION ALL
        SELECT bug, environments.seq, n, 0, bugs.first_seen, pruned.last_seen
        FROM pruned JOIN environments USING (source, host, kernel, build)
            JOIN bugs ON bugs.seq = bug)
    GROUP BY variant, environment;
UPDATE variant_counts SET panics = variant_counts.panics + bugs.panics
        - (SELECT total(panicked) FROM crashes WHERE bug = bugs.seq)
    FROM bugs WHERE bugs.seq = variant AND bugs.seq IN (SELECT bug FROM pruned)
        AND environment = (SELECT min(environment) FROM variant_counts WHERE variant = bugs.seq);

INSERT INTO variant_hours
    SELECT variant, hour, sum(n) FROM (
        SELECT bug AS variant, hour, count AS n FROM bug_hours
        UNION ALL SELECT bug, CAST(time / 3600 AS INTEGER), -1 FROM crashes WHERE variant != bug
        UNION ALL SELECT variant, CAST(time / 3600 AS INTEGER), 1 FROM crashes WHERE variant != bug)
    GROUP BY variant, hour HAVING sum(n) > 0;
DROP TABLE bug_hours;

INSERT INTO environment_days
    SELECT CAST(time / 86400 AS INTEGER), environment, count(*), 0 FROM crashes GROUP BY 1, 2;
UPDATE environments SET count = (SELECT sum(count) FROM variant_counts WHERE environment = seq);

CREATE VIEW counts AS
    SELECT bug, title, source, host, machine, labels, kernel, build, banner, variant_counts.*
    FROM variants
        JOIN variant_counts ON variant = variants.seq
        JOIN environments ON environments.seq = environment;

UPDATE bugs SET machines = (SELECT count(DISTINCT machine) FROM counts WHERE bug = bugs.seq);
UPDATE bug_consoles SET first_seen = sums.first_seen
    FROM (SELECT bug, source, host, min(first_seen) AS first_seen FROM counts GROUP BY 1, 2, 3)
        AS sums
    WHERE (sums.bug, sums.source, sums.host)
        = (bug_consoles.bug, bug_consoles.source, bug_consoles.host);
UPDATE bug_kernels SET first_seen = sums.first_seen
    FROM (SELECT bug, kernel, build, min(first_seen) AS first_seen FROM counts GROUP BY 1, 2, 3)
        AS sums
    WHERE (sums.bug, sums.kernel, sums.build)
        = (bug_kernels.bug, bug_kernels.kernel, bug_kernels.build);

DROP TABLE pruned;
DROP TABLE known_consoles;
