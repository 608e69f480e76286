"""What Linux prints, as data. Nothing in this package imports a stage of the parser."""

from oopswatch.kernel.events.crash import SEVERITIES, Severity
from oopswatch.kernel.linux import common, faults
from oopswatch.kernel.linux.arch import ARCHITECTURES
from oopswatch.kernel.linux.families import (
    custom,
    debugger,
    lockdep,
    memory,
    oops,
    other,
    panic,
    sanitizers,
    stalls,
    warn,
    xen,
)
from oopswatch.kernel.linux.schema import Formats

_HEADERS = (
    *oops.HEADERS,
    *sanitizers.HEADERS,
    *lockdep.HEADERS,
    *stalls.HEADERS,
    *memory.HEADERS,
    *warn.HEADERS,
    *panic.HEADERS,
    *faults.HEADERS,
    *xen.HEADERS,
    *debugger.HEADERS,
    *other.HEADERS,
)

LINUX = Formats(
    patterns=(
        debugger.PATTERNS,
        *(architecture.patterns for architecture in ARCHITECTURES),
        oops.PATTERNS,
        warn.PATTERNS,
        panic.PATTERNS,
        stalls.PATTERNS,
        sanitizers.PATTERNS,
        lockdep.PATTERNS,
        memory.PATTERNS,
        *faults.PATTERNS,
        xen.PATTERNS,
        other.PATTERNS,
        common.PATTERNS,
    ),
    headers=tuple(sorted(_HEADERS, key=lambda header: header.is_catch_all)),
    variants=(
        *warn.VARIANTS,
        *memory.VARIANTS,
        *faults.VARIANTS,
    ),
    side_dumps={
        shape: dump
        for family in (stalls, memory, xen, other)
        for shape, dump in family.SIDE_DUMPS.items()
    },
    headless=other.HEADLESS_DUMP,
    triggers=common.TRIGGERS,
)
"""The built-in formats."""

_NAMINGS = (*LINUX.headers, *LINUX.variants, *other.UNPRINTED, custom.CUSTOM)

KINDS: dict[str, Severity] = {
    naming.kind: naming.severity
    for naming in sorted(_NAMINGS, key=lambda naming: SEVERITIES.index(naming.severity))
}
"""Every kind's slug, and the highest severity that a crash of that kind can have."""
