"""Find Linux kernel crashes in console text, even when several CPUs printed at once."""

from oopswatch.kernel import Crash, Frame, Parser, parse
from oopswatch.kernelmap import KernelMap, MapError

__all__ = ["Crash", "Frame", "KernelMap", "MapError", "Parser", "parse"]
