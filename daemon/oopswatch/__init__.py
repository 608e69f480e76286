"""Find Linux kernel crashes in console text, even when several CPUs printed at once."""

from oopswatch.kernel import Crash, Frame, Parser, parse

__all__ = ["Crash", "Frame", "Parser", "parse"]
