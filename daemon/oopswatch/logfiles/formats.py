"""Telling a file's format by its first bytes, since a pipe has no suffix."""

import re

HEAD_BYTES = 2048
"""How many of them are needed."""

UNSUPPORTED = {
    "7z": "is a 7z archive: unpack it first",
    "rar": "is a RAR archive: unpack it first",
    **{
        name: f"is compressed with {name}: decompress it first"
        for name in ("lz4", "lz", "lzo", "Z")
    },
    "journal": "is a journal file: pipe it through journalctl --output=json --file",
    "unmarked utf-16": "is UTF-16 without a byte order mark: save it as UTF-8",
}
"""Logs come in these formats too, so they cannot be skipped."""

_MAY_BE_BINARY = re.compile(rb"\A(?:%PDF-|BZh[1-9]|\x1f\x8b|\x28\xb5)|[\x00-\x06]")

WIDE_TEXT = {
    "utf-32": re.compile(rb"\xff\xfe\0\0[^\0]\0\0\0|\0\0\xfe\xff"),
    "utf-16": re.compile(rb"(?s)(?:\xff\xfe[^\0]\0|\xfe\xff\0).{1,64}\0"),
    "unmarked utf-16": re.compile(rb"\0?(?:[\t-~]\0){32}"),
}
"""A byte order mark counts only before such text, since it may be a serial line's noise."""

_SHORT_SIGNATURES = ("bmp", "exe", "ico", "ps", "swf", "eot")
"""Two letters or a few NULs, with which a serial capture can start too."""

_AROUND_KERNELS = (
    (0, b"\x5d\x00\x00", "lzma"),
    (0, b"LPKSHHRH", "journal"),
    (0, (b"KDUMP   ", b"makedumpfile\0"), "vmcore"),
    (0, (b"070701", b"070702"), "cpio"),
    (0, (b"QFI\xfb", b"hsqs", b"XFSB", b"\xd0\x0d\xfe\xed", b"\x27\x05\x19\x56"), "image"),
    (4, b"zimg", "kernel"),
    (56, (b"ARM\x64", b"RSC\x05"), "kernel"),
    (510, b"\x55\xaa", "image"),
    (1080, b"\x53\xef", "image"),
)
"""Offsets and signatures of the formats that `filetype` does not know."""


def format_of(head: bytes) -> str | None:
    """A wide encoding, or a binary format's usual suffix. None for text, with or without noise."""
    if not _MAY_BE_BINARY.search(head):
        return None
    for encoding, start in WIDE_TEXT.items():
        if start.match(head):
            return encoding
    import filetype  # Slow to import, and most logs are plain.

    # Not audio or video: their signatures are as short as noise, and MP3's is also telnet's.
    known = filetype.archive_match(head) or filetype.image_match(head)
    own = (name for offset, magic, name in _AROUND_KERNELS if head.startswith(magic, offset))
    is_certain = known and known.extension not in _SHORT_SIGNATURES
    return str(known.extension) if is_certain else next(own, None)
