"""Bugs and stored crashes as text for people."""

from collections.abc import Iterator, Mapping, Sequence

import click

from oopswatch.cli.render import SEVERITY_COLOURS, render_crash
from oopswatch.cli.tables import print_json
from oopswatch.cli.terminal import Refusal, echo
from oopswatch.kernel import Crash, excerpt_of
from oopswatch.operations.queries import Details
from oopswatch.store import Bug, breakdowns, changes, reports, search
from oopswatch.text import counted, printable


def bug_table(found: Sequence[Bug], within: Mapping[str, search.Within]) -> Iterator[str]:
    """A heading, and a line for each bug. With counts `within` a filter, those come first."""
    row = "{:<10}  {}  {}{:>9}  {:>8}  {:<20}  {}".format
    matching = " MATCHING  " if within else ""
    heading = row("ID", "SEVERITY", matching, "CRASHES", "CONSOLES", "LAST SEEN", "TITLE")
    yield click.style(heading, bold=True)
    for bug in found:
        severity = click.style(f"{bug.severity:<8}", SEVERITY_COLOURS[bug.severity])
        matching = f"{within[bug.id].crashes:9,}  " if within else ""
        counts = matching, f"{bug.count:,}", f"{bug.consoles:,}"
        yield row(bug.id, severity, *counts, bug.last_seen, printable(bug.headline) + _marks(bug))


def bug_summary(bug: Bug, details: Details) -> Iterator[str]:
    """The lines that say how often, when and where a bug was seen, and what people made of it."""
    yield click.style(f"Bug {bug.id}: {printable(bug.headline)}", bold=True) + _marks(bug)
    consoles = [
        f"{_console_name(each)} ({each.crashes:,})" for each in details.lists["consoles"].items
    ]
    if bug.consoles > len(consoles):
        consoles.append(f"and {bug.consoles - len(consoles):,} more")
    titles = [f"{each.title} ({each.crashes:,})" for each in details.lists["titles"].items]
    tests = details.lists["tests"].items
    machines = details.lists["machines"].items if bug.machines != bug.consoles else ()
    facts: dict[str, Sequence[str | None]] = {
        "note": (bug.note or "").split("\n"),
        "link": [bug.link],
        "seen": [f"{counted(bug.count, 'time')} on {counted(bug.consoles, 'console')}"],
        "first": [bug.first_seen],
        "last": [bug.last_seen],
        "consoles": [", ".join(consoles)],
        "machines": [", ".join(f"{each.machine} ({each.crashes:,})" for each in machines)],
        "kernels": [", ".join(bug.kernels)],
        "tests": [", ".join(f"{each.test} ({each.crashes:,})" for each in tests)],
        "file": [bug.file],
        "subsystem": [bug.subsystem],
        "titles": titles if len(titles) > 1 else [],
        "also": ["; ".join(key for key in bug.keys if key != bug.title)],
        "fixed in": [bug.short_fixed_in] if bug.state == "resolved" else [],
        "fix": [f"likely {details.likely_fix}"] if details.likely_fix else [],
        "muted": list(map(str, bug.mutes)),
        "namesakes": [f"{each.id} {each.headline}" for each in details.namesakes],
        "similar": [
            f"{each.bug.id} {each.bug.headline} ({each.similarity:.0%} of the stack)"
            for each in details.duplicates
        ],
        "history": [line for each in details.history for line in _change_lines(each)],
        "page": [bug.url],
    }
    for label, lines in facts.items():
        for number, line in enumerate(filter(None, lines)):
            shown_label = "" if number else label
            yield f"  {click.style(f'{shown_label:<9}', dim=True)} {printable(line)}"


def _change_lines(change: changes.Change) -> list[str]:
    who = f"{change.who}: " if change.who else ""
    text = f"{change.time} #{change.action} {who}{change.summary}"
    if change.replaced:
        text += f"\nreplaced: {change.replaced}"
    first, *rest = text.split("\n")
    return [first, *(f"  {line}" for line in rest)]


def _marks(bug: Bug) -> str:
    marks = ["panicked"] * bug.panicked + [bug.state] * (bug.state != "open")
    return click.style(f"  [{', '.join(marks)}]", dim=True) if marks else ""


def _console_name(console: breakdowns.ConsoleCount) -> str:
    return " in ".join(name for name in (console.host, console.source) if name)


def print_stored(crash: Crash | None, source: Sequence[str]) -> None:
    """Print a stored crash in full."""
    if crash is None:
        echo("No report is kept.")
        return
    echo(click.style(printable(f"Crash {crash.id}"), bold=True))
    echo(render_crash(crash, with_report=True, source=source))


def print_report(crash: Crash | None) -> None:
    """Print a stored crash's own lines, as `decode_stacktrace.sh` takes them."""
    if crash is None:
        raise Refusal("the report of this crash is no longer kept")
    for line in crash.report.removesuffix("\n").split("\n"):
        echo(printable(line, keep="\t"))


def print_raw(crash: Crash | None, *, as_json: bool) -> None:
    """Print the console around a stored crash, foreign lines included."""
    if crash is None:
        raise Refusal("the console lines of this crash are no longer kept")
    if as_json:
        print_json([reports.excerpt_record(crash)])
        return
    for line in excerpt_of(crash).lines:
        echo(printable(line.text.removesuffix("\r"), keep="\t"))
