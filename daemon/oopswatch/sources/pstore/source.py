"""Reads each dump once, in pstore itself or in the archive that systemd-pstore moves it to."""

import os
import re
import socket
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from oopswatch.sources.base import Console, LiveStream
from oopswatch.sources.pstore.dumps import (
    FILE_NAME,
    KDUMP_FILE_NAME,
    MAX_PART_BYTES,
    Part,
    PstoreDump,
    assemble,
    decode_part,
    dumps_in,
)
from oopswatch.sources.threads import in_thread

FOLDERS = (Path("/sys/fs/pstore"), Path("/var/lib/systemd/pstore"))
"""In the order in which files move, so that a scan cannot miss one on its way."""

RESCAN_S = 5.0
"""pstore has no inotify, and a backend's module may be loaded at any time."""

SETTLE_S = 0.1
"""A dump's files appear one by one, so they are read once none has appeared for this long."""

MAX_FILES = 2000
MAX_TOTAL_BYTES = 64 * 1024 * 1024
"""The newest files are read, up to this: years of crashes."""

MAX_REMEMBERED = 2 * MAX_FILES
MAX_DEPTH = 2
"""systemd-pstore files EFI records under TIME/COUNT/."""


@dataclass(frozen=True, slots=True, order=True)
class _DumpFile:
    written_at: float
    path: Path
    size: int


@dataclass(frozen=True, slots=True)
class DumpSource:
    """Folders of pstore's files, or of kdump's. Nothing is ever removed."""

    address: str
    folders: tuple[Path, ...]
    host: str | None = None
    is_optional: bool = False
    """Whether it is no failure that none of the folders exists."""
    kdump: bool = False
    path = None

    @classmethod
    def of_pstore(cls, folder: Path | None) -> "DumpSource":
        """A folder of pstore's files, or else this machine's pstore."""
        if folder:
            return cls(f"pstore:{folder}", (folder,))
        return cls("pstore:", FOLDERS, socket.gethostname())

    async def follow(self, console: Console) -> None:
        if self.host:
            console.identify(self.host)
        stream = await console.live(bookmarked=True)
        read: list[_DumpFile] = []
        while True:
            found, errors = await in_thread(self._scan)
            if found != read:
                await console.clock.sleep(SETTLE_S)
                if found != (await in_thread(self._scan))[0]:
                    continue
                parts, unreadable = await in_thread(_read, found)
                await _feed_new(await in_thread(assemble, parts), console, stream)
                read, errors = [] if unreadable else found, errors + unreadable
            if errors:
                console.set_state("down", _describe(errors[0]))
            else:
                console.set_state("up")
            await console.clock.sleep(RESCAN_S)

    def digests(self) -> list[str]:
        """Those of the readable dumps that are there now. It blocks."""
        parts, _ = _read(self._scan()[0])
        return [dump.digest for dump in dumps_in(parts) if dump.text]

    def _scan(self) -> tuple[list[_DumpFile], list[OSError]]:
        """The files, newest first, and the folders that could not be listed."""
        folders, name = self.folders, KDUMP_FILE_NAME if self.kdump else FILE_NAME
        found: list[_DumpFile] = []
        errors: list[OSError] = []
        for folder in folders:
            try:
                found.extend(_walk(folder, name, MAX_DEPTH))
            except OSError as error:
                errors.append(error)
        if self.is_optional or len(errors) < len(folders):  # Few machines have both.
            errors = [error for error in errors if not isinstance(error, FileNotFoundError)]
        return sorted(found, reverse=True)[:MAX_FILES], errors


def _walk(folder: Path, name: re.Pattern[str], depth: int) -> Iterator[_DumpFile]:
    with os.scandir(folder) as entries:
        for entry in entries:
            with suppress(FileNotFoundError):
                owner = entry.stat(follow_symlinks=False).st_uid
                if name is KDUMP_FILE_NAME and owner not in (0, os.geteuid()):
                    continue  # On Ubuntu, anybody can write to /var/crash.
                if depth and entry.is_dir(follow_symlinks=False):
                    yield from _walk(Path(entry), name, depth - 1)
                elif name.fullmatch(entry.name) and entry.is_file() and entry.stat().st_size:
                    yield _DumpFile(entry.stat().st_mtime, Path(entry), entry.stat().st_size)


def _read(found: list[_DumpFile]) -> tuple[list[Part], list[OSError]]:
    parts, errors, room = [], [], MAX_TOTAL_BYTES
    for each in found:
        try:
            with each.path.open("rb") as file:
                if KDUMP_FILE_NAME.fullmatch(each.path.name):  # The crash is at its end.
                    file.seek(max(each.size - MAX_PART_BYTES, 0))
                stored = file.read(MAX_PART_BYTES + 1)
        except FileNotFoundError:  # It has just been moved. The next scan has the dump whole.
            return [], []
        except OSError as error:
            errors.append(error)
            continue
        parts.append(part := decode_part(each.path.name, each.written_at, stored))
        if (room := room - len(part.text or stored)) <= 0:
            break
    return parts, errors


async def _feed_new(runs: list[list[PstoreDump]], console: Console, stream: LiveStream) -> None:
    """Feed the dumps that are new. The bookmark lists the digests of those fed before."""
    seen = dict.fromkeys((stream.bookmark or "").split())
    stream.end_input()  # In case the last run stopped before it emitted a dump's crash.
    for run in runs:
        if not (new := [dump for dump in run if dump.digest not in seen]):
            continue
        seen.update(dict.fromkeys(dump.digest for dump in new))
        if unreadable := sum(dump.text is None for dump in new):
            console.lost("unreadable_record", unreadable)
        stream.set_origin(written_at=new[0].written_at)
        text = b"".join(dump.text or b"" for dump in new)
        await stream.feed(text, " ".join(list(seen)[-MAX_REMEMBERED:]))
        stream.end_input()


def _describe(error: OSError) -> str:
    if isinstance(error, PermissionError):
        return f"Not permitted to read {error.filename}: that takes root or CAP_DAC_READ_SEARCH"
    return f"{error.filename}: {error.strerror}"
