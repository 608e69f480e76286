"""`oopswatch diff`: how the bugs in two sets of logs differ."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, Literal, NamedTuple, get_args

import click

from oopswatch.cli.logs.reading import tally_of
from oopswatch.cli.logs.saved import Saved
from oopswatch.cli.logs.tally import TalliedBug, Tally
from oopswatch.cli.logs.verdict import fail_on_option, is_at_least
from oopswatch.cli.options import (
    LOG_PATH,
    ParserArguments,
    formats_option,
    parser_options,
)
from oopswatch.cli.terminal import EXIT_FAILED, echo
from oopswatch.grouping import Grouping
from oopswatch.kernel import Severity
from oopswatch.logfiles import STDIN
from oopswatch.text import listed, printable
from oopswatch.upstream.markdown import code_span

Change = Literal["new", "more", "fewer", "gone", "same"]
"""In the order in which they are listed."""

_WORDS: dict[Change, str] = {
    "new": "new",
    "more": "more frequent",
    "fewer": "less frequent",
    "gone": "gone",
    "same": "unchanged",
}


class Difference(NamedTuple):
    """One bug, in both sets of logs."""

    bug: TalliedBug
    """As the new logs have it, unless it is gone."""
    old: int
    new: int
    now_panics: bool

    @property
    def change(self) -> Change:
        """What became of the bug."""
        if not (self.old and self.new):
            return "gone" if self.old else "new"
        return "same" if self.old == self.new else "more" if self.new > self.old else "fewer"

    def to_dict(self) -> dict[str, Any]:
        """The difference as a JSON object."""
        bug = {name: value for name, value in self.bug.to_dict().items() if name != "count"}
        counts = {"old": self.old, "new": self.new, "now_panics": self.now_panics}
        return {"change": self.change} | bug | counts


@click.command()
@click.argument("old", type=LOG_PATH)
@click.argument("new", type=LOG_PATH)
@formats_option(
    "markdown",
    "json",
    help_text="Text to read (the default), Markdown for a pull request, or one JSON object a line.",
)
@fail_on_option
@parser_options
def diff(
    *, old: str, new: str, output_format: str, fail_on: Severity | None, settings: ParserArguments
) -> None:
    """Compare the bugs in two sets of logs.

    OLD and NEW are each a log, a folder or archive of logs, or the JSON that parse, run or bugs
    wrote. Another symptom of an old bug is not new, and a resolved bug that is back is.
    """
    if old == new == STDIN:
        raise click.UsageError("Only one of OLD and NEW can be standard input.")
    grouping, saved = Grouping(), Saved(with_resolved=False)
    before, after = (tally_of([each], settings, saved, grouping) for each in (old, new))
    differences = _compare(before, after)
    render = {"text": _text, "markdown": _markdown, "json": _json}[output_format]
    for line in render(differences):
        echo(line)
    new_bugs = (each.bug for each in differences if each.change == "new")
    if fail_on and any(is_at_least(bug.severity, fail_on) for bug in new_bugs):
        raise SystemExit(EXIT_FAILED)


def _compare(old: Tally, new: Tally) -> list[Difference]:
    differences = []
    for number, bug in (old.bugs | new.bugs).items():
        before, after = old.bugs.get(number), new.bugs.get(number)
        now_panics = bool(before and after and after.panicked and not before.panicked)
        old_count, new_count = (side.count if side else 0 for side in (before, after))
        differences.append(Difference(bug, old_count, new_count, now_panics))
    differences.sort(key=lambda each: each.bug.importance, reverse=True)
    return sorted(differences, key=lambda each: get_args(Change).index(each.change))


def _totals(differences: Sequence[Difference]) -> str:
    counts = Counter(each.change for each in differences)
    totals = ", ".join(f"{count:,} {_WORDS[change]}" for change, count in counts.items())
    return f"Bugs: {totals}." if totals else "No bugs in either."


def _json(differences: Sequence[Difference]) -> Iterator[str]:
    return (json.dumps(each.to_dict()) for each in differences)


def _text(differences: Sequence[Difference]) -> Iterator[str]:
    for change, group in groupby(differences, lambda each: each.change):
        yield click.style(_WORDS[change].capitalize(), bold=True)
        for bug, old, new, now_panics in group:
            flags = {"panicked": False, "now panics": True} if now_panics else {}
            yield bug.to_line(f"{old:7,} -> {new:<5,}", flags)
        yield ""
    yield _totals(differences)


def _markdown(differences: Sequence[Difference]) -> Iterator[str]:
    yield f"**{_totals(differences)}**"
    if differences:
        yield "\n| Change | Bug | Severity | Old | New | Tests |\n|---|---|---|--:|--:|---|"
    for each in differences:
        bug = each.bug
        panic = ", **now panics**" if each.now_panics else ", panicked" if bug.panicked else ""
        cells = (
            "**new**" if each.change == "new" else _WORDS[each.change],
            _code_cell(bug.name),
            bug.severity + panic,
            f"{each.old:,}",
            f"{each.new:,}",
            listed(map(_code_cell, bug.test_names)),
        )
        yield f"| {' | '.join(cells)} |"


def _code_cell(text: str) -> str:
    return code_span(printable(text)).replace("|", r"\|")
