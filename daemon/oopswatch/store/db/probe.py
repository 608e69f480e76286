"""Proof that the store still works, for a watchdog."""

from sqlite3 import Connection


def touch(db: Connection) -> None:
    """Write one page and change nothing. An empty transaction would never reach the disk."""
    db.execute(f"PRAGMA user_version = {version(db):d}")


def version(db: Connection) -> int:
    """The cheapest read there is."""
    return int(db.execute("PRAGMA user_version").fetchone()[0])
