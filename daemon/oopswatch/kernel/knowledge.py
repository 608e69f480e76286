"""What a parser knows before it reads anything, compiled for its stages."""

from functools import lru_cache

from oopswatch.kernel.lex.classify import Classifier
from oopswatch.kernel.linux import LINUX
from oopswatch.kernel.linux.schema import Tables
from oopswatch.kernel.scan.triggers import Triggers
from oopswatch.kernel.untangle.calls import CallModel
from oopswatch.kernel.untangle.weights import WEIGHTS, Weights
from oopswatch.kernelmap import KernelMap, shipped_map


class Knowledge:
    """Never changed once made, so that all parsers can share one, and its caches."""

    def __init__(
        self, kernel_map: KernelMap, tables: Tables = LINUX, weights: Weights = WEIGHTS
    ) -> None:
        self.kernel_map = kernel_map
        self.tables = tables
        literals = [literal for header in tables.headers for literal in header.triggers]
        self.triggers = Triggers([*literals, *tables.triggers])
        self.classifier = Classifier(tables, self.triggers)
        self.calls = CallModel(tables, weights, kernel_map)


@lru_cache(maxsize=4)
def shared_knowledge(kernel_map: KernelMap | None = None) -> Knowledge:
    """The knowledge of every parser with this map."""
    return Knowledge(kernel_map or shipped_map())
