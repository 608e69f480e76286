"""What a parser knows before it reads anything, compiled for its stages."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from oopswatch.kernel.lex.classify import Classifier
from oopswatch.kernel.lex.json_lines import JsonFields
from oopswatch.kernel.linux import LINUX
from oopswatch.kernel.linux.markers import MARKERS
from oopswatch.kernel.linux.schema import Formats, Header, Marker
from oopswatch.kernel.scan.triggers import Triggers
from oopswatch.kernel.scan.user_regex import compile_user_regex
from oopswatch.kernel.setup.rules import Rules
from oopswatch.kernel.stream.machine import MACHINE_TRIGGERS
from oopswatch.kernel.untangle.calls import CallModel
from oopswatch.kernel.untangle.weights import WEIGHTS, Weights
from oopswatch.kernelmap import KernelMap, shipped_map

_NO_RULES = Rules()
_DECOYS = ("  ok ", "# ok ", "ook ", "EDAC MC:")
"""Common texts that hold a trigger: a single test case's result, `took`, EDAC's line at boot."""

_BODY_TRIGGERS = (" Comm:", "Call Trace", "Call trace")
"""The scan finds a weak header by the dump after it."""


class KernelTables:
    """Never changed once made, so that all parsers can share one, and its caches."""

    def __init__(
        self,
        kernel_map: KernelMap,
        rules: Rules = _NO_RULES,
        formats: Formats = LINUX,
        weights: Weights = WEIGHTS,
    ) -> None:
        self.kernel_map = kernel_map
        self.rules = rules
        headers = (*(pattern.as_header() for pattern in rules.patterns), *formats.headers)
        self.formats = replace(formats, headers=headers)
        self.markers = (*rules.markers, *MARKERS)
        self.marker_triggers = _triggers(self.markers, *MACHINE_TRIGGERS)
        weak = [header for header in headers if is_weak(header)]
        strong = [header for header in headers if not is_weak(header)]
        self.weak_triggers = _triggers(weak)
        others = (*MACHINE_TRIGGERS, *_BODY_TRIGGERS, *formats.triggers)
        self.triggers = _triggers((*strong, *self.markers), *others)
        """For every line that the scan must find."""
        json_fields = JsonFields(rules.json_message, rules.json_host, rules.json_time)
        self.classifier = Classifier(self.formats, _triggers(headers), json_fields)
        self.calls = CallModel(self.formats, weights, kernel_map)


@lru_cache(maxsize=4)
def shared_tables(kernel_map: KernelMap | None = None, rules: Rules | None = None) -> KernelTables:
    """The tables of every parser with this map and these rules."""
    return KernelTables(kernel_map or shipped_map(), rules or _NO_RULES)


def is_weak(header: Header) -> bool:
    """Whether firmware and programs print its like all the time, and it is no crash by itself."""
    return header.is_catch_all and header.severity != "error"


def _triggers(records: Sequence[Header | Marker], *more: str) -> Triggers:
    literals = [literal for each in records if not each.is_custom for literal in each.triggers]
    users = [literal for each in records if each.is_custom for literal in each.triggers]
    regexes = [compile_user_regex(each.pattern) for each in records if not each.triggers]
    return Triggers([*literals, *more], _DECOYS, regexes, users)
