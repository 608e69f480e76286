"""`journal:`, the kernel's entries in systemd's journal, as journalctl gives them."""

from oopswatch.sources.journal.source import JournalFolder, JournalSource

__all__ = ["JournalFolder", "JournalSource"]
