"""`oopswatch stats`: is the new kernel worse, and is it one machine?"""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from oopswatch.cli.bugs.bugs import where_options
from oopswatch.cli.state_folder import database, export_options, print_records
from oopswatch.cli.tables import Number, record_table, table
from oopswatch.cli.terminal import echo
from oopswatch.text import counted, printable

if TYPE_CHECKING:
    from oopswatch.store.queries.stats import Comparison, Rate, Suspect

_VERDICTS = {
    "worse": "{new} crashes more often than {old}.",
    "better": "{new} crashes less often than {old}.",
    "no clear difference": "There is no clear difference between {old} and {new} so far.",
    "unknown": "The rates cannot be compared, because the hours of a kernel are unknown.",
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
def stats(
    by: str | None,
    compare: tuple[str, str] | None,
    output_format: str,
    config_file: Path | None,
    state: Path | None,
    **conditions: Any,
) -> None:
    """Count crashes per 1,000 machine-hours, or compare kernels.

    Each rate has a 95% interval: where two overlap, the difference may be chance. Machines that
    are likely to have bad hardware are pointed out.
    """
    from oopswatch.store.queries import stats as queries
    from oopswatch.store.queries.filters import ANY, Filter

    within = Filter(**conditions)
    if compare:
        if by or within != ANY:
            raise click.UsageError("--compare goes with neither --by nor a filter.")
        with database(config_file, state) as db:
            comparison = queries.compare(db, *compare)
        _print_comparison(comparison, output_format)
        return
    by = by or "kernel"
    name = by.removeprefix("label:")
    with database(config_file, state) as db:
        rates, suspects = queries.rates(db, by, within), queries.suspect_machines(db)
    if output_format != "text":
        records = [{name: rate.name} | rate._asdict() for rate in rates]
        reasons: dict[str | None, str] = {suspect.machine: suspect.reason for suspect in suspects}
        for record in records if by == "machine" else ():
            record["likely_bad_hardware"] = reasons.get(record["name"])
        print_records(records, output_format)
    elif rates:
        echo("\n".join([*_rate_table(name, rates), *_notes(rates, suspects)]))
    else:
        echo("No crashes or running kernels are known.", err=True)


def _print_comparison(comparison: "Comparison", output_format: str) -> None:
    old, new, verdict, bugs = comparison
    changes = [bug._asdict() for bug in bugs]
    if output_format != "text":
        whole = {"old": old._asdict(), "new": new._asdict(), "verdict": verdict, "bugs": changes}
        print_records([whole] if output_format == "json" else changes, output_format)
        return
    lines = [*_rate_table("kernel", [old, new]), *_notes([old, new], []), ""]
    lines.append(printable(_VERDICTS[verdict].format(old=old.name, new=new.name)))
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
    return table(
        {
            heading: [rate.name or "(unknown)" for rate in rates],
            "crashes": [rate.crashes for rate in rates],
            "machines": [rate.machines for rate in rates],
            "machine-hours": [_figure(rate.machine_hours) or Number("unknown") for rate in rates],
            "per 1,000 h": [_figure(rate.rate) for rate in rates],
            "95% interval": [
                rate.machine_hours and f"{_figure(rate.rate_low)} to {_figure(rate.rate_high)}"
                for rate in rates
            ],
        }
    )


def _notes(rates: Sequence["Rate"], suspects: Sequence["Suspect"]) -> list[str]:
    notes = [
        printable(f"{suspect.machine} is likely to have bad hardware: it {suspect.reason}.")
        for suspect in suspects
    ]
    if untimed := sum(rate.crashes - rate.timed_crashes for rate in rates if rate.machine_hours):
        crashes = counted(untimed, "crash", "crashes")
        notes.insert(0, f"The rates leave out {crashes} from times whose hours are unknown.")
    return ["", *notes] if notes else []


def _figure(value: float | None) -> Number | None:
    """Three significant digits, or a whole number."""
    if value is None:
        return None
    return Number(f"{value:,.0f}" if value >= 100 else f"{Decimal(f'{value:.3g}'):f}")
