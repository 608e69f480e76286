"""The commands that change bugs. A running daemon obeys them at once."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from sqlite3 import Connection
from typing import TYPE_CHECKING, Any

import click

from oopswatch.cli.options import duration
from oopswatch.cli.state_folder import database, label_option, only_match, print_json, store_options
from oopswatch.cli.terminal import Refusal, echo
from oopswatch.text import counted, printable

if TYPE_CHECKING:
    from oopswatch.store import Bug
    from oopswatch.store.triage import TriageResult

_id_argument = click.argument("prefix", metavar="ID")
_ids_argument = click.argument("prefixes", metavar="ID...", nargs=-1, required=True)


@click.command()
@_ids_argument
@click.option(
    "--for", "for_s", metavar="TIME", callback=duration, help="Such as 2h or 7d. Default: for good."
)
@label_option("Only on consoles that have this label; if repeated, all of them.")
@store_options
def mute(for_s: float | None, labels: dict[str, str], **options: Any) -> None:
    """Stop a bug's alerts. Its crashes are still counted."""
    from oopswatch.store import triage
    from oopswatch.store.queries import search

    def change(db: Connection, ids: Sequence[str], now: float) -> "TriageResult":
        if labels and not search.has_labels(db, labels):
            echo("No console seen so far has these labels.", err=True)
        return triage.mute(db, ids, now, for_s=for_s, labels=labels)

    _apply(change, **options)


@click.command()
@_ids_argument
@store_options
def unmute(**options: Any) -> None:
    """Lift all of a bug's mutes."""
    from oopswatch.store import triage

    _apply(triage.unmute, **options)


@click.command()
@_ids_argument
@click.option(
    "--fixed-in", metavar="RELEASE", help="The first release with the fix, such as 6.9 or 6.10-rc2."
)
@store_options
def resolve(fixed_in: str | None, **options: Any) -> None:
    """Call a bug fixed. It alerts again only on a newer kernel.

    With --fixed-in, that is the release given or a later one. Without, it is a new build of the
    newest release that the bug has been seen on, or a later release.
    """
    from oopswatch.store import triage

    _apply(partial(triage.resolve, fixed_in=fixed_in), **options)


@click.command()
@_ids_argument
@store_options
def reopen(**options: Any) -> None:
    """Take back `resolve`."""
    from oopswatch.store import triage

    _apply(triage.reopen, **options)


@click.command()
@_id_argument
@click.argument("words", metavar="TEXT", nargs=-1, required=True)
@store_options
def note(prefix: str, words: Sequence[str], **options: Any) -> None:
    """Write a note on a bug, which its alerts carry.

    It replaces the last one, which stays in the bug's history. An empty TEXT removes it.
    """
    from oopswatch.store import triage

    _apply(partial(triage.note, text=" ".join(words)), [prefix], with_summary=True, **options)


@click.command()
@_id_argument
@click.argument("url")
@store_options
def link(prefix: str, url: str, **options: Any) -> None:
    """Link a bug to its ticket or thread.

    The bug's alerts carry the link. An empty URL removes it.
    """
    from oopswatch.store import triage

    _apply(partial(triage.link, url=url), [prefix], with_summary=True, **options)


@click.command()
@_id_argument
@click.argument("words", metavar="TITLE", nargs=-1, required=True)
@store_options
def retitle(prefix: str, words: Sequence[str], **options: Any) -> None:
    """Give a bug a title of your own.

    Later crashes still join it. An empty TITLE restores the original.
    """
    from oopswatch.store import triage

    title = " ".join(words)
    _apply(lambda db, ids, now: triage.retitle(db, ids[0], now, title), [prefix], **options)


@click.command()
@click.argument("prefixes", metavar="ID ID...", nargs=-1, required=True)
@store_options
def merge(**options: Any) -> None:
    """Merge bugs into the first. The other ids then lead to it."""
    from oopswatch.store import triage

    _apply(triage.merge, with_summary=True, **options)


@click.command()
@_id_argument
@click.argument("crashes", metavar="[CRASH]...", nargs=-1)
@click.option(
    "--title", "titles", metavar="TITLE", multiple=True, help="Split off the crashes titled so."
)
@store_options
def split(prefix: str, crashes: Sequence[str], titles: Sequence[str], **options: Any) -> None:
    """Split a bug by title, or move chosen crashes to a new one.

    With only an ID, each further title becomes a bug. `oopswatch crashes ID` lists the crashes.
    """
    from oopswatch.store import triage

    def change(db: Connection, ids: Sequence[str], now: float) -> "TriageResult":
        chosen = [only_match(db, each).id for each in crashes]
        return triage.split(db, ids[0], now, titles=titles, crashes=chosen)

    _apply(change, [prefix], with_summary=True, **options)


@click.command()
@_ids_argument
@store_options
def delete(prefixes: Sequence[str], **options: Any) -> None:
    """Erase bugs, with their crashes and counts, for good.

    A bug that crashes again is announced as new; `mute` keeps one quiet.
    """
    from oopswatch.store import triage
    from oopswatch.store.queries import search

    def change(db: Connection, ids: Sequence[str], now: float) -> "TriageResult":
        for prefix, bug_id in zip(prefixes, ids, strict=True):
            if search.by_crash_id(db, prefix.lower()):
                raise Refusal(f"{prefix} is one crash, and only its whole bug {bug_id} can go")
        return triage.delete(db, [only_match(db, prefix).id for prefix in prefixes], now)

    def describe(bug: "Bug") -> str:
        crashes = counted(bug.count, "crash", "crashes")
        return f"Deleted {bug.id} with its {crashes}: {bug.title}"

    _apply(change, prefixes, describe=describe, **options)


@click.command()
@click.argument("change", type=click.IntRange(1), required=False)
@store_options
def undo(change: int | None, **options: Any) -> None:
    """Undo the latest change to any bug.

    CHANGE is the number of another, from the history that `oopswatch show ID` prints.
    """
    from oopswatch.store import triage

    _apply(lambda db, _, now: triage.undo(db, change, now), [], with_summary=True, **options)


def _standing(bug: "Bug") -> str:
    standing: list[str] = [bug.state] if bug.state != "muted" else []
    if bug.mutes:
        standing.append(f"muted {'; '.join(map(str, bug.mutes))}")
    fix = f" (fixed in {bug.fixed_in})" if bug.fixed_in and bug.state == "resolved" else ""
    return f"{bug.id} is {', and '.join(standing)}{fix}: {bug.title}"


def _apply(
    change: Callable[[Connection, Sequence[str], float], "TriageResult"],
    prefixes: Sequence[str],
    output_format: str,
    config_file: Path | None,
    state: Path | None,
    *,
    describe: Callable[["Bug"], str] = _standing,
    with_summary: bool = False,
) -> None:
    """Change every bug, or none if anything is wrong, and print each as it then is."""
    with database(config_file, state, write=True) as db:
        outcome = change(db, [only_match(db, each).bug.id for each in prefixes], time.time())
    if output_format == "json":
        print_json(bug.to_dict() for bug in outcome.bugs)
        return
    if with_summary:
        echo(printable(outcome.summary))
    for bug in outcome.bugs:
        echo(printable(describe(bug)))
