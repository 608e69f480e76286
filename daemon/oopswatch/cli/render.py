"""A crash as text for people."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence

import click

from oopswatch.cli.terminal import counted, echo, printable
from oopswatch.kernel import Crash, Excerpt, Frame, Severity, excerpt_of

SEVERITY_COLOURS: dict[Severity, str] = {"error": "red", "warning": "yellow", "notice": "cyan"}
_LABEL_WIDTH = 9
_PROSE_WIDTH = 78  # With its indent, fits the narrowest usual terminal.


def print_crash(crash: Crash, *, with_report: bool = False) -> None:
    """Print a crash and a blank line. Foreign lines are told from the excerpt it carries."""
    echo(render_crash(crash, with_report=with_report))


def render_crash(crash: Crash, *, with_report: bool = False, known: bool = False) -> str:
    """The styled text that `print_crash` prints."""
    sections = [
        list(_heading(crash, known)),
        list(_facts(crash)),
        list(_stack("Call trace", crash.frames, crash.function)),
        *(list(_stack(trace.label, trace.frames, None)) for trace in crash.traces),
    ]
    if with_report:
        sections.append([printable(line) for line in crash.report.rstrip("\n").split("\n")])
    return "\n\n".join("\n".join(lines) for lines in sections if lines) + "\n"


def _styled(text: str, fg: str | None = None, *, bold: bool = False, dim: bool = False) -> str:
    return click.style(printable(text), fg=fg, bold=bold or None, dim=dim or None)


def _heading(crash: Crash, known: bool) -> Iterator[str]:
    flags = {
        "panicked": crash.panicked,
        "cut off": not crash.complete,
        "ambiguous": crash.ambiguous,
        "known": known,
    }
    marks = ", ".join([crash.severity, *(name for name, is_set in flags.items() if is_set)])
    colour = SEVERITY_COLOURS[crash.severity]
    yield f"{_styled(crash.title, colour, bold=True)}  {_styled(f'[{marks}]', colour)}"
    for line in textwrap.wrap(crash.explanation or "", _PROSE_WIDTH, break_on_hyphens=False):
        yield f"  {printable(line)}"


def _facts(crash: Crash) -> Iterator[str]:
    uptime = None if crash.uptime_s is None else f"{crash.uptime_s:.3f} s after boot"
    facts = {
        "where": _joined(_place(crash), crash.host and f"host {crash.host}"),
        "when": _joined(crash.time, uptime),
        "labels": _joined(*(f"{name}={value}" for name, value in crash.labels.items())),
        "function": crash.function,
        "task": _joined(crash.comm, _numbered("PID", crash.pid), _numbered("CPU", crash.cpu)),
        "kernel": _joined(crash.kernel, crash.arch, crash.tainted and f"tainted {crash.tainted}"),
        "hardware": crash.hardware,
        "removed": _foreign_lines(excerpt_of(crash)),
    }
    for label, value in facts.items():
        if value:
            yield f"  {_styled(label.ljust(_LABEL_WIDTH), dim=True)} {printable(value)}"
    for problem in crash.problems:
        yield f"  {_styled('problem'.ljust(_LABEL_WIDTH), 'yellow')} {printable(problem)}"


def _joined(*parts: str | None) -> str:
    return ", ".join(part for part in parts if part)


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
        yield _frame(frame, is_blamed=frame.function.partition(".")[0] == blamed)


def _frame(frame: Frame, *, is_blamed: bool) -> str:
    mark = ">" if is_blamed else " " if frame.reliable else "?"
    text = _styled(f"  {mark} {frame.function}", bold=is_blamed)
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
