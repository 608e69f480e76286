"""File systems that shut down or go read-only."""

from dataclasses import replace

from oopswatch.kernel.crash import Severity
from oopswatch.kernel.linux import common, shapes
from oopswatch.kernel.linux.families.faults import DEVICE, fault, with_test_devices
from oopswatch.kernel.linux.grammar import many, opt, seq
from oopswatch.kernel.linux.schema import Blame, Family, Header, Patterns
from oopswatch.kernel.linux.shapes import Shape

_CAUSE = Shape("FILESYSTEM_CAUSE", is_commonplace=True, is_hint=True)
_ADVICE = Shape("FILESYSTEM_ADVICE")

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
    _ADVICE: {
        r"XFS \(\S+\): Please un?mount the filesystem": (
            "XFS (sdb1): Please unmount the filesystem and rectify the problem(s)"
        ),
    },
}

_STOP = Family(name="file system stop", grammar=many(_ADVICE), preamble=frozenset({_CAUSE}))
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


_ON_REQUEST = (
    _stop(
        "ext4: shut down on request",
        _EXT4 + "shut down requested",
        "shut down ",
        "EXT4-fs (sdb1): shut down requested (2)",
        "notice",
    ),
    # Bit 2 is SHUTDOWN_FORCE_UMOUNT. Older kernels say so in words.
    _stop(
        "XFS: shut down on request",
        _XFS + r"(?:User initiated shutdown.*|[\w /-]+ \(0x[4-7]\) detected at .*)Shutting down",
        "Shutting down f",
        "XFS (sdb1): Log I/O Error (0x6) detected at xfs_fs_goingdown+0x55/0x160 "
        "(fs/xfs/xfs_fsops.c:466).  Shutting down filesystem.",
        "notice",
    ),
    # STOP_CP_REASON_SHUTDOWN and STOP_CP_REASON_FAULT_INJECT.
    _stop(
        "f2fs: shut down on request",
        _F2FS + r"Stopped filesystem due to reason: [01]\b",
        "Stopped files",
        "F2FS-fs (sdb1): Stopped filesystem due to reason: 0",
        "notice",
    ),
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
