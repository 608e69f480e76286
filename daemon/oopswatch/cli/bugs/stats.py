"""`oopswatch stats`: is the new kernel worse, and is it one machine?"""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import TYPE_CHECKING, Any, NamedTuple

import click
from msgspec import to_builtins

from oopswatch.cli.bugs.bugs import where_options
from oopswatch.cli.options import export_options
from oopswatch.cli.state_folder import with_operations
from oopswatch.cli.tables import Number, print_records, record_table, table
from oopswatch.cli.terminal import echo
from oopswatch.text import counted, printable

if TYPE_CHECKING:
    from oopswatch.operations import Operations
    from oopswatch.store import Comparison, Rate, bad_hardware

_VERDICTS = {
    "worse": "{new} crashes more often than {old}.",
    "better": "{new} crashes less often than {old}.",
    "no clear difference": "There is no clear difference between {old} and {new} so far.",
    "unknown": "It cannot be told whether {new} crashes more or less often than {old}.",
}


class _BugRow(NamedTuple):
    change: str
    bug: str
    old: int
    new: int
    old_rate: Number | None
    new_rate: Number | None
    title: str


@click.command()
@click.option(
    "--by", metavar="WHAT", help="kernel (the default), machine, subsystem, or a label's name."
)
@click.option(
    "--compare",
    nargs=2,
    metavar="OLD NEW",
    help="Compare two kernel releases: bugs on only one, and bugs that got worse.",
)
@where_options
@export_options
@with_operations
async def stats(
    operations: "Operations",
    by: str | None,
    compare: tuple[str, str] | None,
    output_format: str,
    **conditions: Any,
) -> None:
    """Count crashes per 1,000 machine-hours, or compare kernels.

    Each rate has a 95% interval: where two overlap, the difference may be chance. Machines that
    are likely to have bad hardware are pointed out.
    """
    from oopswatch.store import Filter

    within = Filter(**conditions)
    if compare:
        if by or within.kernel or within.machine or within.seen_since:
            raise click.UsageError("--compare goes with no --by, --kernel, --machine or --within.")
        _print_comparison(await operations.stats.compare(*compare, within), output_format)
        return
    by = by or "kernel"
    name = by.removeprefix("label:")
    rates = await operations.stats.rates(by, within)
    suspects = await operations.stats.suspect_machines()
    if output_format != "text":
        records = [{name: rate.name} | to_builtins(rate) for rate in rates]
        reasons: dict[str | None, str] = {suspect.machine: suspect.reason for suspect in suspects}
        for record in records if by == "machine" else ():
            record["likely_bad_hardware"] = reasons.get(record["name"])
        print_records(records, output_format)
    elif rates:
        echo("\n".join([*_rate_table(name, rates), *_notes(rates, suspects)]))
    else:
        echo("No crashes or running kernels are known.", err=True)


def _print_comparison(comparison: "Comparison", output_format: str) -> None:
    old, new, bugs = comparison.old, comparison.new, comparison.bugs
    if output_format != "text":
        print_records([comparison] if output_format == "json" else bugs, output_format)
        return
    lines = [*_rate_table("kernel", [old, new]), ""]
    lines.append(printable(_VERDICTS[comparison.verdict].format(old=old.name, new=new.name)))
    lines.append(comparison.basis)
    rows = [
        _BugRow(
            change=bug.change.replace("_", " on "),
            bug=bug.bug,
            old=bug.old,
            new=bug.new,
            old_rate=_figure(bug.old_rate),
            new_rate=_figure(bug.new_rate),
            title=bug.title,
        )
        for bug in bugs
    ]
    echo("\n".join([*lines, "", *record_table(rows)] if rows else lines))


def _rate_table(heading: str, rates: Sequence["Rate"]) -> Iterator[str]:
    columns: dict[str, list[Any]] = {
        heading: [rate.name or "(unknown)" for rate in rates],
        "crashes": [rate.crashes for rate in rates],
        "machines": [rate.machines for rate in rates],
        "machine-hours": [_figure(rate.machine_hours) or Number("unknown") for rate in rates],
        "per 1,000 h": [_figure(rate.rate) for rate in rates],
        "95% interval": [
            rate.rate_high and f"{_figure(rate.rate_low)} to {_figure(rate.rate_high)}"
            for rate in rates
        ],
    }
    if any(rate.untimed_boots for rate in rates):
        columns["boots"] = [rate.boots or None for rate in rates]
    return table(columns)


def _notes(rates: Sequence["Rate"], suspects: Sequence["bad_hardware.SuspectMachine"]) -> list[str]:
    notes = [
        printable(f"{suspect.machine} is likely to have bad hardware: it {suspect.reason}.")
        for suspect in suspects
    ]
    if untimed := sum(rate.crashes - rate.timed_crashes for rate in rates if rate.rate_high):
        crashes = counted(untimed, "crash", "crashes")
        notes.insert(0, f"The rates leave out {crashes} from times whose hours are unknown.")
    return ["", *notes] if notes else []


def _figure(value: float | None) -> Number | None:
    """Three significant digits, or a whole number."""
    if value is None:
        return None
    return Number(f"{value:,.0f}" if value >= 100 else f"{Decimal(f'{value:.3g}'):f}")
