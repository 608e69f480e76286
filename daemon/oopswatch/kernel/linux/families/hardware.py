"""Machine checks and other errors that hardware reports."""

from oopswatch.kernel.linux import shapes
from oopswatch.kernel.linux.common import ONE_LINE, STACK
from oopswatch.kernel.linux.grammar import many
from oopswatch.kernel.linux.schema import Blame, Family, Header, Patterns

_PREFIX = r"(?:mce: |\{\d+\})?\[Hardware Error\]: "

PATTERNS: Patterns = {
    shapes.MCE: {
        _PREFIX + r"(?!CPU:? ?\d|Machine check ev|Hardware error from)": (
            "mce: [Hardware Error]: TSC 1c4e7a9b3d02"
        ),
    },
}

MACHINE_CHECK = Family(name="machine check", grammar=many(shapes.MCE, shapes.HARDWARE_ERROR))

HEADERS = (
    # Each CPU that the exception reached reports it.
    Header(
        pattern=r"(?:mce: )?\[Hardware Error\]: CPU \d+: Machine Check Exception: \w+ "
        r"Bank (?P<number>\d+)",
        trigger="Hardware Error",
        example="mce: [Hardware Error]: CPU 2: Machine Check Exception: 5 Bank 4:",
        kind="machine-check",
        title="machine check exception in bank {number}",
        blame=Blame.NOBODY,
        family=MACHINE_CHECK,
        follows=frozenset({"machine-check"}),
    ),
    Header(
        pattern=r"SError Interrupt on CPU",
        trigger="SError Interrupt",
        example="SError Interrupt on CPU2, code 0x00000000bf000002 -- SError",
        kind="machine-check",
        title="SError interrupt in {function}",
        family=STACK,
    ),
    Header(
        pattern=_PREFIX,
        trigger="Hardware Error",
        example="mce: [Hardware Error]: Machine check events logged",
        kind="hardware-error",
        severity="notice",
        title="hardware error",
        blame=Blame.NOBODY,
        family=MACHINE_CHECK,
        shape=shapes.HARDWARE_ERROR,
    ),
    Header(
        pattern=r"EDAC MC\d+: \d+ CE memory ",
        trigger="EDAC MC",
        example="EDAC MC0: 1 CE memory read error on DIMM_A1",
        kind="hardware-error",
        severity="notice",
        title="corrected memory error",
        blame=Blame.NOBODY,
        family=ONE_LINE,
    ),
    Header(
        pattern=r"EDAC MC\d+: \d+ UE memory ",
        trigger="EDAC MC",
        example="EDAC MC0: 1 UE memory read error on DIMM_A1",
        kind="machine-check",
        title="uncorrected memory error",
        blame=Blame.NOBODY,
        family=ONE_LINE,
    ),
    Header(
        pattern=r"NVRM: Xid \([^)]{1,30}\): (?P<number>\d+)",
        trigger="Xid",
        example="NVRM: Xid (PCI:0000:3b:00): 79, GPU has fallen off the bus.",
        kind="xid",
        severity="notice",
        title="NVIDIA Xid {number}",
        blame=Blame.NOBODY,
        family=ONE_LINE,
    ),
)
