"""`pstore:`, and kdump for `host:`: the logs that a crashing kernel saved for the next boot."""
