-- A cursor's parts become columns, and the parser's memory takes its present form. What was kept
-- among the cursors but is no place in a stream gets a table of its own.

CREATE TEMP TABLE old AS
    SELECT stream, generation, offset, saved_at, json_extract(state, '$.position') AS note,
        iif(json_valid(json_extract(state, '$.memory')), json_extract(state, '$.memory'), NULL)
            AS memory,
        iif(stream NOT LIKE 'note %' AND json_valid(json_extract(state, '$.position')),
            json_extract(state, '$.position'), '{}') AS position
    FROM cursors WHERE json_valid(state);
DROP TABLE cursors;

CREATE TABLE sources (
    address     TEXT PRIMARY KEY,
    state       TEXT,  -- Whatever the source asked to have kept.
    has_started INTEGER NOT NULL
);
INSERT INTO sources
    SELECT substr(stream, instr(stream, ' ') + 1),
        max(CASE
            -- That of `exec:` also held the end of the command's output.
            WHEN stream GLOB 'note exec:*' THEN iif(note LIKE 'failed %', 'failed', '')
            WHEN stream GLOB 'note *' THEN note
        END),
        max(stream GLOB 'started *')
    FROM old WHERE stream GLOB 'note *' OR stream GLOB 'started *' GROUP BY 1;
DELETE FROM old WHERE stream GLOB 'note *' OR stream GLOB 'started *';

CREATE TABLE cursors (
    stream      TEXT PRIMARY KEY,
    generation  INTEGER NOT NULL,
    offset      INTEGER NOT NULL,
    memory      TEXT NOT NULL,
    bookmark    TEXT,
    reached     INTEGER NOT NULL,
    boot_id     TEXT,
    written_at  REAL,
    panicked_at INTEGER,
    silent_at   INTEGER,
    spooled_to  INTEGER NOT NULL,
    saved_at    REAL NOT NULL
);
INSERT INTO cursors
    SELECT stream, generation, offset,
        iif(memory IS NULL, '', json_object(
            'calls', json((SELECT json_group_object(CAST(value AS TEXT), NULL)
                FROM json_each(memory, '$.calls'))),
            -- Their digests are of no more use, so reports are known by their times.
            'sightings', json(coalesce(json_extract(memory, '$.sightings'), (
                SELECT json_group_array(json_array(0, json('false'), json_extract(value, '$[1]'),
                    json_extract(value, '$[2]'), json_extract(value, '$[3]'), 0))
                FROM json_each(memory, '$.headers')))),
            'machines', json((SELECT json_group_object(key, json(machine)) FROM (
                SELECT key, json_set(value, '$[1]', json('[]')) AS machine
                FROM json_each(memory, '$.machines')
                UNION ALL SELECT key, '[' || type || ']' FROM json_each(memory, '$.expects_boot')))))),
        iif(stream LIKE 'spool %', json_extract(json_extract(position, '$.bookmark'), '$[1]'),
            json_extract(position, '$.bookmark')),
        coalesce(json_extract(position, '$.reached'), offset),
        json_extract(position, '$.origin[0]'),
        json_extract(position, '$.origin[1]'),
        json_extract(position, '$.panicked_at'),
        NULL,
        coalesce(iif(stream LIKE 'spool %',
            json_extract(json_extract(position, '$.bookmark'), '$[0]'), NULL), 0),
        saved_at
    FROM old;
DROP TABLE old;
