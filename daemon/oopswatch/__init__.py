"""Find Linux kernel crashes in console text, even when several CPUs printed at once."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from oopswatch.kernel import Crash, Frame, Parser, parse
    from oopswatch.kernelmap import KernelMap, MapError

__all__ = ["Crash", "Frame", "KernelMap", "MapError", "Parser", "parse"]


def __getattr__(name: str) -> object:
    """Load the parser when it is first used, so that the command line starts without it."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    package = "kernelmap" if name in ("KernelMap", "MapError") else "kernel"
    globals()[name] = value = getattr(import_module(f"{__name__}.{package}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
