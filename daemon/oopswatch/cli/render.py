"""A crash as text for people."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import click

from oopswatch.kernel import (
    Crash,
    Excerpt,
    Frame,
    Severity,
    demangle,
    excerpt_of,
    name_of,
    stacks_of,
)
from oopswatch.text import counted, joined, printable

SEVERITY_COLOURS: dict[Severity, str] = {"error": "red", "warning": "yellow", "notice": "cyan"}
_LABEL_WIDTH = 9
_PROSE_WIDTH = 78  # With its indent, fits the narrowest usual terminal.


def render_crash(
    crash: Crash, *, with_report: bool = False, known: bool = False, source: Sequence[str] = ()
) -> str:
    """A crash as styled text."""
    stacks = stacks_of(crash)
    sections = [
        list(_heading(crash, known)),
        list(_facts(crash)),
        source,
        [*_stack(stacks.label, stacks.frames, crash.function), *_callees(stacks.callees)],
        *(list(_stack(trace.label, trace.frames, None)) for trace in stacks.others),
    ]
    if with_report:
        sections.append([printable(crash.report.rstrip("\n"), keep="\n\t")])
    return "\n\n".join("\n".join(lines) for lines in sections if lines) + "\n"


def render_title(title: str, severity: Severity, flags: Mapping[str, bool]) -> str:
    """`TITLE  [error, panicked]` in the severity's colour, with those flags that are set."""
    marks = ", ".join([severity, *(name for name, is_set in flags.items() if is_set)])
    colour = SEVERITY_COLOURS[severity]
    return f"{_styled(title, colour, bold=True)}  {_styled(f'[{marks}]', colour)}"


def _styled(text: str, fg: str | None = None, *, bold: bool = False, dim: bool = False) -> str:
    return click.style(printable(text), fg=fg, bold=bold or None, dim=dim or None)


def _heading(crash: Crash, known: bool) -> Iterator[str]:
    flags = {
        "panicked": crash.panicked,
        "cut off": not crash.complete,
        "ambiguous": crash.ambiguous,
        "known": known,
    }
    yield render_title(crash.headline, crash.severity, flags)
    for line in (crash.message or "").splitlines():
        yield f"  {_styled('|', dim=True)} {printable(line)}"
    for line in textwrap.wrap(crash.explanation or "", _PROSE_WIDTH, break_on_hyphens=False):
        yield f"  {printable(line)}"


def _facts(crash: Crash) -> Iterator[str]:
    uptime = None if crash.uptime_s is None else f"{crash.uptime_s:.3f} s after boot"
    facts = {
        "where": joined(_place(crash), crash.host and f"host {crash.host}"),
        "when": joined(crash.time, uptime),
        "labels": joined(*(f"{name}={value}" for name, value in crash.labels.items())),
        "test": crash.test,
        "function": crash.function,
        "file": crash.file,
        "line": crash.source_line,
        "subsystem": crash.subsystem,
        "device": crash.device,
        "cause": "hardware, not the kernel" if crash.hardware_fault else None,
        "task": joined(crash.comm, _numbered("PID", crash.pid), _numbered("CPU", crash.cpu)),
        "kernel": joined(crash.kernel, crash.arch, crash.tainted and f"tainted {crash.tainted}"),
        "hardware": crash.hardware,
        "removed": _foreign_lines(excerpt_of(crash)),
    }
    for label, value in facts.items():
        if value:
            yield f"  {_styled(label.ljust(_LABEL_WIDTH), dim=True)} {printable(value)}"
    for number, suspect in enumerate(_suspects(crash)):
        yield f"  {_styled(('' if number else 'suspects').ljust(_LABEL_WIDTH), dim=True)} {suspect}"
    for problem in crash.problems:
        yield f"  {_styled('problem'.ljust(_LABEL_WIDTH), 'yellow')} {printable(problem)}"


def _suspects(crash: Crash) -> Iterator[str]:
    """They say nothing new if the blamed function is the first."""
    for each in crash.suspects if crash.headline != crash.title or crash.per_machine else ():
        name = joined(each.function, each.module and f"[{each.module}]", by=" ")
        yield printable(joined(name, each.file) + f" ({each.reason})")


def _numbered(name: str, number: int | None) -> str | None:
    return None if number is None else f"{name} {number}"


def _place(crash: Crash) -> str | None:
    # The daemon, which alone gives ids, counts lines in the excerpt and not in the source.
    if crash.source and crash.lines and crash.id is None:
        return f"{crash.source}:{min(crash.lines)}"
    return crash.source


def _foreign_lines(excerpt: Excerpt) -> str | None:
    """Who else printed between the crash's first line and its last, and how much."""
    own = [index for index, line in enumerate(excerpt.lines) if line.dump == 0]
    span = excerpt.lines[own[0] : own[-1]] if own else ()
    foreign = Counter(line.dump for line in span if line.dump != 0 and line.text.strip())
    if not foreign:
        return None
    shares = ", ".join(
        f'{count:,} from "{excerpt.dumps[dump]}"'
        for dump, count in foreign.most_common()
        if dump is not None
    )
    return counted(foreign.total(), "foreign line") + (f" ({shares})" if shares else "")


def _stack(label: str, frames: Sequence[Frame], blamed: str | None) -> Iterator[str]:
    # A `?` frame is a stale word on the stack, worth showing only when there is nothing better.
    shown = [frame for frame in frames if frame.reliable] or frames
    if not shown:
        return
    hidden = len(frames) - len(shown)
    note = _styled(f" ({counted(hidden, '`?` frame')} not shown)", dim=True) if hidden else ""
    yield f"  {_styled(label[:1].upper() + label[1:], bold=True)}{note}"
    for frame in shown:
        yield _frame(frame, is_blamed=name_of(frame.function) == blamed)


def _callees(frames: Sequence[Frame]) -> Iterator[str]:
    """The frames that were printed above the faulting one, by name only, in order of call."""
    names = [frame.function for frame in reversed(frames) if frame.reliable and not frame.inline]
    text = names and f"Above the first frame: {', '.join(names)}"
    for line in textwrap.wrap(text or "", _PROSE_WIDTH, subsequent_indent="  "):
        yield f"  {_styled(line, dim=True)}"


def _frame(frame: Frame, *, is_blamed: bool) -> str:
    mark = ">" if is_blamed else " " if frame.reliable else "?"
    text = _styled(f"  {mark} {demangle(frame.function)}", bold=is_blamed)
    if frame.offset is not None:
        size = "" if frame.size is None else f"/{frame.size:#x}"
        text += _styled(f"+{frame.offset:#x}{size}", dim=True)
    if frame.module:
        text += _styled(f" [{frame.module}]", "magenta")
    if frame.file:
        text += _styled(f" {frame.file}" + (f":{frame.line}" if frame.line else ""), "cyan")
    if frame.inline:
        text += _styled(" [inline]", dim=True)
    if frame.doubtful:
        text += _styled("  (may belong to another CPU)", "yellow")
    return text
