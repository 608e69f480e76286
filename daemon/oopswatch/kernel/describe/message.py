"""The few lines of a report in which the kernel says what happened."""

from collections.abc import Iterator
from itertools import islice, takewhile

from oopswatch.kernel.describe.report import Report
from oopswatch.kernel.lex.token import Token
from oopswatch.kernel.linux import shapes
from oopswatch.kernel.linux.regex import lazy_regex

_MAX_LINES = 6
_MAX_HELD_LOCKS = 3
_MAX_LINE_CHARS = 240

_FREE_TEXT = frozenset({shapes.HINT, shapes.CHATTER, shapes.NAME, shapes.INDENTED, shapes.HEAD})
_PROSE = _FREE_TEXT | {
    *(shapes.ACCESS, shapes.UBSAN, shapes.ATOMIC, shapes.RCU, shapes.LOCKDEP, shapes.LOCK)
}
_ONLY_A_PLACE = frozenset({shapes.WARN, shapes.BUG_AT, shapes.DIE})
"""Headers that say nothing but where."""

_SOURCE_LINE = lazy_regex(r"(?<![\w./+@~-])(?:\./)?([\w./+@~-]+\.(?:[chS]|rs):\d+)")
_CONDITION = lazy_regex(r"WARNING: \[(.{1,500})\] \S+:\d+ at ")
"""Since Linux 6.19, a WARN_ON's header can hold its condition."""

_LATER = lazy_regex(
    r"INFO: task .* (?:is blocked on|is the \w+ owner)|(?:Out of memory|Memory cgroup).*Kill"
)
"""What a report says only after its first stack."""

_END_OF_PROSE = lazy_regex(
    r" *(?:other info that|which lock already|Possible \w+ |Sending NMI|#\d)"
)
_HELD_LOCK = lazy_regex(r" *#\d+: .*\bat: ")
_RULE = lazy_regex(r" *[-=]+$")


def message_in(report: Report) -> str | None:
    """What explains the header, the header unless it only names a place, and its particulars."""
    lines = (" ".join(each.split())[:_MAX_LINE_CHARS] for each in _lines(report))
    return "\n".join(dict.fromkeys(islice(filter(None, lines), _MAX_LINES))) or None


def source_line_in(header: Token, message: str | None) -> str | None:
    """The `file:line` at which the kernel says that it noticed."""
    found = _SOURCE_LINE.search(header.text) or _SOURCE_LINE.search(message or "")
    return found[1] if found else None


def _lines(report: Report) -> Iterator[str]:
    header, own = report.header, report.dumps[0]
    before = list(takewhile(lambda each: each.offset < header.offset, own))
    if not report.origin.header:
        return
    if not report.has_preceding_dump:
        yield from (each.text for each in before if each.shape in _FREE_TEXT)
    if found := _CONDITION.match(header.text):
        yield found[1]
    if header.shape in _ONLY_A_PLACE:
        return
    yield header.text
    for token in own[len(before) + 1 :]:
        if (
            token.shape.is_dump_only
            or isinstance(token.shape, shapes.TraceHeading)
            or _END_OF_PROSE.match(token.text)
        ):
            break
        if token.shape in _PROSE and not _RULE.match(token.text):
            yield token.text
    if report.origin.header.kind == "lockdep" and "already holding" not in report.text:
        held = [each.text for each in own if _HELD_LOCK.match(each.text)]
        yield from (f"holding {each}" for each in held[-_MAX_HELD_LOCKS:])
    if report.origin.header.kind in ("hung-task", "oom"):
        yield from (each.text for each in report.tokens if _LATER.match(each.text))
