"""What the headers of machine faults have in common."""

from dataclasses import replace

from oopswatch.kernel.events.crash import Severity
from oopswatch.kernel.linux.common import ONE_LINE
from oopswatch.kernel.linux.schema import Blame, Family, Header
from oopswatch.kernel.linux.shapes import Shape

ADVICE = Shape("FAULT_ADVICE")
"""What the kernel suggests doing about a fault. The explanation passes it on."""

CORRECTED = "The hardware corrected an error. Nothing was lost, but many of these precede failure."
UNCORRECTED = "The hardware reported an error that it could not correct."

DEVICE = r"(?P<device>[^\s(),]{1,40}?)(?![^\s:(),])"
PCI_DEVICE = r"(?P<device>[0-9a-f]{4,5}:[0-9a-f]{2}:[0-9a-f]{2}\.\d)"

_TEST_DEVICE = r"(?=(?:loop|ram|nullb|nbd)\d|syz)" + DEVICE
"""GFS2 names its lock table, not its disk, and syzkaller calls that `syz`."""


def fault(
    kind: str,
    severity: Severity,
    title: str,
    *,
    pattern: str,
    trigger: str | tuple[str, ...],
    example: str,
    explanation: str,
    family: Family = ONE_LINE,
    details: tuple[str, ...] = (),
    hardware_fault: bool = False,
) -> Header:
    """The header of a machine fault. It joins a burst of its own kind about the same device."""
    return Header(
        pattern=pattern,
        trigger=trigger,
        example=example,
        kind=kind,
        severity=severity,
        title=title,
        explanation=explanation,
        details=details,
        blame=Blame.NOBODY,
        family=family,
        follows=frozenset({kind}),
        per_machine=True,
        hardware_fault=hardware_fault,
    )


def with_test_devices(header: Header) -> tuple[Header, Header]:
    """A notice for the block devices that tests break on purpose, then the header itself.

    The pattern must hold `DEVICE`, and the example must name `sdb1`.
    """
    notice = replace(
        header,
        pattern=header.pattern.replace(DEVICE, _TEST_DEVICE),
        example=header.example.replace("sdb1", "loop0"),
        severity="notice",
        title=f"{header.title} (test device)",
        hardware_fault=False,
        related_folder="",
    )
    return notice, header
