"""`oopswatch fixes`: is the crash already fixed in a newer kernel?"""

import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path

import click
from msgspec import to_builtins

from oopswatch.cli.logs.reading import tally_of
from oopswatch.cli.logs.saved import Saved
from oopswatch.cli.logs.subjects import is_id, stored_crash
from oopswatch.cli.options import (
    config_option,
    format_option,
    map_option,
    parser_settings,
    state_option,
    tree_option,
)
from oopswatch.cli.state_folder import kernel_tree
from oopswatch.cli.tables import print_json
from oopswatch.cli.terminal import Refusal, complain, echo
from oopswatch.cli.trees import up_to_date
from oopswatch.fixes import Fix
from oopswatch.kernel import Crash
from oopswatch.text import printable


@click.command()
@click.argument("subjects", metavar="ID|LOG...", nargs=-1)
@tree_option
@click.option(
    "--limit", metavar="N", type=click.IntRange(1), default=5, help="Commits for each bug: 5."
)
@format_option
@config_option
@map_option
@state_option
def fixes(
    *,
    subjects: Sequence[str],
    tree: Path | None,
    limit: int,
    output_format: str,
    config_file: Path | None,
    maps: Sequence[Path],
    state: Path | None,
) -> None:
    """Look for a bug's fix in a kernel's git history.

    ID is that of a stored bug or crash. LOG is a log, a folder or archive of logs, or saved JSON.
    With neither, it only brings the tree's index up to date.
    """
    if not (tree := kernel_tree(config_file, tree)):
        raise Refusal("expected --tree with a clone of a kernel, or `tree` in the configuration")
    settings, crashes = parser_settings(config_file, maps), list[tuple[str, Crash]]()
    for subject in subjects:
        if is_id(subject):
            crashes.append((subject, stored_crash(subject, config_file, state)[0]))
        elif bugs := list(tally_of([subject], settings, Saved())):
            crashes += ((bug.example.source or subject, bug.example) for bug in bugs)
        else:
            complain(f"there is no crash in {subject}")
    with up_to_date(tree) as search:
        for source, crash in crashes:
            found, caveat = search.fixes(crash, limit), search.baseline(crash).caveat()
            if output_format == "text":
                echo(printable("\n".join(_lines(source, crash, found, caveat)), keep="\n"))
                continue
            about = {"source": source, "title": crash.title, "caveat": caveat}
            print_json(about | to_builtins(fix) for fix in found)


def _lines(source: str, crash: Crash, found: Sequence[Fix], caveat: str | None) -> Iterator[str]:
    yield f"{source}: {crash.headline}"
    if not any(fix.likely for fix in found):
        yield "  Nothing likely."
    for fix in found:
        yield f"  {'Likely ' if fix.likely else 'Perhaps'}  {fix.commit[:12]}  {fix.subject}"
        yield f"{'':11}It {fix.reason}, and is {fix.released}."
    if caveat:
        yield from textwrap.wrap(caveat, 100, initial_indent="  ", subsequent_indent="  ")
    yield ""
