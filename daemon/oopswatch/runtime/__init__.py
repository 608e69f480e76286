"""What every part of the daemon runs on: one clock, back-off, tasks, health and the log."""
