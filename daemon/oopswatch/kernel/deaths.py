"""Deaths that print no report: a boot out of the blue, and a console that falls silent."""

from collections.abc import Sequence

from oopswatch.kernel.crash import Crash, Excerpt, ExcerptLine
from oopswatch.kernel.dates import date_in
from oopswatch.kernel.kinds import KINDS
from oopswatch.kernel.record import Record

_LAST_LINES = 30
_EARLY_BOOT_S = 2.0
"""When the real console takes over from the early one, the kernel prints its banner again."""


def is_sudden_boot(before: Sequence[Record], expected: bool | None) -> bool:
    """Whether a boot banner after these lines shows that a running kernel died unannounced."""
    uptimes = [record.uptime_s for record in before if record.uptime_s is not None]
    # Somebody who runs dmesg on the console shows the banner too.
    if expected or any("dmesg" in record.raw for record in before[-3:]):
        return False
    # The kernel prints a line or two before its banner.
    return (
        max(uptimes) > _EARLY_BOOT_S
        if uptimes and (expected is None or min(uptimes) == 0)
        else expected is False
    )


def unexpected_reboot(
    before: Sequence[Record], banner: Record, source: str | None, offset: int
) -> Crash:
    """The crash for a machine that started again, with its last lines."""
    explanation = "The machine booted again, with no shutdown and no crash report before it."
    return _death(
        "unexpected-reboot",
        "unexpected kernel reboot",
        explanation,
        [*before, banner],
        source,
        offset,
    )


def console_silent(
    before: Sequence[Record], seconds: float, source: str | None, offset: int
) -> Crash:
    """The crash for a console that should have printed something by now."""
    explanation = f"The console is connected, but has printed nothing for {seconds:.0f} s."
    return _death("console-silent", "no output from console", explanation, before, source, offset)


def _death(
    kind: str,
    title: str,
    explanation: str,
    records: Sequence[Record],
    source: str | None,
    offset: int,
) -> Crash:
    last = records[-_LAST_LINES:]
    return Crash(
        offset=offset,
        time=date_in(last[-1].wrapper) if last and kind == "unexpected-reboot" else None,
        source=source,
        host=last[-1].host if last else None,
        title=title,
        kind=kind,
        severity=KINDS[kind],
        keys=(title,),
        explanation=explanation,
        uptime_s=max((record.uptime_s for record in last if record.uptime_s), default=None),
        report="".join(f"{record.text}\n" for record in last),
        lines=tuple(sorted({record.number for record in last})),
        _excerpt=Excerpt(tuple(ExcerptLine(record.raw, 0) for record in last), (title,)),
    )
