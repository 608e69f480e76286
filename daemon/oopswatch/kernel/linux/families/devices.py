"""Disks, controllers, network cards and interrupt lines that stop working."""

from oopswatch.kernel.linux import common
from oopswatch.kernel.linux.families.faults import DEVICE, PCI_DEVICE, fault, with_test_devices
from oopswatch.kernel.linux.grammar import many, opt, seq
from oopswatch.kernel.linux.schema import Blame, Family, Patterns, Variant
from oopswatch.kernel.linux.shapes import Shape

_DISK_CAUSE = Shape("DISK_CAUSE", is_commonplace=True, is_hint=True)
_DISK_DETAIL = Shape("DISK_DETAIL")
_IRQ_HANDLERS = Shape("IRQ_HANDLERS")

_UNWANTED = "(?:unsupported device, disabling|WARNING: ATAPI is |is a ghost device)"
"""Why libata turns down a device that works."""

PATTERNS: Patterns = {
    _DISK_CAUSE: {
        r"nvme nvme\d+: I/O .* timeout, aborting": "nvme nvme0: I/O 12 QID 3 timeout, aborting",
        r"ata\d+\.\d\d: " + _UNWANTED: "ata3.00: unsupported device, disabling",
    },
    _DISK_DETAIL: {
        r"nvme nvme\d+: (?:Device not ready;|Abort status|Does your device have|Try \"nvme_core)": (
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
    _IRQ_HANDLERS: {
        r"handlers:$": "handlers:",
        r"\[<\S{8,18}>\] [a-z_]\w*(?: \[\w+\])?(?: threaded.*)?$": "[<9350caa2>] usb_hcd_irq",
        r"Disabling IRQ #\d": "Disabling IRQ #16",
    },
}

_DISK = Family(name="disk fault", grammar=many(_DISK_DETAIL), preamble=frozenset({_DISK_CAUSE}))
_BAD_IRQ = Family(
    name="unhandled interrupt",
    grammar=seq(opt(common.ANY_DUMP), many(_IRQ_HANDLERS)),
    reporters=r"_*report_bad_irq$",
)

# Older kernels name an NVMe controller by its PCI address.
_NVME = r"nvme (?P<device>nvme\d+|[0-9a-f:.]{12,13}): "
_HBA = (
    r"(?:(?:megaraid_sas|aacraid|smartpqi|hpsa) (?=[0-9a-f]{4})|(?=mpt[23]sas|mpi3mr))"
    r"(?P<device>[\w:.]{1,20}): "
)
_RESET = "{device} stopped answering, and was reset. Suspect the device, its firmware or its link."
_OFFLINE = "{device} did not recover, and was taken out of use. The cause is hardware."

_DISKS = (
    fault(
        "disk-error",
        "warning",
        "NVMe: controller reset",
        pattern=_NVME + "(?:I/O .* timeout, reset controller|controller is down; will reset"
        "|resetting controller due to)",
        trigger=("reset controller", "controller is ", "resetting controller d"),
        example="nvme nvme0: I/O tag 12 (100c) opcode 0x2 (Read) QID 3 timeout, reset controller",
        explanation=_RESET,
        family=_DISK,
        hardware_fault=True,
    ),
    # Linux 6.1 says "Removing after probe failure" where 6.12 says "Disabling device".
    fault(
        "disk-error",
        "error",
        "NVMe: controller taken offline",
        pattern=_NVME + "(?:Disabling device after reset failure|Removing after probe failure"
        "|I/O .* timeout, disable controller)",
        trigger=("Disabling device a", "reset failure", "probe failure", "disable controller"),
        example="nvme nvme0: Disabling device after reset failure: -19",
        explanation=_OFFLINE,
        family=_DISK,
        hardware_fault=True,
    ),
    fault(
        "disk-error",
        "error",
        "SCSI: device taken offline",
        pattern=r"(?:s[drt]|scsi) (?P<device>\d+:\d+:\d+:\d+): (?:\[\w+\] )?"
        "(?:Device offlined|rejecting I/O to offline device|Medium access timeout failure)",
        trigger=("Device offlined", "to offline device", "Offlining disk"),
        example="sd 2:0:1:0: Device offlined - not ready after error recovery",
        explanation=_OFFLINE,
        hardware_fault=True,
    ),
    # mpt3sas also sends a "diag reset" when it loads or is told to, so that alone is no fault.
    fault(
        "disk-error",
        "warning",
        "SCSI: controller reset",
        pattern=rf"(?:{_HBA}(?:resetting fusion adapter|Controller reset type|resetting scsi"
        r"|fault_state\(0x|controller reset is triggered by (?!\w+ invocation|firmware async))"
        r"|aacraid: Host (?:adapter|bus) reset request)",
        trigger=(
            *("resetting fusion", "Controller reset t", "resetting scsi"),
            *("fault_state(", "ggered by", "SCSI hang"),
        ),
        example="megaraid_sas 0000:3b:00.0: resetting fusion adapter scsi0.",
        explanation=_RESET,
        family=_DISK,
        details=(PCI_DEVICE,),
        hardware_fault=True,
    ),
    fault(
        "disk-error",
        "error",
        "SCSI: controller taken offline",
        pattern=_HBA + "(?:.{0,60}killing adapter|Controller lockup detected: |controller offline"
        "|SAS host is non-operational|diag reset: FAILED|controller is unrecoverable)",
        trigger=(
            *("killing adapter", "Controller lockup", "controller offline"),
            *("SAS host is", "diag reset: F", "controller is "),
        ),
        example="megaraid_sas 0000:3b:00.0: Reset failed, killing adapter scsi0.",
        explanation=_OFFLINE,
        family=_DISK,
        hardware_fault=True,
    ),
    fault(
        "disk-error",
        "error",
        "ATA: device taken offline",
        pattern=r"(?P<device>ata\d+\.\d\d): disable(?: device|d$)",
        trigger=("disable device", ".00: disabled", ".01: disabled"),
        example="ata3.00: disable device",
        explanation=_OFFLINE,
        family=_DISK,
        hardware_fault=True,
    ),
    *with_test_devices(
        fault(
            "disk-error",
            "error",
            "md: disk failure",
            pattern=rf"md/\w+:? ?(?P<array>\w*): Disk failure on {DEVICE}",
            trigger="Disk failure",
            example="md/raid1:md0: Disk failure on sdb1, disabling device.",
            explanation="{device} failed, and was dropped from the array {array}.",
            family=_DISK,
            hardware_fault=True,
        )
    ),
)

# Older kernels raise a WARN in dev_watchdog() instead: see VARIANTS.
_TX_TIMEOUT = fault(
    "tx-timeout",
    "warning",
    "NETDEV WATCHDOG: {driver} transmit queue timed out",
    pattern=rf"(?:(?P<driver>[\w-]+) \S+ )?{DEVICE}: NETDEV WATCHDOG: CPU: (?P<cpu>\d{{1,9}}): ",
    trigger="WATCHDOG:",
    example="igb 0000:3b:00.0 eno1: NETDEV WATCHDOG: CPU: 3: transmit queue 0 timed out 5064 ms",
    explanation="{device} sent nothing for too long. Suspect the card, its firmware or its driver.",
)

HEADERS = (
    *_DISKS,
    _TX_TIMEOUT,
    fault(
        "unhandled-irq",
        "warning",
        "irq: nobody cared",
        pattern=r"(?P<device>irq \d+): nobody cared",
        trigger="nobody cared",
        example='irq 16: nobody cared (try booting with the "irqpoll" option)',
        explanation="No driver claimed {device}, so the kernel disabled it. Its devices now stall.",
        family=_BAD_IRQ,
    ),
)

VARIANTS = (
    Variant(
        of="warning",
        when=r" dev_watchdog\b",
        kind=_TX_TIMEOUT.kind,
        severity=_TX_TIMEOUT.severity,
        title=_TX_TIMEOUT.title,
        explanation=_TX_TIMEOUT.explanation,
        details=(rf"NETDEV WATCHDOG: {DEVICE} \((?P<driver>[\w-]*)\)",),
        per_machine=True,
    ),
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
