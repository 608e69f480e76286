"""The map of kernel functions: where each is defined, and what it calls.

`extract` reads one source file, `link` joins the files into a call graph, and `build` runs both
for `oopswatch index`. `mapfile` stores the graph, and `reader` answers the parser's questions.
"""

from oopswatch.kernelmap.mapfile import MapError
from oopswatch.kernelmap.names import SERVICE, UBIQUITOUS, Linkage, Users, source_name
from oopswatch.kernelmap.reader import Call, Function, KernelMap, for_architecture, shipped_map

__all__ = [
    "SERVICE",
    "UBIQUITOUS",
    "Call",
    "Function",
    "KernelMap",
    "Linkage",
    "MapError",
    "Users",
    "for_architecture",
    "shipped_map",
    "source_name",
]
