"""`oopswatch import`: old logs into the store."""

import glob
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

import click

from oopswatch.cli.logs.reading import UnreadFiles
from oopswatch.cli.options import (
    config_option,
    format_option,
    label_option,
    map_option,
    parser_settings,
    state_option,
)
from oopswatch.cli.progress import ProgressBar
from oopswatch.cli.state_folder import state_folder
from oopswatch.cli.tables import print_json
from oopswatch.cli.terminal import EXIT_BAD_INPUT, Refusal, echo, refusing
from oopswatch.logfiles import STDIN, File, OnUnread, Unread, find_files, read_file
from oopswatch.text.placeholders import as_glob, as_regex


@click.command("import")
@click.argument(
    "paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(readable=False)
)
@label_option("Give every crash this label.")
@format_option
@state_option
@config_option
@map_option
def import_logs(
    paths: Sequence[str],
    labels: Mapping[str, str],
    output_format: str,
    state: Path | None,
    config_file: Path | None,
    maps: Sequence[Path],
) -> None:
    """Store the crashes in old logs, and send no alert.

    PATH is anything that `parse` reads, or a quoted pattern such as 'logs/{machine}/*.log', in
    which each {name} becomes a label. Importing a log again counts only what it has gained.
    If one cannot be read, the others still are, and the exit status is 2.
    """
    from oopswatch.operations.importer import Importer
    from oopswatch.runtime.clock import Clock
    from oopswatch.store import ParserSetup, StoreError

    parser = ParserSetup(**parser_settings(config_file, maps))
    folder, unread = state_folder(config_file, state), UnreadFiles()
    # This first pass also refuses a wrong path, before anything is stored.
    sizes = (file.size or 0 for file, _ in _files(paths, lambda _: None))
    progress = ProgressBar(sum(sizes) or None)

    def on_unread(file: Unread) -> None:
        with progress.hidden():
            unread.add(file)

    with closing(progress), refusing(StoreError):
        importer = Importer(folder, Clock(), parser)
        for file, captured in _files(paths, on_unread):
            for log in read_file(file, on_unread, progress.advance):
                importer.add(log, os.path.realpath(log.name), {**labels, **captured})
        summary = importer.flush()
    unread.print_skipped()
    if output_format == "json":
        print_json([asdict(summary) | {"unreadable": len(unread.failures)}])
    else:
        for sentence in summary.sentences():
            echo(sentence)
    if unread.failures:
        raise SystemExit(EXIT_BAD_INPUT)


def _files(paths: Sequence[str], on_unread: OnUnread) -> Iterator[tuple[File, dict[str, str]]]:
    """Each file, with the labels that its pattern captures. Raises Refusal for a wrong path."""
    for path in paths:
        if path == STDIN or os.path.lexists(path):
            matches: list[tuple[str, dict[str, str]]] = [(path, {})]
        else:
            pattern = os.path.normpath(path)
            regex = as_regex(pattern)
            names = sorted(glob.iglob(as_glob(pattern), recursive=True))  # noqa: PTH207
            matches = [(name, m.groupdict()) for name in names if (m := regex.fullmatch(name))]
        if not matches:
            raise Refusal(f"{path}: no such file or folder")
        for name, labels in matches:
            for file in find_files([name], on_unread):
                yield file._replace(is_named=file.is_named and name == path), labels
