"""The options that `parse`, `run`, `diff` and `report` share, and the files that they name."""

from collections.abc import Callable, Sequence
from pathlib import Path

import click

from oopswatch.cli.terminal import Refusal
from oopswatch.kernel import SEVERITIES, Crash

LOG_PATH = click.Path(readable=False, allow_dash=True)
OUTPUT_FILE = click.Path(path_type=Path, readable=False)

fail_on_option = click.option(
    "--fail-on",
    type=click.Choice(SEVERITIES),
    help="Exit with 1 if a new bug is at least this severe.",
)
known_option = click.option(
    "--known",
    "known_paths",
    metavar="PATH",
    multiple=True,
    type=click.Path(readable=False),
    help="Bugs that fail nothing: a file of titles or JSON records, or a folder or archive of "
    "logs. Can be repeated.",
)
junit_option = click.option(
    "--junit", metavar="FILE", type=OUTPUT_FILE, help="Write the result as JUnit XML."
)
vmlinux_option = click.option(
    "--vmlinux",
    metavar="FILE",
    help="The kernel with debug information, to give frames their file and line.",
)
modules_option = click.option(
    "--modules",
    metavar="PATH",
    multiple=True,
    help="A .ko file with debug information, or a folder of them. Can be repeated.",
)


def annotator(vmlinux: str | None, modules: Sequence[str]) -> Callable[[Crash], Crash]:
    """The function that adds source lines to a crash. An unusable file ends the command."""
    from oopswatch.cli.source_lines import checked_symbols, saying_why_slow

    symbols = checked_symbols(vmlinux, modules)
    return lambda crash: saying_why_slow(symbols, symbols.annotate, crash)


def write_output(path: Path, text: str) -> None:
    """Write a file that an option names, making its folder. A failure ends the command."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise Refusal(f"cannot write {path}: {error.strerror}") from error
