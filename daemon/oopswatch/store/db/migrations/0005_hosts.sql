-- For finding the bugs of one console or host among a fleet's.
CREATE INDEX bug_consoles_by_source ON bug_consoles (source);
CREATE INDEX bug_consoles_by_host ON bug_consoles (host) WHERE host != '';
