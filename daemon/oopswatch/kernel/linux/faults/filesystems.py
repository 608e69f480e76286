"""File systems that shut down, go read-only or lose their server."""

from dataclasses import replace

from oopswatch.kernel.events.crash import Severity
from oopswatch.kernel.linux import common, shapes
from oopswatch.kernel.linux.faults.header import ADVICE, DEVICE, fault, with_test_devices
from oopswatch.kernel.linux.grammar import many, opt, seq
from oopswatch.kernel.linux.schema import Blame, Family, Header, Patterns, StackStart, Variant
from oopswatch.kernel.linux.shapes import Shape

_CAUSE = shapes.Hint("FILESYSTEM_CAUSE", is_commonplace=True)
_DISK_GONE = shapes.Hint("DISK_GONE", is_commonplace=True)
_JOURNAL_LOST = Shape("JOURNAL_LOST", is_tail=True)

PATTERNS: Patterns = {
    _CAUSE: {
        r"EXT4-fs error \(device ": (
            "EXT4-fs error (device sdb1): ext4_lookup:1853: inode #2: comm ls: deleted inode"
        ),
        r"(?:ex)?FAT-fs \(\S+\): error, ": "FAT-fs (sdb1): error, fat_get_cluster: invalid chain",
        r"BTRFS critical \(device .* has gone missing": (
            "BTRFS critical (device sdb1): btrfs device id 1 has gone missing"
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
        r"mmc\d+: card \w+ removed": "mmc0: card aaaa removed",
        r"\w+: detected capacity change ": "nvme0n1: detected capacity change from 1000215216 to 0",
    },
    _JOURNAL_LOST: {
        r"JBD2: I/O error when updating journal superblock": (
            "JBD2: I/O error when updating journal superblock for sdb1-8."
        ),
    },
    ADVICE: {
        r"XFS \(\S+\): Please un?mount the filesystem": (
            "XFS (sdb1): Please unmount the filesystem and rectify the problem(s)"
        ),
    },
}

_STOP = Family(name="file system stop", grammar=many(ADVICE), preamble=frozenset({_CAUSE}))
SHUTDOWN = Family(
    name="file system shutdown",
    grammar=many(ADVICE, _DISK_GONE, _JOURNAL_LOST),
    preamble=frozenset({_CAUSE, _DISK_GONE}),
)
_CORRUPTION = Family(
    name="file system corruption",
    grammar=seq(opt(common.DUMP_STACK), many(shapes.FRAME)),
    reporters=r"xfs_(?:error_report|corruption_error)$",
    stack_start=StackStart.DUMP_STACK,
)

_EXT4 = rf"EXT4-fs \({DEVICE}\): "
_F2FS = rf"F2FS-fs \({DEVICE}\): "
_BTRFS = rf"BTRFS \w+ \(device {DEVICE}(?::? state \w+)?\): "
_XFS = rf"XFS \({DEVICE}\): "

_READ_ONLY = "Remounting filesystem read-only"

_STOPPED = "The file system on {device} takes no more writes. Check it and its disk, then remount."
REQUESTED = "A program asked the file system on {device} to shut down, as tests do."
_UNEXPLAINED = (
    "The file system on {device} shut down: its disk was removed, or a program asked for that."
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
        explanation=REQUESTED if severity == "notice" else _STOPPED,
        family=_STOP,
    )


def _shutdown(name: str, pattern: str, trigger: str, example: str) -> Header:
    """A shutdown that the loss of a disk and a test's ioctl both announce in the same words."""
    header = _stop(f"{name}: file system shut down", pattern, trigger, example)
    return replace(header, explanation=_UNEXPLAINED, family=SHUTDOWN, aftermath=_READ_ONLY)


_SHUTDOWNS = (
    # Since 6.5 the removal of a disk asks for EXT4_GOING_FLAGS_NOLOGFLUSH too.
    _shutdown(
        "ext4",
        _EXT4 + r"shut down requested \(2\)",
        "shut down ",
        "EXT4-fs (sdb1): shut down requested (2)",
    ),
    _shutdown(
        "f2fs",
        _F2FS + r"Stopped filesystem due to reason: 0\b",
        "Stopped files",
        "F2FS-fs (sdb1): Stopped filesystem due to reason: 0",
    ),
    _shutdown(
        "btrfs",
        _BTRFS + "emergency shutdown",
        "emergency ",
        "BTRFS critical (device sdb1 state E): emergency shutdown",
    ),
)

_ON_REQUEST = (
    replace(
        _stop(
            "ext4: shut down on request",
            _EXT4 + r"shut down requested \([01]\)",
            "shut down ",
            "EXT4-fs (sdb1): shut down requested (1)",
            "notice",
        ),
        aftermath=_READ_ONLY,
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
    # Reason 1 is an injected fault.
    _stop(
        "f2fs: shut down on request",
        _F2FS + r"Stopped filesystem due to reason: 1\b",
        "Stopped files",
        "F2FS-fs (sdb1): Stopped filesystem due to reason: 1",
        "notice",
    ),
)

_FAILURES = (
    _stop(
        "ext4: file system went read-only",
        _EXT4 + _READ_ONLY,
        "emounting f",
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
            _BTRFS + "forced readonly",
            "forced reado",
            "BTRFS info (device sdb1 state EA): forced readonly",
        ),
        related_folder="fs/btrfs",
    ),
    _stop(
        "f2fs: file system stopped",
        _F2FS + "(?:Stopped filesystem due to|Remounting filesystem read-only)",
        ("Stopped files", "emounting f"),
        "F2FS-fs (sdb1): Stopped filesystem due to reason: 3",
    ),
    # Any other file system, in the tree or not, that names itself and its disk in the usual way.
    _stop(
        "{filesystem}: file system went read-only",
        rf"(?P<filesystem>[A-Za-z]\w{{1,15}})(?:-fs)?(?: \w+)?:? \((?:device )?{DEVICE}[^)]*\).*"
        r"(?i:(?:remounting (?:filesystem )?|has been set |switched to |emergency )read[ -]only)",
        ("emounting f", "g read-only", "set read-only", "d to read-only", "emergency "),
        "FAT-fs (sdb1): Filesystem has been set read-only",
    ),
    # These go read-only by default, but say so without naming the disk, or only when debugging.
    _stop(
        "{filesystem}: file system error",
        rf"(?P<filesystem>NILFS|OCFS2)(?: error|: ERROR) \(device {DEVICE}\)",
        ("NILFS error", "ERROR (device"),
        "NILFS error (device sdb1): nilfs_bmap_lookup_contig: broken bmap (inode number=6)",
    ),
    _stop(
        "JFS: file system went read-only",
        rf"ERROR: \(device {DEVICE}\): remounting filesystem as read-only",
        "emounting f",
        "ERROR: (device sdb1): remounting filesystem as read-only",
    ),
    _stop(
        "GFS2: file system withdrawn",
        rf"(?i:gfs2): fsid=(?:[^\s:]+:(?=\S))?{DEVICE}: about to withdraw",
        "to withdraw",
        "gfs2: fsid=sdb1.0: about to withdraw this file system",
    ),
)

_WAITING = "Programs that use {device} wait until it is back."

_POOLS_AND_SERVERS = (
    fault(
        "filesystem-error",
        "error",
        "ZFS: pool suspended",
        pattern=r"WARNING: (?:Pool|MMP writes to pool) '(?P<device>[^']{1,80})' .*suspend",
        trigger="ool '",
        example="WARNING: Pool 'tank' has encountered an uncorrectable I/O failure and has been "
        "suspended.",
        explanation="The pool {device} takes no I/O. Restore its disks, then run zpool clear.",
    ),
    _stop(
        "UBI: flash went read-only",
        r"(?P<device>ubi\d+) warning: \S+ (?:\S+ )?switch to read-only mode",
        "h to read-only",
        "ubi0 warning: ubi_ro_mode.part.0: switch to read-only mode",
    ),
    # A soft mount says "timed out" instead, and only fails the one request.
    fault(
        "filesystem-error",
        "warning",
        "NFS: server not responding",
        pattern=r"nfs: server (?P<device>\S{1,80}) not responding, still",
        trigger=" not responding",
        example="nfs: server filer3 not responding, still trying",
        explanation=_WAITING,
    ),
    fault(
        "filesystem-error",
        "warning",
        "CIFS: server not responding",
        pattern=r"CIFS:? VFS: (?:Server |\\\\)(?P<device>\S{1,80}) has not responded",
        trigger="not responded",
        example=r"CIFS: VFS: \\filer3 has not responded in 180 seconds. Reconnecting...",
        explanation=_WAITING,
    ),
    fault(
        "filesystem-error",
        "error",
        "{filesystem}: client evicted",
        pattern=r"(?P<filesystem>ceph|Lustre)(?:Error)?: .{0,80}?"
        r"(?:session blocklisted|This client was evicted by (?P<device>[^\s;]{1,80}))",
        trigger=("blocklisted", "was evicted"),
        example="LustreError: 167-0: fs-OST0001-osc: This client was evicted by fs-OST0001;",
        explanation="The server dropped this client, and its unwritten data is lost.",
    ),
)

HEADERS = (
    *_ON_REQUEST,
    *(each for header in (*_SHUTDOWNS, *_FAILURES) for each in with_test_devices(header)),
    *_POOLS_AND_SERVERS,
)


def _removal(name: str, prefix: str, request: str) -> Variant:
    """A shutdown with a sign, before it or after it, that the file system's own disk is gone."""
    # Tests make these devices fail on purpose, and none can be removed while it is mounted.
    real = r"(?!loop|ram|nullb|dm-)"
    disk = r"(?P<disk>(?:s|x?v)d[a-z]+|\w+?\d(?=(?:p\d+)?\b))"
    shutdown = rf"^{prefix}{real}(?={disk}){DEVICE}[^)\n]*\): {request}"
    signs = (
        r"^device offline error, dev (?P=disk),",
        r"^(?P=disk): detected capacity change from \d+ to 0$(?!.*^(?P=disk): detected)",
        r"^mmc(?P<host>\d+): card \w+ removed(?=.*\(mmcblk(?P=host)\D)",
        r"^BTRFS critical \(device (?P=device)\b.* has gone missing",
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
    _removal("btrfs", r"BTRFS critical \(device ", "emergency shutdown"),
    _removal("ext4", r"EXT4-fs \(", r"shut down requested \(2\)"),
    _removal("f2fs", r"F2FS-fs \(", r"Stopped filesystem due to reason: 0\b"),
)
