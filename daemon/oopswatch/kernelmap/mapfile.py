"""The file format of a map: a sorted table of names, stored by column in compressed blocks.

    magic | format (u32) | CRC-32 of the rest (u32) | sections, each its size (u32) and its bytes

A column takes two sections, the offsets of its blocks and the blocks. A block is a few rows of
UTF-8 text, separated by NUL and deflated, so one look-up unpacks about a kilobyte.

A row refers to a name or a path by a *key*: the character whose code is its row number plus two.
A list of keys is thus a string, which is small in the file and in memory, and quick to search.
"""

import json
import mmap
import struct
import sys
import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property, lru_cache
from itertools import accumulate
from pathlib import Path

from msgspec import Struct

from oopswatch.kernelmap.maintainers import Maintainers, Section
from oopswatch.kernelmap.names import Linkage, Node, Users
from oopswatch.kernelmap.services import users_of

FORMAT = 1
MAX_NAMES = sys.maxunicode - 1
"""As many as there are keys. Two releases of Linux have about 700,000."""

_MAGIC = b"oopswatch map\n\0\0"
_HEADER = struct.Struct(f"<{len(_MAGIC)}sII")
_SIZE = struct.Struct("<I")
_SPAN = struct.Struct("<II")
_RAW_DEFLATE = -15
_DIVIDER = "\1"
"""In a row of calls, it stands before those that always leave a frame."""
_FIRST_KEY = 2

_NAME_ROWS = 128
_ROWS = 64
"""Rows in a block. Larger blocks compress better, and take longer to unpack."""
_AROUND = 4
_LINKAGES = tuple(Linkage)
_ONLY_IN_A_KERNEL = "start_kernel"
_CACHED_BLOCKS = 512
_CACHED_ROWS = 4096
"""For each column. Together they hold the caches of a map to about 6 MB."""


class MapError(ValueError):
    """A map cannot be read or built. The message names the file and says what to do."""


class Entry(Struct, frozen=True, gc=False):
    """What a map says of one name, apart from its calls and slots."""

    linkage: Linkage
    popularity: int
    """The bit length of `Node.references`."""
    files: tuple[str, ...]


def encode(graph: Mapping[str, Node], sections: Sequence[Section]) -> bytes:
    """The content of a map file. The same graph always gives the same bytes."""
    if len(graph) > MAX_NAMES:
        raise MapError(f"A map holds at most {MAX_NAMES:,} names: index fewer trees into each.")
    names = sorted(graph)
    paths = sorted({path for node in graph.values() for path in node.files})
    keys = {name: chr(_FIRST_KEY + row) for row, name in enumerate(names)}
    path_keys = {path: chr(_FIRST_KEY + row) for row, path in enumerate(paths)}
    nodes = [graph[name] for name in names]

    def joined(keys: Mapping[str, str], listed: Iterable[str]) -> str:
        return "".join(sorted(keys[each] for each in listed))

    def calls(node: Node) -> str:
        framed = joined(keys, set(node.calls).difference(node.frameless_calls))
        return joined(keys, node.frameless_calls) + (framed and _DIVIDER + framed)

    entries = [
        chr(1 + node.linkage + len(Linkage) * node.references.bit_length())
        + joined(path_keys, node.files)
        for node in nodes
    ]
    users = users_of(graph, Maintainers(sections))
    parts = [
        _pack(names[::_NAME_ROWS]),
        _pack([json.dumps(sections)]),
        *_pack_column(names, _NAME_ROWS),
        *_pack_column(entries, _NAME_ROWS),
        *_pack_column([joined(keys, node.slots) for node in nodes], _NAME_ROWS),
        *_pack_column([calls(node) for node in nodes], _ROWS),
        *_pack_column(paths, _ROWS),
        *_pack_column(
            [bytes(1 + n for n in users.get(name, ())).decode() for name in names], _NAME_ROWS
        ),
    ]
    body = b"".join(_SIZE.pack(len(part)) + part for part in parts)
    return _HEADER.pack(_MAGIC, FORMAT, zlib.crc32(body)) + body


