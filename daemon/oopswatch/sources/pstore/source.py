"""Reads each dump once, in pstore itself or in the archive that systemd-pstore moves it to."""

import asyncio
import os
import socket
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from oopswatch.sources.base import BookmarkedStream, Console
from oopswatch.sources.pstore.dumps import (
    FILE_NAME,
    MAX_PART_BYTES,
    Part,
    PstoreDump,
    assemble,
    decode_part,
)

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
class PstoreSource:
    """This machine's pstore, or a folder of its files. Nothing is ever removed."""

    folder: Path | None = None
    path = None
    can_share = False

    @property
    def address(self) -> str:
        return f"pstore:{self.folder or ''}"

    async def follow(self, console: Console) -> None:
        if self.folder is None:
            console.identify(socket.gethostname())
        stream = await console.bookmarked(report_reboots=False)
        read: list[_DumpFile] = []
        while True:
            found, errors = await asyncio.to_thread(self._scan)
            if found != read:
                await console.clock.sleep(SETTLE_S)
                if found != (await asyncio.to_thread(self._scan))[0]:
                    continue
                parts, unreadable = await asyncio.to_thread(_read, found)
                await _feed_new(await asyncio.to_thread(assemble, parts), console, stream)
                read, errors = [] if unreadable else found, errors + unreadable
            if errors:
                console.set_state("down", _describe(errors[0]))
            else:
                console.set_state("up")
            await console.clock.sleep(RESCAN_S)

    def _scan(self) -> tuple[list[_DumpFile], list[OSError]]:
        """The files, newest first, and the folders that could not be listed."""
        folders = [self.folder] if self.folder else FOLDERS
        found: list[_DumpFile] = []
        errors: list[OSError] = []
        for folder in folders:
            try:
                found.extend(_walk(folder, MAX_DEPTH))
            except OSError as error:
                errors.append(error)
        if len(errors) < len(folders):  # Few machines have both.
            errors = [error for error in errors if not isinstance(error, FileNotFoundError)]
        return sorted(found, reverse=True)[:MAX_FILES], errors


def _walk(folder: Path, depth: int) -> Iterator[_DumpFile]:
    with os.scandir(folder) as entries:
        for entry in entries:
            with suppress(FileNotFoundError):
                if depth and entry.is_dir(follow_symlinks=False):
                    yield from _walk(Path(entry), depth - 1)
                elif FILE_NAME.fullmatch(entry.name) and entry.is_file():
                    yield _DumpFile(entry.stat().st_mtime, Path(entry), entry.stat().st_size)


def _read(found: list[_DumpFile]) -> tuple[list[Part], list[OSError]]:
    parts, errors, room = [], [], MAX_TOTAL_BYTES
    for each in found:
        try:
            with each.path.open("rb") as file:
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


async def _feed_new(
    runs: list[list[PstoreDump]], console: Console, stream: BookmarkedStream
) -> None:
    """Feed the dumps that are new. The bookmark lists the digests of those fed before."""
    seen = dict.fromkeys((stream.bookmark or "").split())
    stream.end_input()  # In case the last run stopped before it emitted a dump's crash.
    for run in runs:
        if not (new := [dump for dump in run if dump.digest not in seen]):
            continue
        seen.update(dict.fromkeys(dump.digest for dump in new))
        if unreadable := sum(dump.text is None for dump in new):
            console.lost_records("unreadable_record", unreadable)
        stream.set_origin(written_at=new[0].written_at)
        text = b"".join(dump.text or b"" for dump in new)
        await stream.feed(text, " ".join(list(seen)[-MAX_REMEMBERED:]))
        stream.end_input()


def _describe(error: OSError) -> str:
    if isinstance(error, PermissionError):
        return f"Not permitted to read {error.filename}: that takes root or CAP_DAC_READ_SEARCH"
    return f"{error.filename}: {error.strerror}"
