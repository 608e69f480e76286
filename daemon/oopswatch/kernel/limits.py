"""Every bound the parser keeps. Each is well above what a real kernel prints."""

MAX_LINE_BYTES = 8192
"""A printk record is at most 1 kB, and its JSON form a few. Longer lines lose their middle."""

LOOK_BACK_BYTES = MAX_LINE_BYTES
"""The most that is read again when a crash starts: about 100 lines, for a dump under way."""

MAX_REPORT_LINES = 4000
"""A stack overflow prints about 1,000 frames."""

MAX_EPISODE_LINES = 2 * MAX_REPORT_LINES
MAX_EPISODE_BYTES = 2 * 1024 * 1024
"""What is held of a console whose dumps never stop overlapping."""

MAX_OPEN_DUMPS = 16
"""The console lock lets only a few CPUs overlap."""

MAX_HOSTS = 4096
"""Machines told apart in one syslog file or journal."""

MAX_SEARCH_LINES = 3000
"""A longer tangle keeps its greedy reading and is marked ambiguous: a search takes seconds."""