class MapFile:
    """One map, checked whole when it is opened, then read through memory mapping."""

    def __init__(self, path: Path) -> None:
        self.checksum, body = _open(path)
        sections = _sections(body)
        self._first_names = _unpack(next(sections)).split("\0")
        self._packed_maintainers = next(sections)
        self._names = _Column(sections, _NAME_ROWS)
        self._entries = _Column(sections, _NAME_ROWS)
        self.name = self._names.row
        """The name that a key stands for."""
        self.slots = _Column(sections, _NAME_ROWS).row
        """The keys of the slots that a key's function is put into."""
        self._calls = _Column(sections, _ROWS)
        self.frameless_calls = lru_cache(_CACHED_ROWS)(self._frameless_calls)
        self._paths = _Column(sections, _ROWS)
        # A map is whole without this last column: its functions then count as no services.
        rest = list(sections)
        self._users = _Column(iter(rest), _NAME_ROWS) if rest else None

    def key(self, name: str) -> str:
        """The name's key, or the empty string if the map lacks the name."""
        number = bisect_right(self._first_names, name) - 1
        if number < 0 or not name:
            return ""
        block = self._names.block(number)
        at = block.find(b"\0%b\0" % name.encode(errors="replace"))
        return chr(_FIRST_KEY + number * _NAME_ROWS + block.count(0, 0, at)) if at >= 0 else ""

    def around(self, name: str) -> list[str]:
        """The names that sort next to one, which start most like it."""
        number = max(bisect_right(self._first_names, name) - 1, 0)
        block = self._names.block(number)[1:-1].decode().split("\0")
        at = bisect_left(block, name)
        return block[max(at - _AROUND, 0) : at + _AROUND]

    def calls(self, key: str) -> str:
        """The keys of what a function calls."""
        return self._calls.read(key).replace(_DIVIDER, "")

    def _frameless_calls(self, key: str) -> str:
        """The keys of what a function can call without leaving a frame of its own."""
        return self._calls.read(key).partition(_DIVIDER)[0]

    def entry(self, key: str) -> Entry:
        """How and where a key's function is defined."""
        row = self._entries.read(key)
        popularity, linkage = divmod(ord(row[0]) - 1, len(_LINKAGES))
        return Entry(_LINKAGES[linkage], popularity, tuple(map(self._paths.row, row[1:])))

    def users(self, key: str) -> Users:
        """How widely a key's function is used."""
        return _users(self._users.read(key) if self._users else "")

    @cached_property
    def is_kernel(self) -> bool:
        """Whether the map is of a whole kernel, and not of a driver."""
        key = self.key(_ONLY_IN_A_KERNEL)
        return bool(key and self.entry(key).files)

    @cached_property
    def maintainers(self) -> Maintainers:
        """The sections of the trees' MAINTAINERS files."""
        text = _unpack(self._packed_maintainers)
        return Maintainers(Section(*fields) for fields in json.loads(text))


class _Column:
    """Rows of text, unpacked a block at a time."""

    def __init__(self, sections: Iterator[memoryview], rows_per_block: int) -> None:
        self._offsets, self._blocks = next(sections), next(sections)
        self._rows_per_block = rows_per_block
        self.block = lru_cache(_CACHED_BLOCKS)(self._block)
        self.row = lru_cache(_CACHED_ROWS)(self.read)

    def _block(self, number: int) -> bytes:
        """Its rows, each between two NULs."""
        start, end = _SPAN.unpack_from(self._offsets, number * _SIZE.size)
        return b"\0%b\0" % zlib.decompress(self._blocks[start:end], _RAW_DEFLATE)

    def read(self, key: str) -> str:
        """A key's row. `row` also caches it."""
        number, at = divmod(ord(key) - _FIRST_KEY, self._rows_per_block)
        return self.block(number).split(b"\0", at + 2)[at + 1].decode("utf-8", "surrogatepass")


@cache
def _users(row: str) -> Users:
    return Users(*(ord(each) - 1 for each in row))


def _pack(rows: Sequence[str]) -> bytes:
    return zlib.compress("\0".join(rows).encode(errors="surrogatepass"), 9, _RAW_DEFLATE)


def _unpack(block: memoryview) -> str:
    return zlib.decompress(block, _RAW_DEFLATE).decode(errors="surrogatepass")


def _pack_column(rows: Sequence[str], size: int) -> tuple[bytes, bytes]:
    blocks = [_pack(rows[start : start + size]) for start in range(0, len(rows), size)]
    return b"".join(map(_SIZE.pack, accumulate(map(len, blocks), initial=0))), b"".join(blocks)


def _sections(body: memoryview) -> Iterator[memoryview]:
    while body:
        end = _SIZE.size + _SIZE.unpack_from(body)[0]
        yield body[_SIZE.size : end]
        body = body[end:]


def _open(path: Path) -> tuple[int, memoryview]:
    """The checksum of a sound map, and what follows its header."""
    try:
        with path.open("rb") as file:
            header = file.read(_HEADER.size)
            if len(header) < _HEADER.size or not header.startswith(_MAGIC):
                raise MapError(f"{path} is not a kernel map. `oopswatch index` makes one.")
            body = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))[_HEADER.size :]
    except OSError as error:
        raise MapError(f"Cannot read the kernel map {path}: {error.strerror}.") from error
    _, version, checksum = _HEADER.unpack(header)
    if version > FORMAT:
        raise MapError(
            f"The kernel map {path} has format {version}, and this oopswatch reads format "
            f"{FORMAT}. Upgrade oopswatch, or build the map again with this `oopswatch index`."
        )
    if version != FORMAT or not body or zlib.crc32(body) != checksum:
        raise MapError(f"The kernel map {path} is damaged. Build it again with `oopswatch index`.")
    return checksum, body
