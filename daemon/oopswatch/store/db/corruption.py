"""Finding a database damaged, and putting a sound one in its place. The old one is kept."""

import os
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

import structlog

from oopswatch.store.db.database import explained, inspect
from oopswatch.store.db.salvage import has_garbled_values, salvage
from oopswatch.store.errors import StoreDamaged

_PREFIX = "damaged-"
_SUFFIXES = ("", "-wal", "-shm", "-journal")

log = structlog.get_logger()


def check(db: sqlite3.Connection) -> None:
    """Read every page, and raise StoreDamaged if one is malformed."""
    (verdict,) = db.execute("PRAGMA quick_check(1)").fetchone()
    if verdict != "ok":
        raise StoreDamaged(verdict)


def is_damaged(path: Path) -> bool:
    """Whether a full check, of long values too, confirms the damage that a query suggested."""
    try:
        with explained(path), closing(inspect(path)) as db:
            is_sound = db.execute("PRAGMA integrity_check(1)").fetchone()[0] == "ok"
            has_uuid = is_sound and db.execute("SELECT uuid FROM store").fetchone()
            return not has_uuid or has_garbled_values(db)
    except StoreDamaged:
        return True


def replace(path: Path, uuid: str | None = None) -> None:
    """Set the database aside, and put its readable rows in its place. It must be closed."""
    draft = _draft_of(path)
    with explained(path):
        _discard(draft)
        try:
            incomplete = salvage(path, draft, uuid)
        except Exception:
            _discard(draft)
            raise
        folder = _swap(path, draft)
    log.error("a damaged database was set aside", folder=str(folder), lost_rows_of=incomplete)


def finish_replacing(path: Path) -> None:
    """Complete a `replace` that was killed. Its draft is whole once the database has moved."""
    if not path.exists() and _draft_of(path).exists():
        _swap(path, _draft_of(path))


def set_aside_in(folder: Path) -> list[Path]:
    """Where the damaged databases are kept, the oldest first."""
    return sorted(folder.glob(f"{_PREFIX}*/"))


def _swap(path: Path, draft: Path) -> Path:
    stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    folder = Path(tempfile.mkdtemp(prefix=f"{_PREFIX}{stamp}-", dir=path.parent))
    for file in filter(Path.exists, _files_of(path)):
        file.rename(folder / file.name)
    draft.rename(path)
    for changed in (folder, path.parent):
        descriptor = os.open(changed, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    return folder


def _discard(draft: Path) -> None:
    for file in _files_of(draft):
        file.unlink(missing_ok=True)


def _draft_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.draft")


def _files_of(database: Path) -> list[Path]:
    return [Path(f"{database}{suffix}") for suffix in _SUFFIXES]
