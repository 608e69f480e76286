-- Causes that share a title, merges that can be taken apart exactly, and who decided what.

ALTER TABLE changes ADD COLUMN who TEXT;

-- The first fixed release of each series, with spaces between. `fixed_in` may now be a commit.
ALTER TABLE bugs ADD COLUMN fixed_releases TEXT;
UPDATE bugs SET fixed_releases = fixed_in;

-- What tells a bug from the others with its title. NULL if there are none.
ALTER TABLE bugs ADD COLUMN distinction TEXT;

-- `note` and `link` take in those of merged bugs. These are the bug's own.
ALTER TABLE bugs ADD COLUMN own_note TEXT;
ALTER TABLE bugs ADD COLUMN own_link TEXT;
UPDATE bugs SET own_note = note, own_link = link;
CREATE TEMP VIEW unmerged AS
    SELECT bug, decided.value AS name, min(action), json_extract(before, '$[0].' || value) AS own
    FROM changes, json_each('["note", "link"]') AS decided
    WHERE what = 'merge' AND before IS NOT NULL AND NOT EXISTS (
        SELECT 1 FROM changes AS later WHERE later.bug = changes.bug
            AND later.action > changes.action AND what = decided.value AND before IS NOT NULL)
    GROUP BY 1, 2;
UPDATE bugs SET own_note = own FROM unmerged WHERE bug = seq AND name = 'note';
UPDATE bugs SET own_link = own FROM unmerged WHERE bug = seq AND name = 'link';
DROP VIEW unmerged;

-- The bug that a variant belongs to if nothing is merged. Its `bug` is where that one leads.
ALTER TABLE variants ADD COLUMN home INTEGER REFERENCES bugs;
UPDATE variants SET home = bug;
WITH RECURSIVE leads(member, head) AS (
    SELECT seq, seq FROM bugs WHERE merged_into IS NULL
    UNION SELECT seq, head FROM bugs JOIN leads ON merged_into = member)
UPDATE variants SET home = first.member FROM (
    SELECT variants.seq, member, min(action)
    FROM changes JOIN leads ON member = changes.bug, json_each(before, '$[2]') AS lost
        JOIN variants ON lost.value IN (variants.seq, predecessor) AND variants.bug = head
    WHERE what = 'merge' AND member != head GROUP BY 1) AS first
WHERE first.seq = variants.seq;

-- What undoing restores gains the new columns, and now says all that is to be done.
UPDATE changes SET before = json_set(before, '$[2]', json('[]'),
        '$[0].fixed_releases', json_extract(before, '$[0].fixed_in'),
        '$[0].own_note', json_extract(before, '$[0].note'),
        '$[0].own_link', json_extract(before, '$[0].link'))
    WHERE before IS NOT NULL;
UPDATE changes SET before = json_set(before, '$[0].merged_into', old.bug)
    FROM (SELECT action, bug, min(rowid) FROM changes WHERE what = 'split' GROUP BY action) AS old
    WHERE old.action = changes.action AND old.bug != changes.bug AND before IS NOT NULL;

-- A variant is now the crashes of one bug that have one title and one cause. Re-keying gives each
-- its signature. `place`, `function` and `caller` index those that damaged reports are held
-- against, and `frames` gathers the functions in all of a variant's stacks, one a line.
ALTER TABLE variants ADD COLUMN signature BLOB;  -- JSON. NULL if its cause is not known.
DROP INDEX variants_by_symptom;
ALTER TABLE variants DROP COLUMN symptom;
ALTER TABLE variants DROP COLUMN code;
UPDATE variants SET place = NULL, function = NULL, caller = NULL;
CREATE INDEX variants_by_place ON variants (place) WHERE place IS NOT NULL;

-- For recognising a crash that another parser has read. See already_counted.py.
ALTER TABLE crashes ADD COLUMN parser TEXT NOT NULL DEFAULT '';
CREATE INDEX crashes_by_offset ON crashes (stream, generation, offset);

-- A bug's first suspect. `suspect` is its function or module, and NULL if the title names that.
ALTER TABLE bugs ADD COLUMN suspect TEXT;
ALTER TABLE bugs ADD COLUMN suspect_file TEXT;
ALTER TABLE bugs ADD COLUMN suspect_subsystem TEXT;
