"""What the headers of machine faults have in common.

A machine fault is about one machine, not about the code: a disk that went offline, say. Its title
leaves out the device, so that one kind of fault is one bug on every machine.
"""

from dataclasses import replace

from oopswatch.kernel.events.crash import Severity
from oopswatch.kernel.linux.common import ONE_LINE
from oopswatch.kernel.linux.schema import Blame, Family, Header

DEVICE = r"(?P<device>[^\s:(),]{1,40})"
PCI_DEVICE = r"(?P<device>[0-9a-f]{4,5}:[0-9a-f]{2}:[0-9a-f]{2}\.\d)"

_TEST_DEVICE = r"(?P<device>(?:loop|ram|nullb)\d[^\s:(),]{0,20})"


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
    also_follows: tuple[str, ...] = (),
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
        follows=frozenset({kind, *also_follows}),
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
