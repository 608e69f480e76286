"""File systems that shut down or go read-only."""

from dataclasses import replace

from oopswatch.kernel.events.crash import Severity
from oopswatch.kernel.linux import common, shapes
from oopswatch.kernel.linux.families.faults import DEVICE, fault, with_test_devices
from oopswatch.kernel.linux.grammar import many, opt, seq
from oopswatch.kernel.linux.schema import Blame, Family, Header, Patterns, Variant
from oopswatch.kernel.linux.shapes import Shape

_CAUSE = Shape("FILESYSTEM_CAUSE", is_commonplace=True, is_hint=True)
_ADVICE = Shape("FILESYSTEM_ADVICE")
_DISK_GONE = Shape("DISK_GONE", is_commonplace=True, is_hint=True)
_JOURNAL_LOST = Shape("JOURNAL_LOST", is_tail=True)

PATTERNS: Patterns = {
    _CAUSE: {
        r"EXT4-fs error \(device ": (
            "EXT4-fs error (device sdb1): ext4_lookup:1853: inode #2: comm ls: deleted inode"
        ),
        r"Aborting journal on device ": "Aborting journal on device sdb1-8.",
        r"BTRFS: error \(device ": (
            "BTRFS: error (device sdb1) in btrfs_commit_transaction:2536: errno=-5 IO failure"
        ),
        r"XFS \(\S+\): (?:[Mm]etadata (?:I/O|CRC) error|Metadata corruption|log I/O error)": (
            "XFS (sdb1): log I/O error -5"
        ),
    },
    _DISK_GONE: {
        r"device offline error, dev ": "device offline error, dev sdb, sector 2048 op 0x1:(WRITE)",
        r"\w+: detected capacity change ": "nvme0n1: detected capacity change from 1000215216 to 0",
    },
    _JOURNAL_LOST: {
        r"JBD2: I/O error when updating journal superblock": (
            "JBD2: I/O error when updating journal superblock for sdb1-8."
        ),
    },
    _ADVICE: {
        r"XFS \(\S+\): Please un?mount the filesystem": (
            "XFS (sdb1): Please unmount the filesystem and rectify the problem(s)"
        ),
    },
}

_STOP = Family(name="file system stop", grammar=many(_ADVICE), preamble=frozenset({_CAUSE}))
_SHUTDOWN = Family(
    name="file system shutdown",
    grammar=many(_ADVICE, _DISK_GONE, _JOURNAL_LOST),
    preamble=frozenset({_CAUSE, _DISK_GONE}),
)
_CORRUPTION = Family(
    name="file system corruption",
    grammar=seq(opt(common.DUMP_STACK), many(shapes.FRAME)),
    reporters=r"xfs_(?:error_report|corruption_error)$",
    calls_dump_stack=True,
)

_EXT4 = rf"EXT4-fs \({DEVICE}\): "
_F2FS = rf"F2FS-fs \({DEVICE}\): "
_XFS = rf"XFS \({DEVICE}\): "

_STOPPED = "The file system on {device} takes no more writes. Check it and its disk, then remount."
_REQUESTED = "A program asked the file system on {device} to shut down, as tests do."
_REQUESTED_OR_REMOVED = (
    "The file system on {device} shut down. Either a program asked for that, as tests do, "
    "or its disk was removed; the console shows no sign of a removal."
)


def _stop(
    title: str,
    pattern: str,
    trigger: str | tuple[str, ...],
    example: str,
    severity: Severity = "error",
) -> Header:
    return fault(
        "filesystem-error",
        severity,
        title,
        pattern=pattern,
        trigger=trigger,
        example=example,
        explanation=_REQUESTED if severity == "notice" else _STOPPED,
        family=_STOP,
    )


_EXT4_REQUEST = replace(
    _stop(
        "ext4: shut down on request",
        _EXT4 + "shut down requested",
        "shut down ",
        "EXT4-fs (sdb1): shut down requested (1)",
        "notice",
    ),
    aftermath="Remounting filesystem read-only",
)
_F2FS_REQUEST = _stop(
    "f2fs: shut down on request",
    _F2FS + r"Stopped filesystem due to reason: 1\b",
    "Stopped files",
    "F2FS-fs (sdb1): Stopped filesystem due to reason: 1",
    "notice",
)

