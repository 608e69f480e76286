"""The filters of the templates: values as a page words and draws them."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import quote

from oopswatch.kernel import Excerpt, Frame, excerpt_of, stacks_of
from oopswatch.runtime.clock import to_rfc3339, to_unix_s
from oopswatch.store import Rate
from oopswatch.text import counted, size

DUMP_COLOURS = 5
"""How many the style sheet has for foreign dumps. Further dumps use them again."""

_PERIODS_S = (("y", 365 * 86400), ("d", 86400), ("h", 3600), ("min", 60), ("s", 1))
_JUST_NOW_S = 10
_DATED_AFTER_S = 7 * 86400


class DumpLines(NamedTuple):
    """The lines of an excerpt that were given to one dump."""

    name: str
    style: str
    lines: int


def distance(rfc3339: str, now: float) -> str:
    """How far a time is from now, in its largest whole unit: `3 min`."""
    seconds = abs(to_unix_s(rfc3339, now) - now)
    unit, unit_s = next((each for each in _PERIODS_S if seconds >= each[1]), _PERIODS_S[-1])
    return f"{seconds // unit_s:.0f} {unit}"


def relative(rfc3339: str, now: float) -> str:
    """`3 min ago`, `in 2 h`, or the date of what is long past."""
    ahead_s = to_unix_s(rfc3339, now) - now
    if ahead_s <= -_DATED_AFTER_S:
        return rfc3339[:10]
    if -_JUST_NOW_S < ahead_s < 1:
        return "just now"
    return f"in {distance(rfc3339, now)}" if ahead_s > 0 else f"{distance(rfc3339, now)} ago"


def absolute(rfc3339: str) -> str:
    """`2026-03-01 12:00:00 UTC`."""
    return rfc3339.replace("T", " ").replace("Z", " UTC")


def sentence(text: str) -> str:
    """A message for a terminal, with a capital and a full stop."""
    starts_with_word = text.partition(" ")[0].removesuffix(":").isalpha()  # And not with an id.
    return (text[:1].upper() + text[1:] if starts_with_word else text).removesuffix(".") + "."


def bars(counts: Sequence[int], height: int) -> list[int]:
    """The height of each bar of a chart. One crash beside a million still shows."""
    peak = max(counts)
    return [count and max(round(height * count / peak), 2) for count in counts]


def dump_style(dump: int | None) -> str:
    """The class that colours a raw line."""
    if dump is None:
        return "chatter"
    return f"dump{(dump - 1) % DUMP_COLOURS + 1}" if dump else "own"


def lines_by_dump(excerpt: Excerpt) -> list[DumpLines]:
    """The key to an excerpt's colours: the crash, the dumps tangled with it, then the rest."""
    lines = Counter(line.dump for line in excerpt.lines)
    names: dict[int | None, str] = {**dict(enumerate(excerpt.dumps))}
    names |= {0: "this crash", None: "other output"}
    return [
        DumpLines(name, dump_style(dump), lines[dump])
        for dump, name in names.items()
        if lines[dump]
    ]


def frame_of(frames: Sequence[Frame], function: str | None) -> Frame | None:
    """The first reliable frame of a function."""
    reliable = (frame for frame in frames if frame.reliable)
    return next((frame for frame in reliable if frame.function.partition(".")[0] == function), None)


def figure(value: float) -> str:
    """A rate or a number of hours, with no more digits than are worth reading: `0.25`, `1,234`."""
    if 0 < value < 0.001:
        return "under 0.001"
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def plot_scale(rates: Sequence[Rate]) -> float:
    """The rate at the right edge of a plot.

    A machine that ran for a moment has a huge interval. It may run off the edge, because it would
    otherwise flatten every other bar.
    """
    timed = [(each.machine_hours or 0, each.rate_high) for each in rates if each.rate_high]
    enough_hours = max((hours for hours, _ in timed), default=0) / 1000
    return 1.02 * max((high for hours, high in timed if hours >= enough_hours), default=1)


def compact(count: int) -> str:
    """A count that fits above a bar: `950`, `12k`."""
    return f"{count / 1000:.0f}k" if count >= 10_000 else str(count)


def split_digits(value: str) -> tuple[str, str]:
    """A register's leading zeros, and the digits that matter."""
    digits = value.lstrip("0") or value[-1:]
    return value.removesuffix(digits), digits


FILTERS: dict[str, Callable[..., Any]] = {
    "absolute": absolute,
    "bars": bars,
    "compact": compact,
    "counted": counted,
    "distance": distance,
    "dump_style": dump_style,
    "excerpt_of": excerpt_of,
    "figure": figure,
    "frame_of": frame_of,
    "hex": "{:#x}".format,
    "number": "{:,}".format,
    "paired": lambda values: [(value, value) for value in values],
    "plot_scale": plot_scale,
    "quoted": partial(quote, safe="", errors="replace"),
    "relative": relative,
    "rfc3339": to_rfc3339,
    "lines_by_dump": lines_by_dump,
    "sentence": sentence,
    "size": size,
    "split_digits": split_digits,
    "stacks_of": stacks_of,
    "unix_s": to_unix_s,
}
