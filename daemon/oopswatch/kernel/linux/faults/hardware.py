"""Errors that hardware reports: machine checks, APEI, EDAC and poisoned memory."""

from dataclasses import replace

from oopswatch.kernel.events.crash import Severity
from oopswatch.kernel.linux import shapes
from oopswatch.kernel.linux.common import STACK
from oopswatch.kernel.linux.faults.header import CORRECTED, UNCORRECTED, fault
from oopswatch.kernel.linux.grammar import many
from oopswatch.kernel.linux.schema import Blame, Family, Header, Patterns, Variant
from oopswatch.kernel.linux.shapes import Shape

_APEI_SOURCE = shapes.Hint("APEI_SOURCE")
_POISONED_PAGE = Shape("POISONED_PAGE")
_POWER_DETAIL = Shape("POWER_MCE_DETAIL")

_PREFIX = r"(?:mce: |\{\d+\})?\[Hardware Error\]: "
_AMD_UNCORRECTED = r"(?:Uncorrected, software|System Fatal error|Deferred error)"
_PAGE = "(?:Memory failure:|MCE)"
"""What comes before a poisoned page's number. Older kernels, such as RHEL 7's, say MCE."""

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
}

MACHINE_CHECK = Family(
    name="machine check",
    grammar=many(shapes.MCE, shapes.HARDWARE_ERROR),
    preamble=frozenset({_APEI_SOURCE}),
)
_ANNOUNCEMENT = Family(name="machine check announcement", grammar=many(shapes.MCE))
_POWER_CHECK = Family(name="POWER machine check", grammar=many(_POWER_DETAIL))
_INJECTION = Family(name="injected memory failure", grammar=many(_POISONED_PAGE))

_PARTS = (
    r"DIMM location: (?!not present)(?P<device>\S.{0,60})",
    r"fru_text: (?P<device>\S.{0,40})",
    r"EDAC MC\d+: \d+ [CU]E .*?\bon (?P<device>[^(\n]{1,80}) \(",
    r"device_id: (?P<device>[0-9a-f:.]{12})",
    r"\]: (?P<device>CPU[ :](?P<cpu>\d{1,9}))",
)
"""Where a report names the part that failed, the most exact first."""

_EDAC_OUTCOMES: tuple[tuple[Severity, str, str], ...] = (
    ("notice", "corrected", "CE"),
    ("error", "uncorrected", "UE"),
)
_WHAT = r"section_type: (?P<part>memory|PCIe|(?:\S+ )?processor) error"
_DEFERRED = "The hardware found an error that it could not correct, in data that nothing has used."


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
        explanation=CORRECTED if is_corrected else UNCORRECTED,
        family=family,
        details=(*_PARTS, _WHAT),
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
    replace(
        _hardware(
            "notice",
            "deferred hardware error",
            _PREFIX + "Deferred error, no action required",
            "Error]:",
            "[Hardware Error]: Deferred error, no action required.",
        ),
        explanation=f"{_DEFERRED} The kernel says that no action is required.",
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
    *(
        _hardware(
            severity,
            f"{outcome} memory error",
            rf"EDAC MC\d+: \d+ {mark} (?:.*?\bon (?P<device>[^(]{{1,80}}) \()?",
            "EDAC MC",
            f"EDAC MC0: 1 {mark} memory read error on DIMM_A1 (channel:1 slot:0 page:0x4a1c)",
        )
        for severity, outcome, mark in _EDAC_OUTCOMES
    ),
    # Caches and interconnects report as EDAC devices.
    *(
        _hardware(
            severity,
            f"{outcome} cache or interconnect error",
            rf"EDAC \w+: {mark}: \S+ instance: (?P<device>\S{{1,40}})",
            " instance: ",
            f"EDAC DEVICE0: {mark}: l2c instance: l2c0 block: cache0 count: 1 'L2 data RAM'",
        )
        for severity, outcome, mark in _EDAC_OUTCOMES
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
    SERROR,
    fault(
        "overheating",
        "error",
        "critical temperature",
        pattern=r"thermal (?P<device>thermal_zone\d+): (?:\S+ )?critical temperature reached",
        trigger="ure reached",
        example="thermal thermal_zone0: acpitz: critical temperature reached, shutting down",
        explanation="{device} is too hot, and the machine is switching itself off.",
        hardware_fault=True,
    ),
)

VARIANTS = (
    # AMD's status bit 44, with no decoder to say how bad it is. Intel, vendor 0, counts there.
    Variant(
        of="hardware-error",
        when=r"(?s)\A(?!.*PROCESSOR 0:).*Bank \d+: [0-9a-f]{4}[13579bdf][0-9a-f]{11}\b",
        kind="machine-check",
        severity="warning",
        title="deferred machine check",
        blame=Blame.NOBODY,
        explanation=_DEFERRED,
        details=_PARTS,
        per_machine=True,
        hardware_fault=True,
    ),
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