_ON_REQUEST = (
    # Since 6.5 the removal of a disk asks for EXT4_GOING_FLAGS_NOLOGFLUSH too: see VARIANTS.
    replace(
        _EXT4_REQUEST,
        pattern=_EXT4 + r"shut down requested \(2\)",
        example="EXT4-fs (sdb1): shut down requested (2)",
        explanation=_REQUESTED_OR_REMOVED,
        family=_SHUTDOWN,
    ),
    _EXT4_REQUEST,
    # Bit 2 is SHUTDOWN_FORCE_UMOUNT. Older kernels say so in words.
    _stop(
        "XFS: shut down on request",
        _XFS + r"(?:User initiated shutdown.*|[\w /-]+ \(0x[4-7]\) detected at .*)Shutting down",
        "Shutting down f",
        "XFS (sdb1): Log I/O Error (0x6) detected at xfs_fs_goingdown+0x55/0x160 "
        "(fs/xfs/xfs_fsops.c:466).  Shutting down filesystem.",
        "notice",
    ),
    # Reason 0 is STOP_CP_REASON_SHUTDOWN, which a removal gives too. 1 is an injected fault.
    replace(
        _F2FS_REQUEST,
        pattern=_F2FS + r"Stopped filesystem due to reason: 0\b",
        example="F2FS-fs (sdb1): Stopped filesystem due to reason: 0",
        explanation=_REQUESTED_OR_REMOVED,
        family=_SHUTDOWN,
    ),
    _F2FS_REQUEST,
)

_FAILURES = (
    _stop(
        "ext4: file system went read-only",
        _EXT4 + "Remounting filesystem read-only",
        "Remounting f",
        "EXT4-fs (sdb1): Remounting filesystem read-only",
    ),
    _stop(
        "XFS: file system shut down",
        _XFS + "(?:.*Shutting down filesystem|Filesystem has been shut down due to)",
        ("Shutting down f", "shut down "),
        "XFS (sdb1): Filesystem has been shut down due to log error (0x2).",
    ),
    replace(
        _stop(
            "XFS: internal error in {function}",
            _XFS + "Internal error ",
            "Internal error",
            "XFS (sdb1): Internal error i != 1 at line 3305 of file fs/xfs/libxfs/xfs_btree.c.",
        ),
        explanation="XFS found corrupt metadata on {device}. Unmount it and run xfs_repair.",
        family=_CORRUPTION,
        blame=Blame.EVERY_TRACE,
        skip=_CORRUPTION.reporters,
    ),
    # Aborting a transaction also raises a WARN, before this line or after it.
    replace(
        _stop(
            "btrfs: file system went read-only",
            rf"BTRFS info \(device {DEVICE}(?::? state \w+)?\): forced readonly",
            "forced reado",
            "BTRFS info (device sdb1 state EA): forced readonly",
        ),
        related_folder="fs/btrfs",
    ),
    _stop(
        "f2fs: file system stopped",
        _F2FS + "(?:Stopped filesystem due to|Remounting filesystem read-only)",
        ("Stopped files", "Remounting f"),
        "F2FS-fs (sdb1): Stopped filesystem due to reason: 3",
    ),
)

HEADERS = (*_ON_REQUEST, *(each for header in _FAILURES for each in with_test_devices(header)))


def _removal(name: str, prefix: str, request: str) -> Variant:
    """A shutdown with a sign, before it or after it, that the file system's own disk is gone."""
    # Tests make these devices fail on purpose, and none can be removed while it is mounted.
    real = r"(?!loop|ram|nullb|dm-)"
    disk = r"(?P<disk>(?:s|x?v)d[a-z]+|\w+?\d(?=(?:p\d+)?\)))"
    shutdown = rf"^{prefix} \({real}(?={disk}){DEVICE}\): {request}"
    signs = (
        r"^device offline error, dev (?P=disk),",
        r"^(?P=disk): detected capacity change from \d+ to 0$(?!.*^(?P=disk): detected)",
        r"^JBD2: I/O error when updating journal superblock for (?P=device)-",
    )
    return Variant(
        of="filesystem-error",
        when=rf"(?ms)\A(?=.*?{shutdown}).*?(?:{'|'.join(signs)})",
        kind="filesystem-error",
        title=f"{name}: disk removed while mounted",
        blame=Blame.NOBODY,
        explanation="The disk under {device} failed or was unplugged. The file system shut down.",
        per_machine=True,
    )


VARIANTS = (
    _removal("ext4", "EXT4-fs", r"shut down requested \(2\)"),
    _removal("f2fs", "F2FS-fs", r"Stopped filesystem due to reason: 0\b"),
)
