"""Reads saved logs from files, folders, pipes, compressed files and archives.

Logs are read as streams, in bounded memory, and nothing is unpacked to disk.
"""

from oopswatch.logfiles.reader import (
    STDIN,
    Log,
    OnError,
    find_files,
    read_file,
    read_logs,
    size_on_disk,
)

__all__ = ["STDIN", "Log", "OnError", "find_files", "read_file", "read_logs", "size_on_disk"]
