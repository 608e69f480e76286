"""The commands that change bugs. A running daemon obeys them at once."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import click

from oopswatch.cli.options import duration, label_option, store_options, tree_option, with_options
from oopswatch.cli.state_folder import kernel_tree, with_operations
from oopswatch.cli.tables import print_json
from oopswatch.cli.terminal import echo
from oopswatch.text import counted, printable

if TYPE_CHECKING:
    from oopswatch.operations import Operations
    from oopswatch.store import Bug, TriageResult

_id_argument = click.argument("bug", metavar="ID")
_ids_argument = click.argument("ids", metavar="ID...", nargs=-1, required=True)
_on_store = with_options(store_options, with_operations)


@click.command()
@_ids_argument
@click.option(
    "--for", "for_s", metavar="TIME", callback=duration, help="Such as 2h or 7d. Default: for good."
)
@label_option("Only on consoles that have this label; if repeated, all of them.")
@_on_store
async def mute(
    operations: "Operations",
    ids: Sequence[str],
    for_s: float | None,
    labels: dict[str, str],
    output_format: str,
) -> None:
    """Stop a bug's alerts. Its crashes are still counted."""
    _print(await operations.decide.mute(ids, for_s, labels), output_format)
    if warning := await operations.decide.unmatched_labels(labels):
        echo(printable(warning), err=True)


@click.command()
@_ids_argument
@_on_store
async def unmute(operations: "Operations", ids: Sequence[str], output_format: str) -> None:
    """Lift all of a bug's mutes."""
    _print(await operations.decide.unmute(ids), output_format)


@click.command()
@_ids_argument
@click.option(
    "--fixed-in",
    metavar="RELEASE|COMMIT",
    help="The first release with the fix, such as 6.9 or 6.10-rc2, or the commit's id.",
)
@tree_option
@store_options
def resolve(ids: Sequence[str], fixed_in: str | None, output_format: str, **folders: Any) -> None:
    """Call a bug fixed. It alerts again only on a newer kernel.

    With --fixed-in, that is the release given or a later one; a commit holds in each series from
    the release that has it or its backport. Without, it is a new build of the newest release that
    the bug has been seen on, or a later release.
    """
    from oopswatch.cli.trees import up_to_date
    from oopswatch.fixes import is_commit

    @with_operations
    async def decide(operations: "Operations") -> None:
        _print(await operations.decide.resolve(ids, fixed_in), output_format)

    tree = is_commit(fixed_in or "") and kernel_tree(folders["config_file"], folders["tree"])
    with up_to_date(tree) if tree else nullcontext():
        decide(**folders)


@click.command()
@_ids_argument
@_on_store
async def reopen(operations: "Operations", ids: Sequence[str], output_format: str) -> None:
    """Take back `resolve`."""
    _print(await operations.decide.reopen(ids), output_format)


@click.command()
@_id_argument
@click.argument("words", metavar="TEXT", nargs=-1, required=True)
@_on_store
async def note(
    operations: "Operations", bug: str, words: Sequence[str], output_format: str
) -> None:
    """Write a note on a bug, which its alerts carry.

    It replaces the last one, which stays in the bug's history. An empty TEXT removes it.
    """
    _print(await operations.decide.note([bug], " ".join(words)), output_format, with_summary=True)


@click.command()
@_id_argument
@click.argument("url")
@_on_store
async def link(operations: "Operations", bug: str, url: str, output_format: str) -> None:
    """Link a bug to its ticket or thread.

    The bug's alerts carry the link. An empty URL removes it.
    """
    _print(await operations.decide.link([bug], url), output_format, with_summary=True)


@click.command()
@_id_argument
@click.argument("words", metavar="TITLE", nargs=-1, required=True)
@_on_store
async def retitle(
    operations: "Operations", bug: str, words: Sequence[str], output_format: str
) -> None:
    """Give a bug a title of your own.

    Later crashes still join it. An empty TITLE restores the original.
    """
    _print(await operations.decide.retitle([bug], " ".join(words)), output_format)


@click.command()
@click.argument("ids", metavar="ID ID...", nargs=-1, required=True)
@_on_store
async def merge(operations: "Operations", ids: Sequence[str], output_format: str) -> None:
    """Merge bugs into the first. The other ids then lead to it."""
    _print(await operations.decide.merge(ids), output_format, with_summary=True)


@click.command()
@_id_argument
@click.argument("crashes", metavar="[CRASH]...", nargs=-1)
@click.option(
    "--title", "titles", metavar="TITLE", multiple=True, help="Split off the crashes titled so."
)
@_on_store
async def split(
    operations: "Operations",
    bug: str,
    crashes: Sequence[str],
    titles: Sequence[str],
    output_format: str,
) -> None:
    """Take a bug apart, or move chosen crashes to a new one.

    With only an ID, the bugs that were merged into it leave; if there are none, each further title
    becomes a bug. `oopswatch crashes ID` lists the crashes.
    """
    _print(await operations.decide.split([bug], titles, crashes), output_format, with_summary=True)


@click.command()
@_ids_argument
@_on_store
async def delete(operations: "Operations", ids: Sequence[str], output_format: str) -> None:
    """Erase bugs, with their crashes and counts, for good.

    A bug that crashes again is announced as new; `mute` keeps one quiet.
    """
    deleted = (await operations.decide.delete(ids)).bugs
    if output_format == "json":
        print_json(deleted)
        return
    for bug in deleted:
        crashes = counted(bug.count, "crash", "crashes")
        echo(printable(f"Deleted {bug.id} with its {crashes}: {bug.headline}"))


@click.command()
@click.argument("change", type=click.IntRange(1), required=False)
@_on_store
async def undo(operations: "Operations", change: int | None, output_format: str) -> None:
    """Undo the latest change to any bug.

    CHANGE is the number of another, from the history that `oopswatch show ID` prints.
    """
    _print(await operations.decide.undo(change), output_format, with_summary=True)


def _standing(bug: "Bug") -> str:
    standing: list[str] = [bug.state] if bug.state != "muted" else []
    if bug.mutes:
        standing.append(f"muted {'; '.join(map(str, bug.mutes))}")
    fix = f" (fixed in {bug.short_fixed_in})" if bug.fixed_in and bug.state == "resolved" else ""
    return f"{bug.id} is {', and '.join(standing)}{fix}: {bug.headline}"


def _print(result: "TriageResult", output_format: str, *, with_summary: bool = False) -> None:
    """Print each bug as it now is."""
    if output_format == "json":
        print_json(result.bugs)
        return
    for line in [result.summary] * with_summary + list(map(_standing, result.bugs)):
        echo(printable(line))
