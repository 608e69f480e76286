"""`netconsole:`, a UDP port to which kernels send their consoles."""

from oopswatch.sources.netconsole.source import NetconsoleSource

__all__ = ["NetconsoleSource"]
