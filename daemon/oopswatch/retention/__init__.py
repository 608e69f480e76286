"""Keeps the state folder bounded. Counts are kept for good, and nothing here changes one."""
