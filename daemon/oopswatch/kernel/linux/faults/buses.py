"""Errors of PCI, PCIe, CXL and USB, and interrupts that nobody answers."""

from oopswatch.kernel.events.crash import Severity
from oopswatch.kernel.linux import common
from oopswatch.kernel.linux.faults.header import CORRECTED, PCI_DEVICE, UNCORRECTED, fault
from oopswatch.kernel.linux.grammar import many, opt, seq
from oopswatch.kernel.linux.schema import Family, Header, Patterns
from oopswatch.kernel.linux.shapes import Shape

_AER_SOURCE = Shape("AER_SOURCE", is_commonplace=True)
_BUS_DETAIL = Shape("BUS_DETAIL")
_IRQ_HANDLERS = Shape("IRQ_HANDLERS")

_AER = r"[\w-]+ [0-9a-f:.]{12,13}: +(?:AER: +)?"
_PORT = rf"[\w-]+ {PCI_DEVICE}: "

PATTERNS: Patterns = {
    _AER_SOURCE: {
        _AER + r"(?:Multiple )?(?:C|Unc)orrect.* error (?:message )?received": (
            "pcieport 0000:00:1c.0: AER: Correctable error message received from 0000:03:00.0"
        ),
    },
    _BUS_DETAIL: {
        _AER + r"(?:device \[\w+:\w+\] error status|\[ ?\d+\] \w|TLP Header|device recovery)": (
            "nvme 0000:03:00.0:   device [144d:a808] error status/mask=00004000/00400000"
        ),
        r"Dazed and confused": "Dazed and confused, but trying to continue",
    },
    _IRQ_HANDLERS: {
        r"handlers:$": "handlers:",
        r"\[<\S{8,18}>\] [a-z_]\w*(?: \[\w+\])?(?: threaded.*)?$": "[<9350caa2>] usb_hcd_irq",
        r"Disabling IRQ #\d": "Disabling IRQ #16",
    },
}

_BUS_ERROR = Family(name="bus error", grammar=many(_BUS_DETAIL), preamble=frozenset({_AER_SOURCE}))
_BAD_IRQ = Family(
    name="unhandled interrupt",
    grammar=seq(opt(common.ANY_DUMP), many(_IRQ_HANDLERS)),
    reporters=r"_*report_bad_irq$",
)


def _pci(severity: Severity, title: str, pattern: str, trigger: str, example: str) -> Header:
    return fault(
        "pcie-error",
        severity,
        title,
        pattern=pattern,
        trigger=trigger,
        example=example,
        explanation=CORRECTED if severity == "notice" else UNCORRECTED,
        family=_BUS_ERROR,
        hardware_fault=True,
    )


def _aer(severity: Severity, title: str, pattern: str, example: str) -> Header:
    pattern = rf"{_PORT}(?:AER: )?(?P<bus>PCIe|CXL) Bus Error: severity={pattern}"
    example = f"nvme 0000:03:00.0: PCIe Bus Error: severity={example}, type=Transaction Layer"
    return _pci(severity, title, pattern, "severity=", example)


HEADERS = (
    # Linux 6.1 says "Uncorrected" where 6.12 says "Uncorrectable".
    _aer("error", "fatal {bus} error", r"Uncorrect\w+ \(Fatal", "Uncorrectable (Fatal)"),
    _aer("notice", "corrected {bus} error", "Correct", "Correctable"),
    _aer("warning", "uncorrected {bus} error", "", "Uncorrected (Non-Fatal)"),
    # The port takes its link down, and the device below it may print no report of its own.
    _pci(
        "error",
        "PCIe error contained",
        _PORT + "DPC: containment event",
        "containment ev",
        "pcieport 0000:00:1c.0: DPC: containment event, status:0x1f15, ERR_FATAL received",
    ),
    _pci(
        "error",
        "PCI system error",
        r"NMI: (?:PCI system|IOCK) error .*on CPU (?P<cpu>\d{1,9})",
        "for reason ",
        "NMI: PCI system error (SERR) for reason a1 on CPU 0.",
    ),
    _pci(
        "error",
        "PCIe error contained",
        r"EEH: Frozen (?P<device>PHB#\w+-PE#\w+) detected",
        "Frozen PHB",
        "EEH: Frozen PHB#3-PE#fd detected",
    ),
    fault(
        "usb-error",
        "error",
        "USB: host controller died",
        pattern=r"[\w-]+ (?P<device>[\w:.-]{1,30}): HC died",
        trigger="HC died",
        example="xhci_hcd 0000:00:14.0: HC died; cleaning up",
        explanation="The controller {device} stopped answering, and all its devices are gone.",
    ),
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
