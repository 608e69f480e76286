"""Errors that hardware reports: machine checks, APEI, EDAC, PCIe AER and poisoned memory."""

from dataclasses import replace

from oopswatch.kernel.events.crash import Severity
from oopswatch.kernel.linux import shapes
from oopswatch.kernel.linux.common import STACK
from oopswatch.kernel.linux.families.faults import PCI_DEVICE, fault
from oopswatch.kernel.linux.grammar import many
from oopswatch.kernel.linux.schema import Blame, Family, Header, Patterns, Variant
from oopswatch.kernel.linux.shapes import Shape

_APEI_SOURCE = Shape("APEI_SOURCE", is_hint=True)
_AER_SOURCE = Shape("AER_SOURCE", is_commonplace=True)
_AER_DETAIL = Shape("AER_DETAIL")
_POISONED_PAGE = Shape("POISONED_PAGE")
_POWER_DETAIL = Shape("POWER_MCE_DETAIL")

_PREFIX = r"(?:mce: |\{\d+\})?\[Hardware Error\]: "
_AMD_UNCORRECTED = r"(?:Uncorrected, software|System Fatal error|Deferred error)"
_PAGE = "(?:Memory failure:|MCE)"
"""What comes before a poisoned page's number. Older kernels, such as RHEL 7's, say MCE."""
_AER = r"[\w-]+ [0-9a-f:.]{12,13}: +(?:AER: +)?"

PATTERNS: Patterns = {
    _APEI_SOURCE: {
        _PREFIX + "(?:Hardware error from APEI|It has been corrected by h/w)": (
            "{1}[Hardware Error]: Hardware error from APEI Generic Hardware Error Source: 4"
        ),
    },
    shapes.MCE: {
        _PREFIX + r"(?!CPU:? ?\d|Machine check ev|event severity|Corrected error,"
        rf"|{_AMD_UNCORRECTED})": "mce: [Hardware Error]: TSC 1c4e7a9b3d02",
    },
    _POWER_DETAIL: {
        r"MCE: CPU\d+: (?!machine check \()": "MCE: CPU27: Initiator CPU",
    },
    _AER_SOURCE: {
        _AER + r"(?:Multiple )?(?:C|Unc)orrect.* error (?:message )?received": (
            "pcieport 0000:00:1c.0: AER: Correctable error message received from 0000:03:00.0"
        ),
    },
    _AER_DETAIL: {
        _AER + r"(?:device \[\w+:\w+\] error status|\[ ?\d+\] \w|TLP Header|device recovery)": (
            "nvme 0000:03:00.0:   device [144d:a808] error status/mask=00004000/00400000"
        ),
    },
}

MACHINE_CHECK = Family(
    name="machine check",
    grammar=many(shapes.MCE, shapes.HARDWARE_ERROR),
    preamble=frozenset({_APEI_SOURCE}),
)
_ANNOUNCEMENT = Family(name="machine check announcement", grammar=many(shapes.MCE))
_POWER_CHECK = Family(name="POWER machine check", grammar=many(_POWER_DETAIL))
_BUS_ERROR = Family(name="PCIe error", grammar=many(_AER_DETAIL), preamble=frozenset({_AER_SOURCE}))
_INJECTION = Family(name="injected memory failure", grammar=many(_POISONED_PAGE))

_PARTS = (
    r"DIMM location: (?!not present)(?P<device>\S.{0,60})",
    r"fru_text: (?P<device>\S.{0,40})",
    r"EDAC MC\d+: \d+ [CU]E .*?\bon (?P<device>[^(\n]{1,80}) \(",
    r"device_id: (?P<device>[0-9a-f:.]{12})",
    r"\]: (?P<device>CPU[ :]\d+)",
)
"""Where a report names the part that failed, the most exact first."""

_WHAT = r"section_type: (?P<part>memory|PCIe|(?:\S+ )?processor) error"
_CORRECTED = "The hardware corrected an error. Nothing was lost, but many of these precede failure."
_UNCORRECTED = "The hardware reported an error that it could not correct. This is not a kernel bug."


def _hardware(
    severity: Severity,
    title: str,
    pattern: str,
    trigger: str | tuple[str, ...],
    example: str,
    family: Family = MACHINE_CHECK,
) -> Header:
    """A corrected error if it is a notice, else an uncorrected one."""
    is_corrected = severity == "notice"
    return fault(
        "hardware-error" if is_corrected else "machine-check",
        severity,
        title,
        pattern=pattern,
        trigger=trigger,
        example=example,
        explanation=_CORRECTED if is_corrected else _UNCORRECTED,
        family=family,
        details=(*_PARTS, _WHAT),
        hardware_fault=True,
    )


def _bus_error(severity: Severity, title: str, pattern: str, example: str) -> Header:
    return fault(
        "pcie-error",
        severity,
        title,
        pattern=rf"[\w-]+ {PCI_DEVICE}: (?:AER: )?PCIe Bus Error: severity={pattern}",
        trigger="severity=",
        example=f"nvme 0000:03:00.0: PCIe Bus Error: severity={example}, type=Transaction Layer",
        explanation=_CORRECTED if severity == "notice" else _UNCORRECTED,
        family=_BUS_ERROR,
        hardware_fault=True,
    )


