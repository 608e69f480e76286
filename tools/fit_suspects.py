"""The part of fit_weights.py that fits the weights which rank a crash's suspects."""

import json
import math
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path, PurePath
from typing import NamedTuple
from zlib import crc32

from msgspec.structs import astuple

from oopswatch import parse
from oopswatch.kernel.describe.candidates import candidates_in
from oopswatch.kernel.describe.suspects import WEIGHTS, Evidence, evidence_on, score
from oopswatch.kernelmap import shipped_map

RIDGE = 2.0
PASSES = 40
FEATURES = Evidence.__struct_fields__
BY_JUDGEMENT = frozenset({"unloaded", "out_of_tree"})


class Fix(NamedTuple):
    """A crash's candidates, and whether its fix changed the folder of each."""

    is_kept_out: bool
    evidence: list[tuple[float, ...]]
    is_changed: list[bool]


def fixes_in(folder: Path) -> Iterator[Fix]:
    """The reports of a third of the mailing lists are kept out, to stand for other subsystems."""
    labels = json.loads((folder / "labels.json").read_text())
    for log, files in labels["fixes"].items():
        changed = {PurePath(each).parent for each in files}
        for crash in islice(parse((folder / log).read_bytes()), 1):
            found = candidates_in(crash, shipped_map())
            yield Fix(
                crc32(labels["origins"][log].split()[0].encode()) % 3 == 0,
                [astuple(each) for each in evidence_on(found, crash)],
                [PurePath(each.code.file or "?/?").parent in changed for each in found],
            )


def rank(fixes: Sequence[Fix]) -> dict[str, float]:
    """The weights under which a changed folder is likeliest to come first, by Newton steps."""
    fixes = [each for each in fixes if any(each.is_changed)]
    weights = [each * (name in BY_JUDGEMENT) for name, each in zip(FEATURES, WEIGHTS, strict=True)]
    odds = [[math.exp(score(row, weights)) for row in each.evidence] for each in fixes]
    for at in [at for at, name in enumerate(FEATURES) if name not in BY_JUDGEMENT] * PASSES:
        slope, curvature = -RIDGE * weights[at], RIDGE
        for fix, row in zip(fixes, odds, strict=True):
            values = [each[at] for each in fix.evidence]
            right = [odd * is_changed for odd, is_changed in zip(row, fix.is_changed, strict=True)]
            expected = score(values, row) / sum(row)
            slope += score(values, right) / sum(right) - expected
            curvature += score([(value - expected) ** 2 for value in values], row) / sum(row)
        step = max(-1.0, min(1.0, slope / curvature))
        weights[at] += step
        for fix, row in zip(fixes, odds, strict=True):
            row[:] = (
                odd * math.exp(step * e[at]) for odd, e in zip(row, fix.evidence, strict=True)
            )
    return {name: round(weight, 2) for name, weight in zip(FEATURES, weights, strict=True)}


def print_ranks(fixes: Sequence[Fix]) -> None:
    """How weights that are fitted to some mailing lists do on those, and on the others."""
    weights = rank([each for each in fixes if not each.is_kept_out])
    for part, is_kept_out in (("fitted", False), ("kept out", True)):
        group = [each for each in fixes if each.is_kept_out == is_kept_out]
        orders = [
            [right for _, right in sorted(zip(scores, each.is_changed, strict=True), reverse=True)]
            for each in group
            for scores in [[score(row, weights.values()) for row in each.evidence]]
        ]
        first, three, ever = (sum(any(each[:most]) for each in orders) for most in (1, 3, None))
        print(f"{part:10}of {len(group):4}: first {first}, three {three}, any {ever}")
