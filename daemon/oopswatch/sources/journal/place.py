"""How far a journal has been read.

journalctl orders the entries of unrelated files by the wall clock, so one cursor would pass over a
boot whose clock is behind. The place is therefore kept by boot.
"""

from collections.abc import Iterable, Set

from oopswatch.sources.journal.entries import boot_of

OPEN_BOOTS = 4
"""The latest boots, whose late entries are still looked for."""

_READ = "read="
_ID_CHARS = 10


class JournalPlace:
    """The cursor in each of the latest boots, and which boots have been read."""

    def __init__(self, bookmark: str | None) -> None:
        cursors, has_list, read = (bookmark or "").partition(_READ)
        self.cursors = {boot_of(each): each for each in cursors.split() if "=" in each}
        self._read = set(read.split())
        self.is_complete = bool(has_list) or not self.cursors
        """False if it is a lone cursor, before which every boot counts as read."""

    @property
    def bookmark(self) -> str:
        """The place as text."""
        return " ".join([*self.cursors.values(), _READ, *sorted(self._read)])

    @property
    def latest(self) -> str | None:
        """The cursor of the entry that was read last."""
        return next(reversed(self.cursors.values()), None)

    def unread(self, boots: Set[str]) -> list[str]:
        """Those of the boots of which nothing has been read."""
        return sorted(boot for boot in boots if boot[:_ID_CHARS] not in self._read)

    def is_closed(self, boot: str | None) -> bool:
        """Whether a boot was read, and is not one of the latest."""
        return boot not in self.cursors and (boot or "")[:_ID_CHARS] in self._read

    def advance(self, cursor: str) -> None:
        """Note that the entry at a cursor has been read."""
        boot = boot_of(cursor)
        self.cursors.pop(boot, None)
        self.cursors = dict([*self.cursors.items(), (boot, cursor)][-OPEN_BOOTS:])
        self.pass_over([boot] if boot else [])

    def pass_over(self, boots: Iterable[str]) -> None:
        """Count these boots as read."""
        self._read.update(boot[:_ID_CHARS] for boot in boots)

    def keep_only(self, boots: Set[str]) -> None:
        """Forget the boots that have left the journal."""
        self._read &= {boot[:_ID_CHARS] for boot in (*boots, *filter(None, self.cursors))}
