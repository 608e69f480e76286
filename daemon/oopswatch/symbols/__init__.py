"""Gives frames their file, line and inlined callers, from a kernel's debug information."""

from oopswatch.symbols.binary import SymbolsError
from oopswatch.symbols.snippets import FileAt
from oopswatch.symbols.symbols import SourceView, Symbols

__all__ = ["FileAt", "SourceView", "Symbols", "SymbolsError"]
