"""`--vmlinux` and `--modules`: source lines for the commands that print crashes."""

from collections.abc import Callable, Sequence

import click

from oopswatch.cli.terminal import Refusal
from oopswatch.kernel import Crash

vmlinux_option = click.option(
    "--vmlinux",
    metavar="FILE",
    help="The kernel with debug information, to give frames their file and line.",
)
modules_option = click.option(
    "--modules",
    metavar="PATH",
    multiple=True,
    help="Likewise a .ko file, or a folder of them. Can be repeated.",
)


def annotator(vmlinux: str | None, modules: Sequence[str]) -> Callable[[Crash], Crash]:
    """What adds the symbols to a crash. A file that is of no use ends the command."""
    if not vmlinux and not modules:
        return lambda crash: crash
    from oopswatch.symbols import Symbols, SymbolsError

    symbols = Symbols(vmlinux, modules)
    try:
        symbols.check()
    except SymbolsError as error:
        raise Refusal(str(error)) from error
    return symbols.annotate
