"""The commands that work on logs and keep no state: parse, run, diff and report."""
