"""A crash's lines as the kernel meant them, and as the console showed them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from textwrap import shorten

import msgspec

from oopswatch.kernel.events.crash import SEVERITIES, Excerpt, ExcerptLine
from oopswatch.kernel.lex.token import Token
from oopswatch.kernel.linux import shapes
from oopswatch.kernel.linux.shapes import Shape
from oopswatch.kernel.untangle.assignment import Assignment
from oopswatch.kernel.untangle.dump import Origin


class Report:
    """One crash's tokens, with each line that another CPU cut in two joined again."""

    def __init__(self, assignment: Assignment) -> None:
        self.origin = assignment.origin
        self.header = assignment.header
        self.doubtful = assignment.doubtful
        self.dumps = [_join_fragments(dump) for dump in assignment.dumps]
        """First the crash's own dump, then those that followed from it."""
        self.tokens = list(chain(*self.dumps))
        if self.header.header and self.header.header.per_machine:
            self._lead_with_the_most_telling()
        self.text = "\n".join([token.text for token in self.tokens]) + "\n"
        self.prose = [token for token in self.tokens if not token.frame]
        """Its lines other than frames."""
        self.by_shape: dict[Shape, list[Token]] = defaultdict(list)
        for token in self.prose:
            self.by_shape[token.shape].append(token)

    @property
    def has_preceding_dump(self) -> bool:
        """Whether its first dump has no header, and was printed before the one that has."""
        return all(token.offset != self.header.offset for token in self.dumps[0])

    @property
    def after_header(self) -> list[Token]:
        """The lines that follow its header."""
        at = next(at for at, token in enumerate(self.tokens) if token.offset == self.header.offset)
        return self.tokens[at + 1 :]

    def first_text(self, shape: Shape) -> str:
        """The text of the first line of a shape, or nothing."""
        tokens = self.by_shape.get(shape)
        return tokens[0].text if tokens else ""

    def _lead_with_the_most_telling(self) -> None:
        """Describe a burst of faults by the WARN in it, else by its first most severe line."""
        openings = [
            (next((each for each in dump if each.header), None), dump) for dump in self.dumps
        ]
        leads = [
            (token, token.header, dump)
            for token, dump in openings
            if token and token.header and token.header.kind != "panic"
        ]
        self.header, header, own = max(
            leads,
            key=lambda each: (
                not each[1].per_machine,
                SEVERITIES.index(each[1].severity),
                not each[1].is_preface,
            ),
        )
        self.origin = replace(
            self.origin, family=header.family, header=header, function=self.header.function
        )
        self.dumps.sort(key=lambda dump: dump is not own)


def excerpt(assignment: Assignment, title: str) -> Excerpt:
    """The raw lines around a crash, each with the number of the dump that printed it."""
    numbers: dict[Origin | None, int | None] = {None: None, assignment.origin: 0}
    names = [title]
    for owner in dict.fromkeys(assignment.nearby_owners):
        if owner and owner not in numbers:
            numbers[owner] = len(names)
            names.append(_name_of(owner))
    tokens, owners = assignment.nearby, map(numbers.__getitem__, assignment.nearby_owners)
    lines: dict[int, ExcerptLine] = {}
    for token, number in zip(tokens, owners, strict=True):
        # A line that holds several messages is the crash's if any of them is.
        if number == 0 or token.line_offset not in lines:
            lines[token.line_offset] = ExcerptLine(token.raw, number)
        if token.folded:
            lines |= {rest.line_offset: ExcerptLine(rest.raw, number) for rest in token.folded}
    return Excerpt(tuple(lines.values()), tuple(names))


def _name_of(origin: Origin) -> str:
    if not origin.header:
        return origin.name or "a stack dump"
    if origin.function:
        return f"another crash: {origin.header.kind} in {origin.function}"
    return f"another crash: {shorten(origin.token.text, 50, placeholder=' …')}"


def _join_fragments(tokens: Sequence[Token]) -> list[Token]:
    joined: list[Token] = []
    for token in tokens:
        shape = token.shape
        if isinstance(shape, shapes.Fragment) or shape is shapes.NAME or shape is shapes.MEMORY:
            at = _last_written(joined)
            if at >= 0 and (isinstance(shape, shapes.Fragment) or joined[at].shape is shapes.LOCK):
                text = joined[at].text
                space = " " * (shape is shapes.BYTES and " " not in (text[-1], token.text[0]))
                joined[at:] = [msgspec.structs.replace(joined[at], text=text + space + token.text)]
                continue
        joined.append(token)
    return joined


def _last_written(tokens: Sequence[Token]) -> int:
    """The index of the last token that is not blank, or -1."""
    at = len(tokens) - 1
    while at >= 0 and not tokens[at].text.strip():
        at -= 1
    return at
