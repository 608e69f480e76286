"""Reads saved logs from files, folders, pipes, compressed files and archives.

Logs are read as streams, and nothing is unpacked to disk. Each file is read, or reported.
"""

from oopswatch.logfiles.finding import STDIN, File, OnUnread, Unread, find_files
from oopswatch.logfiles.reader import Log, read_file

__all__ = ["STDIN", "File", "Log", "OnUnread", "Unread", "find_files", "read_file"]
