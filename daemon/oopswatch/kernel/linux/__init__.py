"""What Linux prints, as data. Nothing in this package imports a stage of the parser."""

from oopswatch.kernel.crash import Severity
from oopswatch.kernel.linux import common
from oopswatch.kernel.linux.arch import ARCHITECTURES
from oopswatch.kernel.linux.families import (
    custom,
    hardware,
    lockdep,
    memory,
    oops,
    other,
    panic,
    sanitizers,
    stalls,
    warn,
)
from oopswatch.kernel.linux.schema import Tables

_HEADERS = (
    *oops.HEADERS,
    *sanitizers.HEADERS,
    *lockdep.HEADERS,
    *stalls.HEADERS,
    *memory.HEADERS,
    *warn.HEADERS,
    *panic.HEADERS,
    *hardware.HEADERS,
    *other.HEADERS,
)

LINUX = Tables(
    patterns=(
        *(architecture.patterns for architecture in ARCHITECTURES),
        oops.PATTERNS,
        warn.PATTERNS,
        panic.PATTERNS,
        stalls.PATTERNS,
        sanitizers.PATTERNS,
        lockdep.PATTERNS,
        memory.PATTERNS,
        hardware.PATTERNS,
        other.PATTERNS,
        common.PATTERNS,
    ),
    headers=tuple(sorted(_HEADERS, key=lambda header: header.is_catch_all)),
    variants=(*warn.VARIANTS, *memory.VARIANTS),
    side_dumps=stalls.SIDE_DUMPS | memory.SIDE_DUMPS | other.SIDE_DUMPS,
    headless=other.HEADLESS_DUMP,
    triggers=common.TRIGGERS,
)
"""The built-in tables."""

KINDS: dict[str, Severity] = {
    naming.kind: naming.severity
    for naming in reversed((*LINUX.headers, *LINUX.variants, *other.UNPRINTED, custom.CUSTOM))
}
"""Every kind's slug, and the severity that its first header gives it."""
