"""Telling a report that is only shown again, by dmesg or from pstore, from one that recurs.

Only a whole report that matches can be a replay. When it cannot be told, the report counts.
"""

from collections.abc import Sequence
from typing import NamedTuple
from zlib import crc32

from oopswatch.kernel.events.crash import Crash
from oopswatch.kernel.lex.token import Token
from oopswatch.kernel.limits import MAX_REMEMBERED_REPORTS
from oopswatch.kernel.untangle.assignment import Assignment


class Sighting(NamedTuple):
    """Enough of a report to know it again."""

    digest: int
    has_stack: bool
    uptime_s: float | None
    style: str
    """The kind of wrapper that it was shown in."""
    host: str | None
    boot: int


def sighting_of(crash: Crash, assignment: Assignment, boot: int) -> Sighting:
    """The sighting of a crash in the given boot of its machine."""
    header = assignment.header
    frames = [f"{frame.function}+{frame.offset}" for frame in crash.frames]
    facts = (
        header.text.strip(),
        crash.title,
        f"{crash.cpu}/{crash.pid}",
        *crash.registers.values(),
    )
    # A serial line can drop a byte of the header's timestamp.
    timed = next(
        (each for each in (header, *assignment.tokens) if each.uptime_s is not None), header
    )
    digest = crc32(" ".join((*facts, *frames)).encode())
    return Sighting(digest, bool(frames), timed.uptime_s, _style(timed), header.host, boot)


def remember(
    seen: Sequence[Sighting], new: Sighting, clock_s: float
) -> tuple[tuple[Sighting, ...], bool]:
    """The sightings with the new one, and whether it is a replay of one of them.

    `clock_s` is the highest uptime that its boot had shown before it.
    """
    same = (each for each in seen if each.digest == new.digest)
    original = next((each for each in same if _is_replay(each, new, clock_s)), None)
    # The replay takes the original's place, so that one report never hides a series of others.
    kept = [each for each in seen if each is not original]
    return (*kept, new)[-MAX_REMEMBERED_REPORTS:], original is not None


def _is_replay(old: Sighting, new: Sighting, clock_s: float) -> bool:
    if old.host and new.host and old.host != new.host:
        return False
    same_boot = old.host != new.host or old.boot == new.boot
    same_time = bool(new.uptime_s) and old.uptime_s == new.uptime_s
    if old.style == new.style:
        # A coarse clock can stand still while a report is printed twice.
        return same_boot and same_time and clock_s > (new.uptime_s or 0.0)
    return same_time or (same_boot and new.has_stack and None in (old.uptime_s, new.uptime_s))


def _style(token: Token) -> str:
    """The kind of wrapper, coarsely: a prompt before a line, or a new date, makes no difference."""
    has_level = token.wrapper.startswith(("<", "kern"))
    return f"{token.uptime_s is not None:d}{has_level:d}{'kernel' in token.wrapper:d}"
