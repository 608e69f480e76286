"""Deaths that print no report: an unexpected boot, and a console that falls silent."""

from collections.abc import Sequence
from typing import Any

from oopswatch.kernel.events.crash import Crash, Excerpt, ExcerptLine
from oopswatch.kernel.lex.dates import date_in
from oopswatch.kernel.lex.token import Token
from oopswatch.kernel.limits import LAST_LINES
from oopswatch.kernel.linux.families.other import CONSOLE_SILENT, UNEXPECTED_REBOOT
from oopswatch.kernel.linux.schema import Naming

_EARLY_BOOT_S = 2.0
"""When the real console takes over from the early one, the kernel prints its banner again."""


def is_sudden_boot(before: Sequence[Token], expected: bool | None) -> bool:
    """Whether a boot banner after these lines shows that a running kernel died unannounced."""
    uptimes = [token.uptime_s for token in before if token.uptime_s is not None]
    if expected:
        return False
    # The kernel prints a line or two before its banner.
    return (
        max(uptimes) > _EARLY_BOOT_S
        if uptimes and (expected is None or min(uptimes) == 0)
        else expected is False
    )


def unexpected_reboot(last: Sequence[Token], **known: Any) -> Crash:
    """The crash for a machine that started again, with its last lines."""
    explanation = "The machine booted again, with no shutdown and no crash report before it."
    return _death(UNEXPECTED_REBOOT, explanation, last, known)


def console_silent(before: Sequence[Token], seconds: float, **known: Any) -> Crash:
    """The crash for a console that should have printed something by now."""
    explanation = f"The console is connected, but has printed nothing for {seconds:.0f} s."
    return _death(CONSOLE_SILENT, explanation, before, known)


def _death(
    naming: Naming,
    explanation: str,
    tokens: Sequence[Token],
    known: dict[str, Any],
) -> Crash:
    last = tokens[-LAST_LINES:]
    return Crash(
        **known,
        time=date_in(last[-1].wrapper) if last and naming is UNEXPECTED_REBOOT else None,
        host=last[-1].host if last else None,
        title=naming.title,
        kind=naming.kind,
        severity=naming.severity,
        symptom=naming.title,
        keys=(naming.title,),
        per_machine=True,
        explanation=explanation,
        uptime_s=max((token.uptime_s for token in last if token.uptime_s), default=None),
        report="".join(f"{token.text}\n" for token in last),
        lines=tuple(sorted({token.number for token in last})),
        _excerpt=Excerpt(tuple(ExcerptLine(token.raw, 0) for token in last), (naming.title,)),
    )
