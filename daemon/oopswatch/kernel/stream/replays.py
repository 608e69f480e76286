"""Telling a report that is only shown again from one that recurs, by its boot and kernel time.

History comes back after a reconnect, from `dmesg`, from pstore and with `panic_console_replay`.
When it cannot be told, the report counts.
"""

from collections.abc import Sequence
from typing import NamedTuple
from zlib import crc32

from oopswatch.kernel.events.crash import Crash
from oopswatch.kernel.lex.token import Token
from oopswatch.kernel.stream.machine import MachineState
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
    is_whole: bool = False
    last_s: float | None = None
    """The uptime of its last line."""
    dated: int = 0
    """A digest of its wrapper, which stands in for a missing uptime."""
    offset: int = 0
    """Where it was first shown,"""
    shown_at: int = 0
    """and where last."""
    size: int = 0
    header: int = 0
    """A digest of its first line."""


def sighting_of(crash: Crash, assignment: Assignment, boot: int) -> Sighting:
    """The sighting of a crash in the given boot of its machine. No rule or map changes it."""
    header, tokens = assignment.header, assignment.tokens
    place = next((each.text for each in tokens if each.details.symbol), "")
    frames = [f"{frame.function}+{frame.offset}" for frame in crash.frames]
    facts = (
        header.text.strip(),
        place.strip(),
        f"{crash.cpu}/{crash.pid}",
        *crash.registers.values(),
    )
    # A serial line can drop a byte of the header's timestamp.
    timed = next((each for each in (header, *tokens) if each.uptime_s is not None), header)
    return Sighting(
        digest=crc32(" ".join((*facts, *frames)).encode()),
        has_stack=bool(frames),
        uptime_s=timed.uptime_s,
        style=_style(timed),
        host=header.host,
        boot=boot,
        is_whole=crash.complete,
        last_s=tokens[-1].uptime_s,
        dated=crc32(header.wrapper.encode()),
        offset=crash.offset,
        shown_at=crash.offset,
        size=len(crash.report),
        header=crc32(facts[0].encode()),
    )


def original_of(new: Sighting, seen: Sequence[Sighting], machine: MachineState) -> Sighting | None:
    """The sighting that the new one shows again, given its machine as it was at the header."""
    boots = machine.boots
    if boots.may_be_replay:
        for old in seen:
            if old.shown_at <= boots.rewound_at and old.host == new.host and _is_same(old, new):
                return old
    if quoted := next((each for each in seen if _is_quoted_in_part(each, new)), None):
        return quoted
    same = (each for each in seen if each.digest == new.digest)
    return next((each for each in same if _is_shown_by_a_command(each, new, machine)), None)


def is_in_doubt(new: Sighting, seen: Sequence[Sighting], machine: MachineState) -> bool:
    """Whether a report would pass for a replay, if it had a time to go by."""
    at = machine.boots.rewound_at
    is_untimed = machine.boots.may_be_replay and not (new.uptime_s or new.dated)
    return is_untimed and any(old.digest == new.digest and old.shown_at <= at for old in seen)


def remembered(
    seen: Sequence[Sighting], new: Sighting, original: Sighting | None
) -> tuple[Sighting, ...]:
    """The sightings with the new one. A replay uses up its original, and so hides no other."""
    if original is None:
        return (*seen, new)
    fuller = max(original, new, key=lambda each: each.size)
    both = fuller._replace(style=new.style, offset=original.offset, shown_at=new.shown_at)
    return tuple(both if each is original else each for each in seen)


def _is_same(old: Sighting, new: Sighting) -> bool:
    """After a rewind. A report that lost its start or its end is known by its time alone."""
    if not new.uptime_s:
        return bool(new.dated) and (old.dated, old.digest) == (new.dated, new.digest)
    if old.is_whole and new.is_whole:
        return (old.uptime_s, old.digest) == (new.uptime_s, new.digest)
    return old.uptime_s == new.uptime_s or (bool(new.last_s) and old.last_s == new.last_s)


def _is_quoted_in_part(old: Sighting, new: Sighting) -> bool:
    """As in a mail that shows a report's first lines again, to the microsecond."""
    is_same_time = bool(new.uptime_s) and (old.uptime_s, old.host) == (new.uptime_s, new.host)
    is_same_header = is_same_time and old.header == new.header and old.boot == new.boot
    return is_same_header and old.is_whole and not new.is_whole and new.size < old.size


def _is_shown_by_a_command(old: Sighting, new: Sighting, machine: MachineState) -> bool:
    if old.host and new.host and old.host != new.host:
        return False
    same_boot = old.host != new.host or (old.boot == new.boot and not machine.boots.ended)
    same_time = bool(new.uptime_s) and old.uptime_s == new.uptime_s
    if old.style == new.style:
        # A coarse clock can stand still while a report is printed twice.
        return same_boot and same_time and machine.clock_s > (new.uptime_s or 0.0)
    return same_time or (same_boot and new.has_stack and None in (old.uptime_s, new.uptime_s))


def _style(token: Token) -> str:
    """The kind of wrapper, coarsely: a prompt before a line, or a new date, makes no difference."""
    has_level = token.wrapper.startswith(("<", "kern"))
    return f"{token.uptime_s is not None:d}{has_level:d}{'kernel' in token.wrapper:d}"
