"""Puts a dump together from its files. It does no I/O."""

import hashlib
import re
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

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
    dumps = sorted(dumps_in(parts), key=lambda dump: (dump.count, dump.written_at))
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


def dumps_in(parts: Iterable[Part]) -> Iterable[PstoreDump]:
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
