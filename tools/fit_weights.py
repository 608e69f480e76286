"""Fit the weights that share out frames, and the margin of doubt, to labelled logs.

    python tools/fit_weights.py [--write] FOLDER...
    python tools/fit_weights.py [--write] --suspects FOLDER

Each folder holds logs and a cases.json: a list of {"file", "crashes": [{"frames": [names]}]}. A
crash may give its "header_line", and a case may say "either_stack" if its headers are alike.

The call weights are fitted by logistic regression, which learns to tell each true next frame from
frames of other stacks. Their sum is then a log-likelihood ratio, which is what the search adds up.
The margin is the least that leaves almost no wrong stack unmarked. A third of the stacks is kept
out of both, the same third in every folder, and is scored separately.

With --suspects it fits the weights that rank suspects instead. That folder's labels.json gives, for
each log, the files that its fix changed under "fixes", and its mailing list under "origins".
"""

import argparse
import json
import math
import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, replace
from itertools import pairwise, zip_longest
from pathlib import Path
from typing import Any, NamedTuple
from zlib import crc32

import msgspec
from fit_suspects import fixes_in, print_ranks, rank

from oopswatch.kernel.describe import suspects
from oopswatch.kernel.describe.record import describe
from oopswatch.kernel.lex.lexer import Lexer
from oopswatch.kernel.lex.token import Token
from oopswatch.kernel.linux import shapes
from oopswatch.kernel.setup.tables import KernelTables
from oopswatch.kernel.untangle import weights as table
from oopswatch.kernel.untangle.assignment import assign
from oopswatch.kernel.untangle.beam import MAX_LAG
from oopswatch.kernel.untangle.calls import CallModel
from oopswatch.kernel.untangle.costs import CostModel
from oopswatch.kernel.untangle.dump import Dump, advance
from oopswatch.kernel.untangle.episode import Episode
from oopswatch.kernel.untangle.readings import UNDISPUTED
from oopswatch.kernel.untangle.weights import WEIGHTS, Weights
from oopswatch.kernelmap import shipped_map

DECOYS = 24
"""Frames that are set against each true one."""
TWIN_SHARE = 0.5
TWIN_LAG = 3
"""How often a decoy is from a second CPU that prints the same stack, and how far it is behind."""
REMEMBERED_STACKS = 10
"""How many other stacks a parser is taken to have seen, for half of the examples."""
RIDGE = 0.3
"""The pull towards zero, which keeps the weights of rare features finite."""
PASSES = 80
MAX_UNMARKED = 0.002
"""The share of stacks that may be wrong and not in doubt."""


class Case(NamedTuple):
    """A log and its labels."""

    folder: str
    tokens: list[Token]
    crashes: list[dict[str, Any]]
    either_stack: bool


class Example(NamedTuple):
    """A true stack: its frames, and its dump before each and after the last."""

    frames: list[Token]
    dumps: list[Dump]


class Outcome(NamedTuple):
    """How the parser did on one labelled stack."""

    folder: str
    is_kept_out: bool
    is_right: bool
    lag: float
    """How far behind the closest reading with another stack was."""


class Features(dict[str, float]):
    """Stands in for a weight, so that the parser's own sums yield the features behind a cost."""

    def __add__(self, other: Any) -> "Features":
        if not other:
            return self
        return Features({name: self.get(name, 0) + other.get(name, 0) for name in {*self, *other}})

    __radd__ = __add__

    def __mul__(self, factor: float) -> "Features":
        return Features({name: value * factor for name, value in self.items() if factor})


Row = tuple[tuple[tuple[str, float], ...], bool]
"""The features of a frame as a dump's next, and whether it really was."""


def load(folder: Path, tables: KernelTables) -> Iterator[Case]:
    for case in json.loads((folder / "cases.json").read_text()):
        lexer, offset = Lexer(tables.classifier), 0
        tokens: list[Token] = []
        text = (folder / case["file"]).read_text(errors="replace")
        for number, line in enumerate(text.split("\n"), 1):
            tokens += lexer.push((line, number, offset, offset + len(line) + 1))
            offset += len(line) + 1
        crashes = [crash for crash in case["crashes"] if crash.get("frames")]
        yield Case(folder.name, [*tokens, *lexer.flush()], crashes, case.get("either_stack", False))


def is_kept_out(crash: Mapping[str, Any]) -> bool:
    return crc32(" ".join(crash["frames"]).encode()) % 3 == 0


def untangle(case: Case, tables: KernelTables) -> Episode:
    episode = Episode(tables.formats, CostModel(tables.calls, ()), Counter())
    for token in case.tokens:
        episode.add(token, 0.0)
    return episode


def examples_in(case: Case, tables: KernelTables) -> Iterator[Example]:
    """Each labelled stack, put after what the parser gives its crash above the call trace."""
    episode = untangle(case, tables)
    heads: dict[int, Dump] = {}
    for token, dump in zip(episode.tokens, episode.reading().owners, strict=True):
        if dump and dump.origin.header and isinstance(token.shape, shapes.TraceHeading):
            heads.setdefault(dump.origin.token.number, dump)
    frames = {
        each.frame.function: each for each in case.tokens if each.frame and each.frame.reliable
    }
    for crash in case.crashes:
        head = heads.get(crash.get("header_line", min(heads, default=0)))
        if head and not is_kept_out(crash):
            if case.either_stack:
                head = msgspec.structs.replace(head, task=type(head.task)())
            example = Example([frames[name] for name in crash["frames"] if name in frames], [head])
            for token in example.frames:
                example.dumps.append(advance(example.dumps[-1], head.state, token, 0))
            yield example


