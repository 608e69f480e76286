"""`oopswatch report`: the mail that reports a bug to the kernel's developers."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from oopswatch.cli.logs import options
from oopswatch.cli.logs.reading import tally_of
from oopswatch.cli.logs.tally import TalliedBug
from oopswatch.cli.options import (
    ParserArguments,
    config_option,
    map_option,
    parser_settings,
    state_option,
)
from oopswatch.cli.state_folder import with_operations
from oopswatch.cli.terminal import Refusal, complain
from oopswatch.kernel import SEVERITIES, Crash
from oopswatch.kernelmap import KernelMap, shipped_map
from oopswatch.symbols.rewrite import with_failures
from oopswatch.text import counted, listed
from oopswatch.upstream import Seen, upstream_report
from oopswatch.upstream.maintainers import (
    MaintainersError,
    Recipients,
    check_tree,
    file_in_tree,
    maintainers_of,
)
from oopswatch.upstream.report import MAX_NAMES

if TYPE_CHECKING:
    from oopswatch.operations import Operations

_ID = re.compile(r"[0-9a-f]+", re.IGNORECASE)


@click.command()
@click.argument("subject", metavar="ID|LOG")
@click.option("--title", metavar="TEXT", help="Of a log's bugs, the one with this in its title.")
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["text", "markdown"]),
    default="text",
    help="A mail for git send-email (the default), or Markdown for an issue tracker.",
)
@click.option(
    "--tree",
    metavar="DIR",
    type=click.Path(path_type=Path, readable=False),
    help="A kernel source tree, whose get_maintainer.pl names the people to write to.",
)
@options.vmlinux_option
@options.modules_option
@config_option
@map_option
@state_option
def report(
    *,
    subject: str,
    title: str | None,
    output_format: str,
    tree: Path | None,
    vmlinux: str | None,
    modules: Sequence[str],
    config_file: Path | None,
    maps: Sequence[Path],
    state: Path | None,
) -> None:
    """Write a bug's report for upstream. It sends nothing.

    ID is that of a stored bug or crash, or enough of its start. LOG is a log, a folder or archive
    of logs, or saved JSON. Of several bugs in it, the first of the most severe is reported.
    """
    settings = parser_settings(config_file, maps)
    annotate = options.annotator(vmlinux, modules)
    if _ID.fullmatch(subject) and not os.path.exists(subject):  # noqa: PTH110 - Path's can raise
        if title:
            raise click.UsageError(
                "--title chooses among a log's bugs, and does not go with an id."
            )
        crash, seen = with_operations(_from_store)(
            prefix=subject, config_file=config_file, state=state
        )
    else:
        crash, seen = _from_logs(subject, title, settings)
    if crash.hardware_fault:
        complain("this is a fault of the hardware, which the kernel's developers cannot fix")
    # Why the daemon had no symbols is of no interest upstream.
    crash = with_failures(crash, [])
    located = annotate(crash)
    if unused_files := [each for each in located.problems if each not in crash.problems]:
        raise Refusal("\n".join(unused_files))
    kernel_map = settings.get("kernel_map") or shipped_map()
    maintainers = _maintainers(located, kernel_map, tree) if tree else None
    written = upstream_report(located, seen, maintainers=maintainers, kernel_map=kernel_map)
    text = written.markdown if output_format == "markdown" else written.as_mail()
    click.echo(text.encode(), nl=False)  # The mail's header says UTF-8, whatever the locale is.


async def _from_store(operations: "Operations", prefix: str) -> tuple[Crash, Seen]:
    match = await operations.bugs.look_up(prefix)
    if match.crash is None or not match.crash.report:
        raise Refusal(f"no report of {prefix} is kept any more; report it from a log instead")
    return match.crash, await operations.bugs.seen(match.bug)


def _from_logs(path: str, title: str | None, settings: ParserArguments) -> tuple[Crash, Seen]:
    bug = _chosen(list(tally_of(path, settings).bugs.values()), title, path)
    if not bug.example.report:
        raise Refusal(f"{path}: expected a log or crash records; a bug's record has no report")
    return bug.example, Seen(
        times=bug.count,
        consoles=len(bug.sources),
        console_names=[source for source, _ in bug.sources.most_common()],
        kernels=list(bug.kernels),
        tests=bug.test_names,
    )


def _chosen(bugs: Sequence[TalliedBug], title: str | None, path: str) -> TalliedBug:
    """The first of the most severe bugs that fit `--title`. A later one may be its consequence."""
    if not bugs:
        raise Refusal(f"there is no crash in {path}")
    fitting = [bug for bug in bugs if title in bug.keys] or [
        bug for bug in bugs if any((title or "") in key for key in (bug.title, *bug.keys))
    ]
    if not fitting:
        heading = f"no bug in {path} has {title!r} in its title. It has:"
        raise Refusal("\n  ".join([heading, *(bug.title for bug in bugs[:MAX_NAMES])]))
    chosen = max(fitting, key=lambda bug: SEVERITIES.index(bug.severity))
    if others := [bug.title for bug in fitting if bug is not chosen]:
        count = counted(len(others), "other bug")
        complain(f"{path} has {count}, which --title chooses: {listed(others)}")
    return chosen


def _maintainers(crash: Crash, kernel_map: KernelMap, tree: Path) -> Recipients | None:
    try:
        check_tree(tree)
        if file := file_in_tree(crash, kernel_map, tree):
            return maintainers_of(file, tree)
    except MaintainersError as error:
        raise Refusal(str(error)) from error
    blamed = crash.function or "this crash"
    complain(f"no people are named, since no file in {tree} is known for {blamed}; try --vmlinux")
    return None