def _power(severity: Severity, title: str, outcome: str, example: str) -> Header:
    header = _hardware(
        severity,
        title,
        rf"MCE: (?P<device>CPU(?P<cpu>\d{{1,9}})): machine check \(\w+\).*{outcome}",
        "vered]",
        f"MCE: CPU27: machine check (Severe) Host {example}",
        _POWER_CHECK,
    )
    return replace(
        header, details=(r"PID: (?P<pid>\d{1,9}) Comm: (?P<comm>.{1,16}?) +(?:Guest )?NIP",)
    )


_ANY_ERROR = replace(
    _hardware(
        "notice",
        "hardware error",
        _PREFIX,
        "Error]:",
        "[Hardware Error]: Corrected error, no action required.",
    ),
    shape=shapes.HARDWARE_ERROR,
)

# Often a driver touched a device that was powered down, so it is titled as a bug.
SERROR = Header(
    pattern=r"SError Interrupt on CPU",
    trigger="SError",
    example="SError Interrupt on CPU2, code 0x00000000bf000002 -- SError",
    kind="machine-check",
    title="SError interrupt in {function}",
    explanation="The hardware raised the error, some time after the access that caused it.",
    family=STACK,
    hardware_fault=True,
)

HEADERS = (
    # Each CPU that the exception reached reports it.
    _hardware(
        "error",
        "machine check exception in bank {number}",
        _PREFIX + r"CPU \d+: Machine Check Exception: \w+ Bank (?P<number>\d+)",
        "Error]:",
        "mce: [Hardware Error]: CPU 2: Machine Check Exception: 5 Bank 4: b200000000070005",
    ),
    # Found by polling, often at the boot after the crash. Bit 61 of the status says uncorrected.
    _hardware(
        "error",
        "uncorrected machine check in bank {number}",
        _PREFIX + r"CPU \d+: Machine Check: \w+ Bank (?P<number>\d+): [abef][0-9a-f]{15}",
        "Error]:",
        "mce: [Hardware Error]: CPU 2: Machine Check: 0 Bank 5: bea0000000000108",
    ),
    _hardware(
        "error",
        "uncorrected machine check",
        _PREFIX + _AMD_UNCORRECTED,
        "Error]:",
        "[Hardware Error]: Uncorrected, software restartable error.",
    ),
    _hardware(
        "error",
        "fatal {part} hardware error",
        _PREFIX + "event severity: fatal",
        "Error]:",
        "{1}[Hardware Error]: event severity: fatal",
    ),
    _hardware(
        "error",
        "uncorrected {part} hardware error",
        _PREFIX + "event severity: recoverable",
        "Error]:",
        "{1}[Hardware Error]: event severity: recoverable",
    ),
    replace(
        _ANY_ERROR,
        pattern=_PREFIX + "Machine check events logged",
        example="mce: [Hardware Error]: Machine check events logged",
        explanation="The processor logged a machine check. Most are corrected, but many of them "
        "precede failure.",
        family=_ANNOUNCEMENT,
        follows=frozenset({"hardware-error", "machine-check"}),
        is_preface=True,
    ),
    _ANY_ERROR,
    # On POWER, "Recovered" from a UE means only that the page was taken out of use.
    _power("error", "uncorrected machine check", r"(?: UE |\[Not recovered\])", "UE [Recovered]"),
    _power("notice", "hardware error", r"\[Recovered\]", "SLB Multihit [Recovered]"),
    _hardware(
        "notice",
        "corrected memory error",
        r"EDAC MC\d+: \d+ CE (?:.*?\bon (?P<device>[^(]{1,80}) \()?",
        "EDAC MC",
        "EDAC MC0: 1 CE memory read error on DIMM_A1 (channel:1 slot:0 page:0x4a1c)",
    ),
    _hardware(
        "error",
        "uncorrected memory error",
        r"EDAC MC\d+: \d+ UE (?:.*?\bon (?P<device>[^(]{1,80}) \()?",
        "EDAC MC",
        "EDAC MC0: 1 UE memory read error on DIMM_A1 (channel:1 slot:0 page:0x4a1c)",
    ),
    fault(
        "hardware-error",
        "notice",
        "memory failure (injected)",
        pattern="Injecting memory failure ",
        trigger="Injecting mem",
        example="Injecting memory failure for pfn 0x4a1c at process virtual address 0x20000000",
        explanation="A program asked the kernel to treat a page as damaged, as tests do.",
        family=_INJECTION,
    ),
    replace(
        _hardware(
            "error",
            "uncorrected memory error",
            rf"(?:{_PAGE} 0x[0-9a-f]+: |(?:mce: )?Uncorrected hardware memory error in )",
            ("Memory failure", "MCE 0x", "Uncorrected hard"),
            "Memory failure: 0x4a1c: recovery action for dirty LRU page: Recovered",
        ),
        shape=_POISONED_PAGE,
        details=(*_PARTS, _PAGE + r" (?P<device>0x[0-9a-f]+): "),
    ),
    # Linux 6.1 says "Uncorrected" where 6.12 says "Uncorrectable".
    _bus_error("error", "fatal PCIe error", r"Uncorrect\w+ \(Fatal", "Uncorrectable (Fatal)"),
    _bus_error("warning", "uncorrected PCIe error", "Uncorrect", "Uncorrected (Non-Fatal)"),
    _bus_error("notice", "corrected PCIe error", "Correct", "Correctable"),
    SERROR,
)

VARIANTS = (
    Variant(
        of="machine-check",
        when=r"^pc : (?:0x)?0000[0-9a-f]{12}$",
        kind="machine-check",
        title="SError interrupt from user mode",
        blame=Blame.NOBODY,
        explanation="A program was running, and may have touched a device's memory that it mapped.",
        hardware_fault=True,
    ),
)