def rows_of(examples: Sequence[Example], tables: KernelTables) -> Counter[Row]:
    """Each true step, and decoys for it and for the end of its stack."""
    probes: Any = {each.name: Features({each.name: 1}) for each in fields(Weights)}
    model = CallModel(tables.formats, Weights(**probes), tables.kernel_map)
    chance, rows = random.Random(0), Counter[Row]()
    for number, example in enumerate(examples):
        others = [each for each in examples if each is not example]
        decoys = [token for each in others for token in each.frames]
        remembered = chance.choices(others, k=REMEMBERED_STACKS * (number % 2))
        seen = {call for each in remembered for call in pairwise(each.dumps[-1].stack)}
        for at, (dump, true) in enumerate(zip_longest(example.dumps, example.frames)):
            drawn = chance.choices(decoys, k=DECOYS)
            if at and chance.random() < TWIN_SHARE:
                drawn[0] = chance.choice(example.frames[:at][-TWIN_LAG:])
            wrong = [each for each in drawn if not true or each.function != true.function]
            for token in [true, *wrong]:
                if token and token.frame and token.function:
                    was_seen = (dump.previous, token.function) in seen
                    features: Any = model.cost(dump, token.frame, token.function, was_seen) or {}
                    rows[tuple(sorted(features.items())), token is true] += 1
    return rows


def regress(rows: Counter[Row]) -> dict[str, float]:
    """Logistic regression, by Newton steps on one weight at a time."""
    columns = defaultdict(list)
    for at, ((features, is_true), count) in enumerate(rows.items()):
        for name, value in features:
            columns[name].append((at, value, is_true, count))
    weights = dict.fromkeys(sorted(columns), 0.0)
    costs = [math.log(DECOYS)] * len(rows)
    for name in [*weights] * PASSES:
        slope, curvature = RIDGE * weights[name], RIDGE
        for at, value, is_true, count in columns[name]:
            likelihood = 1 / (1 + math.exp(costs[at]))
            slope += count * value * (is_true - likelihood)
            curvature += count * value**2 * likelihood * (1 - likelihood)
        step = max(-1.0, min(1.0, -slope / curvature))
        weights[name] += step
        for at, value, _, _ in columns[name]:
            costs[at] += step * value
    return {name: round(weight, 2) for name, weight in weights.items()}


def outcomes_of(case: Case, tables: KernelTables) -> Iterator[Outcome]:
    episode = untangle(case, tables)
    found = {}
    for assignment in assign(episode, list(episode.incidents.values())):
        frames = describe(assignment, tables, source=None, offset=0).frames
        lag = episode.reading().doubts.get(assignment.origin, UNDISPUTED).lag
        found[assignment.header.number] = [each.function for each in frames if each.reliable], lag
    for crash in case.crashes:
        stack, lag = found.get(crash.get("header_line", min(found, default=0)), ([], math.inf))
        allowed = [each["frames"] for each in (case.crashes if case.either_stack else [crash])]
        yield Outcome(case.folder, is_kept_out(crash), stack in allowed, lag)


def least_margin(outcomes: Sequence[Outcome]) -> float:
    """Errors that no rival reading comes near are beyond any margin, and do not count."""
    fitted = [each for each in outcomes if not each.is_kept_out]
    lags = sorted(each.lag for each in fitted if not each.is_right and each.lag < math.inf)
    marked = lags[: len(lags) - int(MAX_UNMARKED * len(fitted))]
    return round(max(marked, default=0.0) + 0.1, 1)


def print_scores(outcomes: Sequence[Outcome], margin: float) -> None:
    groups = defaultdict(list)
    for each in outcomes:
        groups[each.folder, "kept out" if each.is_kept_out else "fitted"].append(each)
    for (folder, part), group in sorted(groups.items()):
        right = sum(each.is_right for each in group)
        honest = sum(each.is_right or each.lag < margin for each in group)
        sure = sum(each.is_right and each.lag >= margin for each in group)
        print(f"{folder:14}{part:10}of {len(group):3}: right {right}, honest {honest}, sure {sure}")


def write_weights(fitted: Mapping[str, float], path: Path) -> None:
    text = path.read_text()
    for name, weight in fitted.items():
        text = re.sub(rf"(?m)^(    {name}: float = ).*", rf"\g<1>{weight}", text)
    path.write_text(text)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folders", metavar="FOLDER", nargs="+", type=Path)
    parser.add_argument("--write", action="store_true", help="put the result into the source")
    parser.add_argument("--suspects", action="store_true", help="fit the ranking of suspects")
    arguments = parser.parse_args()
    if arguments.suspects:
        fixes = [fix for folder in arguments.folders for fix in fixes_in(folder)]
        print(json.dumps(fitted := rank(fixes)))
        print_ranks(fixes)
        if arguments.write:
            write_weights(fitted, Path(suspects.__file__))
        return
    tables = KernelTables(shipped_map())
    cases = [case for folder in arguments.folders for case in load(folder, tables)]
    found = (example for case in cases for example in examples_in(case, tables))
    examples = list({example.dumps[-1].stack: example for example in found}.values())
    if len(examples) < 2:
        parser.error("too few labelled stacks to fit anything")
    fitted = regress(rows_of(examples, tables))
    trial = KernelTables(shipped_map(), weights=replace(WEIGHTS, **fitted, doubt_margin=MAX_LAG))
    outcomes = [outcome for case in cases for outcome in outcomes_of(case, trial)]
    fitted["doubt_margin"] = least_margin(outcomes)
    print(f"From {len(examples)} stacks:", json.dumps(fitted))
    print_scores(outcomes, fitted["doubt_margin"])
    if arguments.write:
        write_weights(fitted, Path(table.__file__))


if __name__ == "__main__":
    main()
