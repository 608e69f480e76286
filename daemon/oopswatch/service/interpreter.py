"""Sets Python up for a process with many long-lived objects."""

import gc

GC_THRESHOLDS = (25_000, 2, 2)
"""A full collection stops everything for 0.1 s for each 1,000 consoles. By default, the lines of
open reports bring one on every few seconds, although counting references frees them all."""


def tune_interpreter() -> None:
    """Call it once, when the modules are loaded and before any console is open."""
    gc.freeze()
    gc.set_threshold(*GC_THRESHOLDS)
