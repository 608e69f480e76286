"""The sources that were announced as down, so that a restart does not announce them again."""

from collections.abc import Iterable
from sqlite3 import Connection


def announced(db: Connection) -> set[str]:
    """Their addresses."""
    return {source for (source,) in db.execute("SELECT source FROM outages")}


def begin(db: Connection, source: str) -> None:
    """Note an announcement."""
    db.execute("INSERT OR IGNORE INTO outages (source) VALUES (?)", (source,))


def end(db: Connection, sources: Iterable[str]) -> None:
    """Let these sources be announced again."""
    db.executemany("DELETE FROM outages WHERE source = ?", ((source,) for source in sources))
