-- The parser whose titles a bug's keys are known to cover. See rekeying.py.
ALTER TABLE bugs ADD COLUMN titled_by TEXT NOT NULL DEFAULT '';

-- For the limit on bugs, which leaves these out.
CREATE INDEX resolved_bugs ON bugs (seq) WHERE state = 'resolved';
