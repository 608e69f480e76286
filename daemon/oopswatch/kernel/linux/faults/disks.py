"""Disks, their controllers, and the arrays and volumes built on them, that stop working."""

from oopswatch.kernel.events.crash import Severity
from oopswatch.kernel.linux import shapes
from oopswatch.kernel.linux.faults.header import (
    ADVICE,
    DEVICE,
    PCI_DEVICE,
    fault,
    with_test_devices,
)
from oopswatch.kernel.linux.grammar import many
from oopswatch.kernel.linux.schema import Blame, Family, Header, Patterns, Variant
from oopswatch.kernel.linux.shapes import Shape

_DISK_CAUSE = shapes.Hint("DISK_CAUSE", is_commonplace=True)
_DISK_DETAIL = Shape("DISK_DETAIL")

_UNWANTED = "(?:unsupported device, disabling|WARNING: ATAPI is |is a ghost device)"
"""Why libata turns down a device that works."""

PATTERNS: Patterns = {
    _DISK_CAUSE: {
        r"nvme nvme\d+: I/O .* timeout, aborting": "nvme nvme0: I/O 12 QID 3 timeout, aborting",
        r"ata\d+\.\d\d: " + _UNWANTED: "ata3.00: unsupported device, disabling",
    },
    ADVICE: {
        r"nvme nvme\d+: (?:Does your device have|Try \"nvme_core)": (
            "nvme nvme0: Does your device have a faulty power saving mode enabled?"
        ),
    },
    _DISK_DETAIL: {
        r"nvme nvme\d+: (?:Device not ready;|Abort status)": (
            "nvme nvme0: Device not ready; aborting reset, CSTS=0x1"
        ),
        r"mpt[23]sas\w+: (?:sending diag reset|diag reset: SUCCESS|\w+: Running mpt\w+_dead_ioc)": (
            "mpt3sas_cm0: sending diag reset !!"
        ),
        r"hpsa \S+ controller lockup detected: LUN": (
            "hpsa 0000:03:00.0: controller lockup detected: LUN:0000004000000000 CDB:0103"
        ),
        r"md/\w+:\w+: (?:Operation continuing|Cannot continue operation)": (
            "md/raid1:md0: Operation continuing on 1 devices."
        ),
    },
}

_DISK = Family(
    name="disk fault", grammar=many(_DISK_DETAIL, ADVICE), preamble=frozenset({_DISK_CAUSE})
)

# Older kernels name an NVMe controller by its PCI address.
_NVME = r"nvme (?P<device>nvme\d+|[0-9a-f:.]{12,13}): "
_HBA = (
    r"(?:(?:megaraid_sas|aacraid|smartpqi|hpsa|ipr) (?=[0-9a-f]{4})|(?=mpt[23]sas|mpi3mr))"
    r"(?P<device>[\w:.]{1,20}): "
)
_QLOGIC = rf"qla\w+ \[{PCI_DEVICE}\]-\w+:\d*: "
_DM = rf"device-mapper: (?P<target>[\w-]+): (?:{DEVICE}: )?"

_EXPLANATIONS: dict[Severity, str] = {
    "warning": "{device} stopped answering, and the kernel is trying to get it back.",
    "error": "{device} did not recover, and was taken out of use.",
}


def _disk(
    severity: Severity,
    title: str,
    pattern: str,
    trigger: str | tuple[str, ...],
    example: str,
    explanation: str = "",
) -> Header:
    """A device that is silent may have a bad link, firmware or driver: no message here tells."""
    return fault(
        "disk-error",
        severity,
        title,
        pattern=pattern,
        trigger=trigger,
        example=example,
        explanation=explanation or _EXPLANATIONS[severity],
        family=_DISK,
        details=(PCI_DEVICE,),
    )


