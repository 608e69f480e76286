"""The state folder: where it is, and which daemon owns it."""

import fcntl
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from oopswatch.store.errors import FolderInUse, StoreError

_NEEDED_BYTES = 256 * 1024
"""For SQLite's index of its log, and a first transaction."""


def default_state_folder() -> Path:
    """The folder that systemd made for the service, else the user's XDG state folder."""
    if from_systemd := os.environ.get("STATE_DIRECTORY"):
        return Path(from_systemd.split(":")[0])
    xdg = Path(os.environ.get("XDG_STATE_HOME", ""))
    return (xdg if xdg.is_absolute() else Path.home() / ".local" / "state") / "oopswatch"


@contextmanager
def owning(folder: Path) -> Iterator[None]:
    """Create the folder if need be, and keep other daemons out of it.

    The lock is on the folder itself: no file goes stale after a kill, and nobody can delete it.
    """
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except OSError as error:
        reason = "Not a directory" if isinstance(error, FileExistsError) else error.strerror
        raise StoreError(f"cannot use {folder} as the state folder: {reason}") from error
    try:
        _lock(descriptor, folder)
        yield
    finally:
        os.close(descriptor)


def why_unwritable(folder: Path) -> str | None:
    """Why a small file cannot be written to the folder; None if it can."""
    try:
        with tempfile.TemporaryFile(dir=folder) as trial:
            trial.write(bytes(_NEEDED_BYTES))
    except OSError as error:
        return f"cannot write to {folder}: {error.strerror}"
    return None


def _lock(descriptor: int, folder: Path) -> None:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise FolderInUse(
            f"another oopswatch is already using {folder}: stop it, or choose another --state"
        ) from None
    except OSError as error:
        raise StoreError(f"cannot lock {folder}: {error.strerror}") from error
