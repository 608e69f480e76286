"""Bugs and stored crashes as text for people."""

from collections.abc import Iterator, Sequence

import click

from oopswatch.cli.render import SEVERITY_COLOURS, print_crash
from oopswatch.cli.stored import print_json
from oopswatch.cli.terminal import Refusal, counted, echo
from oopswatch.kernel import Crash, excerpt_of
from oopswatch.store import Bug
from oopswatch.store.queries.breakdowns import ConsoleCount
from oopswatch.store.queries.reports import excerpt_record
from oopswatch.store.records import Mute
from oopswatch.text import printable


def bug_table(found: Sequence[Bug]) -> Iterator[str]:
    """A heading, and a line for each bug."""
    row = "{:<10}  {}  {:>9}  {:>8}  {:<20}  {}".format
    yield click.style(row("ID", "SEVERITY", "CRASHES", "CONSOLES", "LAST SEEN", "TITLE"), bold=True)
    for bug in found:
        severity = click.style(f"{bug.severity:<8}", SEVERITY_COLOURS[bug.severity])
        counts = f"{bug.count:,}", f"{bug.consoles:,}"
        yield row(bug.id, severity, *counts, bug.last_seen, printable(bug.title) + _marks(bug))


def _marks(bug: Bug) -> str:
    marks = ["panicked"] * bug.panicked + [bug.state] * (bug.state != "open")
    return click.style(f"  [{', '.join(marks)}]", dim=True) if marks else ""


def bug_summary(bug: Bug, consoles: Sequence[ConsoleCount]) -> Iterator[str]:
    """The lines that say how often, when and where a bug was seen."""
    yield click.style(f"Bug {bug.id}: {printable(bug.title)}", bold=True) + _marks(bug)
    names = [f"{_console_name(console)} ({console.crashes:,})" for console in consoles]
    if bug.consoles > len(consoles):
        names.append(f"and {bug.consoles - len(consoles):,} more")
    facts = {
        "seen": f"{counted(bug.count, 'time')} on {counted(bug.consoles, 'console')}",
        "first": bug.first_seen,
        "last": bug.last_seen,
        "consoles": ", ".join(names),
        "kernels": ", ".join(bug.kernels),
        "also": "; ".join(bug.keys[1:]),
        "muted": _mutes(bug),
        "page": bug.url,
    }
    for label, value in facts.items():
        if value:
            yield f"  {click.style(f'{label:<9}', dim=True)} {printable(value)}"


def bug_standing(bug: Bug) -> str:
    """One line that says how a bug stands after a change."""
    standing = [bug.state] * (bug.state != "muted") + [f"muted {_mutes(bug)}"] * bool(bug.mutes)
    return printable(f"{bug.id} is {', and '.join(standing)}: {bug.title}")


def _mutes(bug: Bug) -> str:
    return "; ".join(map(_terms, bug.mutes))


def _terms(mute: Mute) -> str:
    labels = " ".join(map("=".join, mute.labels.items()))
    where = f"on {labels}" if labels else "everywhere"
    return f"{where} until {mute.until}" if mute.until else f"{where} for good"


def _console_name(console: ConsoleCount) -> str:
    return " in ".join(name for name in (console.host, console.source) if name)


def print_stored(crash: Crash | None) -> None:
    """Print a stored crash in full."""
    if crash is None:
        echo("No report is kept.")
        return
    echo(click.style(printable(f"Crash {crash.id}"), bold=True))
    print_crash(crash, with_report=True)


def print_report(crash: Crash | None) -> None:
    """Print a stored crash's own lines, as `decode_stacktrace.sh` takes them."""
    if crash is None:
        raise Refusal("the report of this crash is no longer kept")
    for line in crash.report.removesuffix("\n").split("\n"):
        echo(printable(line))


def print_raw(crash: Crash | None, *, as_json: bool) -> None:
    """Print the console around a stored crash, foreign lines included."""
    if crash is None:
        raise Refusal("the console lines of this crash are no longer kept")
    if as_json:
        print_json([excerpt_record(crash)])
        return
    for line in excerpt_of(crash).lines:
        echo(printable(line.text.removesuffix("\r")))
