"""Source lines for the commands, which wait for a download."""

import threading
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

import click

from oopswatch.cli.terminal import echo, refusing
from oopswatch.kernel import Crash
from oopswatch.symbols import FileAt, SourceView, Symbols, SymbolsError
from oopswatch.text import printable

T = TypeVar("T")

SLOW_S = 3.0
"""After this, a person would wonder what the command is doing."""


def annotator(vmlinux: str | None, modules: Sequence[str]) -> Callable[[Crash], Crash]:
    """The function that adds source lines to a crash. An unusable file ends the command."""
    symbols = _checked_symbols(vmlinux, modules)
    return partial(_saying_why_slow, symbols, symbols.annotate)


def _checked_symbols(vmlinux: str | None, modules: Sequence[str]) -> Symbols:
    """The symbols that the options give. An unusable file ends the command."""
    symbols = Symbols(vmlinux, modules)
    if vmlinux or modules:
        with refusing(SymbolsError):
            symbols.check()
    return symbols


def _saying_why_slow(symbols: Symbols, look_up: Callable[[Crash], T], crash: Crash) -> T:
    """Do a look-up, and say so if it takes long."""
    if not symbols.may_have(crash.kernel, crash.build_ids):
        return look_up(crash)
    notice = f"Looking up symbols for {printable(crash.kernel or 'this kernel')}..."
    timer = threading.Timer(SLOW_S, echo, [notice], {"err": True})
    timer.start()
    try:
        return look_up(crash)
    finally:
        timer.cancel()


def viewer(
    vmlinux: str | None, modules: Sequence[str], config_file: Path | None, tree: Path | None
) -> Callable[[Crash, FileAt | None], Awaitable[SourceView]]:
    """Looks up a stored crash's source: by the options, else by its console's settings."""

    if tree:
        from oopswatch.fixes.git import Repository, TreeError

        with refusing(TreeError):
            Repository(tree)

    async def view(crash: Crash, file_at: FileAt | None) -> SourceView:
        symbols = _checked_symbols(vmlinux, modules)
        if config_file and not (vmlinux or modules):
            from oopswatch.config import ConfigError, load_config

            with suppress(ConfigError):  # The crash is worth showing without.
                if source := load_config(config_file, "source").source_of(crash.source):
                    symbols = Symbols(source.vmlinux, source.modules)
        return _saying_why_slow(symbols, partial(symbols.view, file_at=file_at), crash)

    return view


def render(view: SourceView) -> list[str]:
    """The lines around the fault, and what to install for more."""
    lines = []
    if snippet := view.snippet:
        place = click.style(printable(f"{snippet.file}:{snippet.line}"), "cyan")
        origin = click.style(f"(from {snippet.origin})", dim=True)
        lines.append(f"  {click.style('Source', bold=True)} {place} {origin}")
        width = len(str(max(snippet.lines)))
        for number, text in snippet.lines.items():
            is_fault = number == snippet.line
            line = f"  {'>' if is_fault else ' '} {number:{width}}  {printable(text)}".rstrip()
            lines.append(click.style(line, bold=is_fault or None))
    if view.missing_package:
        lines.append(f"  For files and lines, install {printable(view.missing_package)}.")
    return lines
