-- An imported boot's length is known only from something other than its crashes.

ALTER TABLE imported_runs RENAME TO old_imported_runs;
CREATE TABLE imported_runs (
    id            TEXT PRIMARY KEY,
    environment   INTEGER NOT NULL REFERENCES environments,
    time          REAL NOT NULL,
    seconds       REAL,  -- NULL if it is not known.
    follows_panic INTEGER NOT NULL DEFAULT 0  -- Crashes per boot take it as the same boot.
) WITHOUT ROWID;
CREATE INDEX imported_runs_by_environment ON imported_runs (environment);

-- The old lengths ended at a log's last line. Importing the log again replaces these rows.
INSERT INTO imported_runs (id, environment, time)
    SELECT 'old:' || id, environment, time FROM old_imported_runs;
DROP TABLE old_imported_runs;
CREATE TRIGGER replace_old_imported_runs BEFORE INSERT ON imported_runs
WHEN new.id NOT GLOB 'old:*' BEGIN
    DELETE FROM imported_runs WHERE id GLOB 'old:*' AND environment IN (
        SELECT seq FROM environments
        WHERE source = (SELECT source FROM environments WHERE seq = new.environment));
END;

CREATE TEMP TABLE untimed AS SELECT seq FROM environments WHERE timed > 0 AND source IN (
    SELECT source FROM imported_runs JOIN environments ON seq = environment);
CREATE TEMP TABLE changed AS SELECT DISTINCT bug FROM counts WHERE environment IN untimed;
UPDATE crashes SET timed = FALSE WHERE environment IN untimed
    AND bug NOT IN (SELECT seq FROM bugs WHERE state = 'deleted');
UPDATE environments SET timed = 0 WHERE seq IN untimed;
UPDATE environment_days SET timed = 0 WHERE environment IN untimed;
UPDATE variant_counts SET timed = 0 WHERE environment IN untimed;
UPDATE bugs SET timed = (SELECT sum(timed) FROM counts WHERE bug = bugs.seq) WHERE seq IN changed;
UPDATE bug_kernels SET timed = sums.timed FROM (
    SELECT bug, kernel, build, sum(timed) AS timed FROM counts WHERE bug IN changed GROUP BY 1, 2, 3
) AS sums
WHERE (sums.bug, sums.kernel, sums.build) = (bug_kernels.bug, bug_kernels.kernel, bug_kernels.build);
DROP TABLE untimed;
DROP TABLE changed;

-- The name under which each content was first uploaded, so that it counts once under any other.
CREATE TABLE uploads (
    digest TEXT PRIMARY KEY,
    name   TEXT NOT NULL
) WITHOUT ROWID;
