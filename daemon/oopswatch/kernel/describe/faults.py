"""What a machine fault's report says: which device failed, and what its status word means."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from oopswatch.kernel.lex.token import Token
from oopswatch.kernel.linux.faults.filesystems import REQUESTED, SHUTDOWN
from oopswatch.kernel.linux.faults.header import ADVICE
from oopswatch.kernel.linux.regex import lazy_regex
from oopswatch.kernel.linux.schema import Header, Naming

_MCI_STATUS = lazy_regex(r"(?:Bank \d+: |MC\d+_STATUS\[.*\]: 0x)([0-9a-f]{16})")
_SERROR_ESR = lazy_regex(r"SError Interrupt on CPU\d+, code 0x([0-9a-f]{8,16})")

_MCI_FLAGS = {
    62: "earlier errors were overwritten",
    57: "the processor's state is corrupt",
    55: "software must act on it",
}
"""Bits of x86's MCi_STATUS register: OVER, PCC and AR."""
_MCI_UNCORRECTED_BIT = 61
_MCI_DEFERRED_BIT = 44

_MCA_ERRORS = (
    (0xFFFF, 0x0002, "a parity error in the microcode ROM"),
    (0xFFFF, 0x0003, "an error that another processor signalled"),
    (0xFFFF, 0x0005, "a parity error inside the processor"),
    (0xFFFF, 0x0400, "a timeout inside the processor"),
    (0xFC00, 0x0400, "an error inside the processor"),
    (0xE800, 0x0800, "a bus or interconnect error"),
    (0xEF00, 0x0100, "a cache error"),
    (0xEF80, 0x0080, "a memory error"),
    (0xEFF0, 0x0010, "a TLB error"),
    (0xEFFC, 0x000C, "a cache error"),
)
"""The architectural error codes in the low 16 bits of MCi_STATUS, as mask, value and meaning."""

_SERROR_STATES = {
    0: "uncontainable",
    1: "unrecoverable",
    2: "restartable",
    3: "recoverable",
    6: "corrected",
}
"""By the AET field of arm64's syndrome register."""
_SERROR_IS_VENDORS_BIT = 24
_SERROR_HAS_STATE = 0x11


class Fault(NamedTuple):
    """The fields of a crash that describe a machine fault."""

    device: str | None = None
    per_machine: bool = False
    hardware_fault: bool = False
    explanation: str | None = None
    task: Mapping[str, str] = {}
    """Those of cpu, pid and comm that the driver's message names."""


def words_in(naming: Naming, tokens: Sequence[Token]) -> dict[str, str]:
    """The named groups that a naming's `details` find in a report. The first to match wins."""
    words: dict[str, str] = {}
    for pattern in naming.details:
        if found := next(filter(None, (re.search(pattern, each.text) for each in tokens)), None):
            words = {name: text.strip() for name, text in found.groupdict().items() if text} | words
    return words


def during_test(naming: Naming) -> Naming:
    """A shutdown of unknown cause is a notice while a test runs, since tests ask for them."""
    if not (
        isinstance(naming, Header) and naming.family is SHUTDOWN and naming.severity != "notice"
    ):
        return naming
    title = f"{naming.title.partition(':')[0]}: shut down on request"
    return replace(naming, severity="notice", title=title, explanation=REQUESTED)


def fault_in(naming: Naming, words: Mapping[str, str], tokens: Sequence[Token]) -> Fault:
    """The fault that a crash is, or else the one that it led to."""
    if not (naming.per_machine or naming.hardware_fault):
        line = next((each for each in tokens if each.header and each.header.per_machine), None)
        if line is None or line.header is None:
            return Fault(device=words.get("device"))
        naming, words = line.header, line.details.values
    device = words.get("device")
    text = "\n".join(token.text for token in tokens)
    sentences = [
        naming.explanation.format_map(defaultdict(str, words, device=device or "the device")),
        _advice(tokens),
        _machine_check_status(text),
        _serror_syndrome(text),
    ]
    explanation = " ".join(filter(None, sentences)) or None
    task = {name: words[name] for name in ("cpu", "pid", "comm") if name in words}
    return Fault(device, naming.per_machine, naming.hardware_fault, explanation, task)


def _advice(tokens: Sequence[Token]) -> str | None:
    hints = dict.fromkeys(each.text.partition(": ")[2] for each in tokens if each.shape is ADVICE)
    return f"The kernel adds: {' '.join(hints).rstrip('.')}." if hints else None


def _machine_check_status(report: str) -> str | None:
    if not (found := _MCI_STATUS.search(report)):
        return None
    status = int(found[1], 16)
    meanings = (meaning for mask, value, meaning in _MCA_ERRORS if status & mask == value)
    # Intel, vendor 0, counts corrected errors in AMD's Deferred bit.
    is_deferred = status >> _MCI_DEFERRED_BIT & 1 and "PROCESSOR 0:" not in report
    outcome = "deferred" if is_deferred else "corrected"
    facts = [
        next(meanings, "an error of a kind that only the vendor documents"),
        "uncorrected" if status >> _MCI_UNCORRECTED_BIT & 1 else outcome,
        *(flag for bit, flag in _MCI_FLAGS.items() if status >> bit & 1),
    ]
    return f"The status {status:#x} means: {'; '.join(facts)}."


def _serror_syndrome(report: str) -> str | None:
    if not (found := _SERROR_ESR.search(report)):
        return None
    syndrome = int(found[1], 16)
    if syndrome >> _SERROR_IS_VENDORS_BIT & 1:
        meaning = "the vendor's own code; often a bus error, from a device that is powered down"
    elif syndrome & 0x3F == _SERROR_HAS_STATE:
        meaning = f"a RAS error, {_SERROR_STATES.get(syndrome >> 10 & 7, 'of unknown severity')}"
    else:
        meaning = "an uncategorised error"
    return f"The syndrome {syndrome:#x} is {meaning}."
