-- For finding the bugs of one host among a fleet's.
CREATE INDEX bug_consoles_by_host ON bug_consoles (host) WHERE host != '';
