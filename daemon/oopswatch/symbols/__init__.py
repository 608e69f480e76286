"""Gives frames their file, line and inlined callers, from a kernel's debug information."""

from oopswatch.symbols.binary import SymbolsError
from oopswatch.symbols.symbols import Symbols

__all__ = ["Symbols", "SymbolsError"]
