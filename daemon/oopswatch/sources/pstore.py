"""`pstore:`, and kdump for `host:`: the logs that a crashing kernel saved for the next boot.

Each dump is put together from its files and read once, in pstore itself or in the archive that
systemd-pstore moves it to.
"""

import hashlib
import os
import re
import socket
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from oopswatch.sources.base import Console, LiveStream
from oopswatch.sources.threads import in_thread

MAX_PART_BYTES = 8 * 1024 * 1024
"""Also once inflated. A dump is 10 kB by default, and ramoops records are rarely above 256 kB."""

FILE_NAME = re.compile(r"dmesg-(?P<backend>[\w.-]+)-(?P<id>\d+)(?P<compressed>\.enc\.z)?")
KDUMP_FILE_NAME = re.compile(r"vmcore-dmesg\.txt|dmesg\.\d+")
"""Red Hat's and Debian's. Such a file is a whole dump."""

_HEADING = re.compile(
    rb"(?:[A-Za-z]+: Total \d+ times\n)?"  # pstore/blk puts this line first.
    rb"(?P<reason>[A-Za-z]+)#(?P<count>\d{1,9}) Part(?P<part>\d{1,9})\r?\n"
)
_ECC_TRAILER = re.compile(
    rb"\n(?:ECC: )?(?:No errors detected|\d+ Corrected bytes, \d+ unrecoverable blocks)\n\Z"
)
"""What ramoops appends to each file when `ramoops.ecc` is set."""

_OVERLAP_LINES = 4
"""A dump continues another if it contains this many of that one's last lines."""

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


@dataclass(frozen=True, slots=True)
class PstoreDump:
    """The end of the kernel's log at one oops or panic."""

    digest: str
    """Identifies the dump, wherever its files are moved and even if older parts are lost."""
    count: int
    """1 for the first dump of a boot, and so on."""
    written_at: float
    text: bytes | None
    """None if it cannot be decompressed, or is too long."""


class Part(NamedTuple):
    """One file of a dump."""

    series: tuple[str, bytes, int]
    """The backend, the reason and the count."""
    id: int
    number: int
    written_at: float
    text: bytes | None
    digest: str


def assemble(parts: Iterable[Part]) -> list[list[PstoreDump]]:
    """The dumps, oldest first, in lists of those that continue one another, without overlaps."""
    dumps = sorted(_dumps(parts), key=lambda dump: (dump.count, dump.written_at))
    runs: list[list[PstoreDump]] = []
    endings: list[bytes] = []
    for dump in dumps:
        text = dump.text or b""
        for index, (run, ending) in enumerate(zip(runs, endings, strict=True)):
            if ending and run[-1].count < dump.count and ending in text:
                run.append(replace(dump, text=text.partition(ending)[2]))
                endings[index] = _ending(text)
                break
        else:
            runs.append([dump])
            endings.append(_ending(text))
    return sorted(runs, key=lambda run: run[0].written_at)


def _ending(text: bytes) -> bytes:
    return b"".join(text.splitlines(keepends=True)[-_OVERLAP_LINES:])


def _dumps(parts: Iterable[Part]) -> Iterable[PstoreDump]:
    # A file that systemd-pstore is just moving is in both places.
    unique = {part.digest: part for part in parts}
    groups: list[list[Part]] = []
    # A dump's parts are written with rising ids and numbers, and the first has the newest text.
    for part in sorted(unique.values(), key=lambda part: (part.series, part.id)):
        if groups and groups[-1][-1].series == part.series and groups[-1][-1].number < part.number:
            groups[-1].append(part)
        else:
            groups.append([part])
    for newest, *older in groups:
        text = b"".join(part.text or b"" for part in (*reversed(older), newest))
        yield PstoreDump(newest.digest, newest.series[2], newest.written_at, newest.text and text)


def decode_part(file_name: str, written_at: float, stored: bytes) -> Part:
    """Decode one of pstore's files, or of kdump's."""
    if not (name := FILE_NAME.fullmatch(file_name)):
        digest = hashlib.sha256(stored).hexdigest()[:16]
        return Part((digest, b"", 0), 0, 1, written_at, stored + b"\n", digest)
    content = _inflate(stored) if name["compressed"] else stored
    if content and len(content) > MAX_PART_BYTES:
        content = None
    digest = hashlib.sha256(name["id"].encode() + (content or stored)).hexdigest()[:16]
    series, number = (name["backend"], b"", 0), 1
    if content and (heading := _HEADING.match(content)):
        series = (name["backend"], heading["reason"], int(heading["count"]))
        number, content = int(heading["part"]), content[heading.end() :]
    content = content and _ECC_TRAILER.sub(b"", content)
    if content and not content.endswith(b"\n"):
        content += b"\n"
    return Part(series, int(name["id"]), number, written_at, content, digest)


def _inflate(content: bytes) -> bytes | None:
    """Decompress a record that the kernel left compressed, if it used deflate, its default."""
    try:
        return zlib.decompressobj(-zlib.MAX_WBITS).decompress(content, MAX_PART_BYTES + 1) or None
    except zlib.error:
        return None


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
    can_share = False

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
        return [dump.digest for dump in _dumps(parts) if dump.text]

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
