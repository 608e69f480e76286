"""An edge: a daemon that publishes its crashes and the state of its consoles."""