_DEVICES = (
    _disk(
        "warning",
        "NVMe: controller reset",
        _NVME + "(?:I/O .* timeout, reset controller|controller is down; will reset"
        "|resetting controller due to|starting error recovery)",
        ("reset controller", "controller is ", "resetting controller d", "g error recovery"),
        "nvme nvme0: I/O tag 12 (100c) opcode 0x2 (Read) QID 3 timeout, reset controller",
    ),
    # Linux 6.1 says "Removing after probe failure" where 6.12 says "Disabling device".
    _disk(
        "error",
        "NVMe: controller taken offline",
        _NVME + "(?:Disabling device after reset failure|Removing after probe failure"
        "|I/O .* timeout, disable controller|Removing controller)",
        ("Disabling device a", "probe failure", "disable controller", "Removing contr"),
        "nvme nvme0: Disabling device after reset failure: -19",
    ),
    _disk(
        "error",
        "SCSI: device taken offline",
        r"(?:s[drt]|scsi) (?P<device>\d+:\d+:\d+:\d+): (?:\[\w+\] )?(?:tag#\d+ )?(?:Device offlined"
        "|rejecting I/O to (?:offline|dead) device|Medium access timeout failure)",
        ("Device offlined", "rejecting I/O", "Offlining"),
        "sd 2:0:1:0: Device offlined - not ready after error recovery",
    ),
    _disk(
        "error",
        "iSCSI: session lost",
        r"(?P<device>session\d+): session recovery timed out",
        "recovery timed",
        "session3: session recovery timed out after 120 secs",
    ),
    # mpt3sas also sends a "diag reset" when it loads or is told to, so that alone is no fault.
    _disk(
        "warning",
        "SCSI: controller reset",
        rf"(?:{_HBA}(?:resetting fusion adapter|Controller reset type|resetting scsi|FW in FAULT"
        r"|fault_state\(0x|controller reset is triggered by (?!\w+ invocation|firmware async))"
        r"|aacraid: Host (?:adapter|bus|target|device) reset request)",
        (
            *("resetting fusion", "Controller reset t", "resetting scsi"),
            *("fault_state(", "FW in FAULT", "ggered by", "SCSI hang"),
        ),
        "megaraid_sas 0000:3b:00.0: resetting fusion adapter scsi0.",
    ),
    _disk(
        "error",
        "SCSI: controller taken offline",
        _HBA + "(?:.{0,60}killing adapter|Controller lockup detected: |controller (?:is )?offline"
        "|SAS host is non-operational|diag reset: FAILED|controller is unrecoverable"
        "|IOA taken offline)",
        (
            *("killing adapter", "Controller lockup", "controller offline"),
            *("SAS host is", "diag reset: F", "controller is ", "IOA taken"),
        ),
        "megaraid_sas 0000:3b:00.0: Reset failed, killing adapter scsi0.",
    ),
    _disk(
        "warning",
        "SCSI: controller reset",
        _QLOGIC + "ISP System Error",
        "ISP System",
        "qla2xxx [0000:3b:00.0]-5003:1: ISP System Error - mbx1=1h mbx2=2h mbx3=3h.",
    ),
    _disk(
        "error",
        "SCSI: controller taken offline",
        r"(?:lpfc|ufshcd\S*) (?P<device>[\w:.]{1,30}): .{0,40}"
        "(?:Adapter Hardware Error|reset and restore failed)",
        ("Adapter Hardware", "restore failed"),
        "lpfc 0000:3b:00.0: 0:0457 Adapter Hardware Error Data: x1 x2 x3",
    ),
    _disk(
        "error",
        "SCSI: controller taken offline",
        _QLOGIC + "(?:Unrecoverable (?:Fatal|Hardware) [Ee]rror|Adapter state is failed)",
        ("Unrecoverable ", "Offlining"),
        "qla2xxx [0000:3b:00.0]-5007:1: Unrecoverable Hardware Error: adapter marked OFFLINE!",
    ),
    _disk(
        "error",
        "ATA: device taken offline",
        r"(?P<device>ata\d+\.\d\d): disable(?: device|d$)",
        ("disable device", ".00: disabled", ".01: disabled"),
        "ata3.00: disable device",
    ),
    _disk(
        "warning",
        "MMC: card or controller not answering",
        r"(?P<device>mmc\d+): (?:Timeout waiting for hardware|Card stuck|tried to HW reset card)",
        ("for hardware ", "Card stuck", "HW reset card"),
        "mmc0: Timeout waiting for hardware interrupt.",
    ),
    _disk(
        "error",
        "MMC: card taken offline",
        r"(?P<device>mmcblk\d+): recovery failed",
        "ecovery failed",
        "mmcblk0: recovery failed!",
    ),
)

_VOLUMES = (
    *with_test_devices(
        _disk(
            "error",
            "md: disk failure",
            rf"md/\w+:? ?(?P<array>\w*): Disk failure on {DEVICE}",
            "Disk failure",
            "md/raid1:md0: Disk failure on sdb1, disabling device.",
            "{device} failed, and was dropped from the array {array}.",
        )
    ),
    _disk(
        "error",
        "dm-{target}: volume stopped taking writes",
        _DM + r"(?:[Ss]witching (?:\w+ )?to (?:read-only|fail|out-of-data-space)"
        "|Invalidating snapshot|All replicated volumes dead)",
        ("pool to ", "cache to ", "g to read-only", "g to fail", "Invalidating s", "volumes dead"),
        "device-mapper: thin: 253:2: switching pool to out-of-data-space (error IO) mode",
        "The volume {device} is out of space, or has lost its disk or its metadata.",
    ),
    _disk(
        "warning",
        "dm-multipath: path failed",
        r"device-mapper: multipath: (?:\S+: )?Failing path (?P<device>\d+:\d+)",
        "Failing path",
        "device-mapper: multipath: 253:4: Failing path 8:32.",
        "The path {device} failed. The volume works for as long as it has another.",
    ),
    _disk(
        "error",
        "bcache: cache disabled",
        rf"bcache: (?:\S+ )?error on {DEVICE}: .*disabling caching",
        "disabling cach",
        "bcache: bch_cache_set_error() error on 4a1c: journal io error, disabling caching",
    ),
    _disk(
        "error",
        "DRBD: local disk failed",
        r"(?:block |drbd \S+ )(?P<device>drbd\d+): Local IO failed",
        "Local IO f",
        "drbd r0/0 drbd0: Local IO failed in __req_mod. Detaching...",
    ),
)

HEADERS = (*_DEVICES, *_VOLUMES)

VARIANTS = (
    Variant(
        of="disk-error",
        when=rf"(?P<device>ata\d+\.\d\d): {_UNWANTED}.*\n(?P=device): disable",
        kind="disk-error",
        severity="notice",
        title="ATA: device not used",
        blame=Blame.NOBODY,
        explanation="The kernel does not support {device}, or was told to leave it alone.",
        per_machine=True,
    ),
)
