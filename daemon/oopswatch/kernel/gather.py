"""Collect each crash's own lines from a reading of its episode."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from textwrap import shorten

from oopswatch.kernel.classify import classify
from oopswatch.kernel.crash import Excerpt, ExcerptLine
from oopswatch.kernel.dump import Dump, Origin
from oopswatch.kernel.episode import Episode, Incident
from oopswatch.kernel.grammars import Grammar
from oopswatch.kernel.record import Record
from oopswatch.kernel.search import Reading
from oopswatch.kernel.shapes import FRAGMENTS, Shape
from oopswatch.kernel.untangle import DUMP_ONLY

_CONTEXT_LINES = 20
_PREAMBLE_REACH = 30

_PROOF = DUMP_ONLY | {Shape.LOCK}

_RULED = (Grammar.KASAN, Grammar.SANITIZER, Grammar.UBSAN, Grammar.LOCKDEP, Grammar.SLAB)
_HINTED = (Grammar.DIE, Grammar.STACK, Grammar.UNKNOWN, Grammar.PANIC)
_CUT = (Grammar.WARN, Grammar.BUG, Grammar.FAULT)
_PREAMBLES = {
    **dict.fromkeys(_RULED, frozenset({Shape.RULE})),
    **dict.fromkeys(_HINTED, frozenset({Shape.HINT})),
    **dict.fromkeys(_CUT, frozenset({Shape.CUT, Shape.HINT})),
    Grammar.UBSAN: frozenset({Shape.RULE, Shape.CUT}),
}


@dataclass(frozen=True)
class Report:
    """One crash's lines, untangled but not yet understood."""

    origin: Origin
    header: Record
    records: Sequence[Record]
    """Its lines, in order, as they were read."""
    dumps: Sequence[Sequence[Record]]
    """The same with fragments joined: first the crash's own dump, then those that followed."""
    doubtful: frozenset[int]
    """The `id` of each record that may be another dump's."""
    ended: bool
    ambiguous: bool
    mixed_registers: bool
    truncated: bool
    dropped_lines: bool
    excerpt: Excerpt


def gather(episode: Episode, incidents: Sequence[Incident]) -> Iterator[Report]:
    """A report for each of these incidents that turns out to be a crash."""
    if not incidents:
        return
    reading = episode.reading()
    indexes: dict[Origin, list[int]] = {}
    for index, dump in enumerate(reading.owners):
        if dump:
            indexes.setdefault(dump.origin.parent or dump.origin, []).append(index)
    for incident in incidents:
        # With hindsight, the end marker of a dump without a head may prove to be a known crash's.
        holder = reading.owners[incident.anchor]
        if holder and (holder.origin is incident.origin or not holder.origin.root.header):
            own = indexes[holder.origin.root]
            if _is_confirmed(incident, episode.records, own):
                yield _report(incident, episode, reading, own)


def _is_confirmed(incident: Incident, records: Sequence[Record], own: list[int]) -> bool:
    """A header that anybody might print, or that may be a quotation, needs a dump behind it."""
    header, record = incident.origin.header, records[incident.anchor]
    if not header or not (header.needs_body or record.inferred):
        return True
    # Only the kernel says BUG, or counts oopses, right after a timestamp of its own.
    if header.floats and header.kind != "warning" and record.uptime_s and not record.inferred:
        return True
    return any(records[index].shape in _PROOF for index in own[1:])


def _report(incident: Incident, episode: Episode, reading: Reading, own: list[int]) -> Report:
    records, owners = episode.records, reading.owners
    span = range(own[0], own[-1] + 1)
    strays = [index for index in span if owners[index] is None]
    quiet = all(records[index].shape is Shape.BLANK for index in strays)
    extra = [
        *_preamble(incident.origin, records, owners, own[0], quiet),
        *_asides(records, set(own), strays),
    ]
    indexes = sorted([*own, *extra])
    dumps: dict[Origin, list[Record]] = {}
    latest: dict[Origin, Dump] = {}
    origin = next(dump.origin for index in own if (dump := owners[index]))
    for index in indexes:
        if dump := owners[index]:
            origin = dump.origin
            latest[origin] = dump
        _append(dumps.setdefault(origin, []), records[index])
    return Report(
        origin=incident.origin,
        header=records[incident.anchor],
        records=[records[index] for index in indexes],
        dumps=list(dumps.values()),
        doubtful=frozenset(id(records[index]) for index in reading.doubtful),
        ended=_has_ended(list(latest.values())),
        ambiguous=not reading.in_doubt.isdisjoint(_telling(list(latest.values()))),
        mixed_registers=any(
            index in episode.tied_registers
            and records[index].shape is not Shape.IP
            and (dump := owners[index]) is not None
            and not dump.ended
            for index in (own if episode.tied_registers else ())
        ),
        truncated=incident.is_cut,
        dropped_lines=not quiet and any(_follows_loss(records[index]) for index in span),
        excerpt=_excerpt(records, owners, indexes),
    )


def _telling(dumps: list[Dump]) -> list[Origin]:
    """The dumps that the title and the frames come from."""
    first = next((at for at, dump in enumerate(dumps) if dump.stack), 0)
    return [dump.origin for dump in dumps[: first + 1]]


def _has_ended(dumps: list[Dump]) -> bool:
    own, *followers = dumps
    if own.origin.grammar is Grammar.RCU_STALL:
        return any(dump.previous for dump in dumps) and dumps[-1].place.finished
    # A panic cuts short the report that caused it.
    return own.ended or any(
        dump.ended and dump.origin.grammar is Grammar.PANIC for dump in followers
    )


def _follows_loss(record: Record) -> bool:
    return record.shape is Shape.DROPPED or "messages dropped" in record.wrapper


def _preamble(
    origin: Origin,
    records: Sequence[Record],
    owners: Sequence[Dump | None],
    first: int,
    quiet: bool,
) -> list[int]:
    """What a report prints before its header: a rule, `cut here`, a message."""
    shapes = _PREAMBLES.get(origin.grammar, frozenset())
    caller = records[first].caller
    found: list[int] = []
    passed: list[int] = []
    for index in range(first - 1, max(-1, first - _PREAMBLE_REACH), -1):
        record = records[index]
        if record.caller != caller:
            continue
        if record.header or owners[index]:
            break
        if record.shape not in shapes or _is_others_cut(origin, record):
            passed.append(index)
        elif record.shape is Shape.HINT:
            found.append(index)
        else:
            # Without caller ids, a WARN's message looks like anybody's, unless nobody else prints.
            trusted = record.shape is Shape.CUT and (caller or (quiet and len(passed) == 1))
            found += [index, *(passed if trusted else ())]
            shapes, passed = shapes - {record.shape}, []
    return found


def _is_others_cut(origin: Origin, record: Record) -> bool:
    """Only arm prints `cut here` before a fault, and in a style of its own."""
    is_cut = record.shape is Shape.CUT
    return is_cut and (origin.grammar is Grammar.FAULT) != record.text.startswith("8<")


def _asides(records: Sequence[Record], own: set[int], strays: list[int]) -> Iterator[int]:
    """Blank lines between two of a crash's own, and the further lines of one of its records."""
    for index in strays:
        record = records[index]
        if index - 1 not in own:
            continue
        if record.shape is Shape.BLANK:
            belongs = index + 1 in own and records[index + 1].shape not in DUMP_ONLY - {Shape.TASK}
        else:
            continued = (
                record.is_bare and not records[index - 1].is_bare and record.text.startswith("    ")
            )
            belongs = continued or (
                record.number == records[index - 1].number
                and record.uptime_s == records[index - 1].uptime_s
            )
        if belongs:
            own.add(index)
            yield index


def _append(records: list[Record], record: Record) -> None:
    """Join a fragment back into its line."""
    is_name = (
        record.shape in (Shape.NAME, Shape.MEMORY) and records and records[-1].shape is Shape.LOCK
    )
    if records and (record.shape in FRAGMENTS or is_name):
        line = records[-1]
        space = (
            " "
            if record.shape is Shape.BYTES and line.text[-1] != " " and record.text[0] != " "
            else ""
        )
        records[-1] = joined = replace(line, text=line.text + space + record.text)
        if joined.shape is Shape.CODE_START:
            classify(joined)
    else:
        records.append(record)


def _excerpt(
    records: Sequence[Record], owners: Sequence[Dump | None], indexes: list[int]
) -> Excerpt:
    own = set(indexes)
    numbers: dict[Origin, int] = {}
    names = [""]
    lines: list[ExcerptLine] = []
    position = -1
    for index in range(max(0, indexes[0] - _CONTEXT_LINES), indexes[-1] + 1):
        record, dump, number = records[index], owners[index], None
        if index in own:
            number = 0
        elif dump:
            root = dump.origin.root
            number = numbers.setdefault(root, len(names))
            if number == len(names):
                names.append(_name_of(root, records[root.start]))
        if record.position != position:
            lines.append(ExcerptLine(record.raw, number))
            if record.folded:
                lines += (ExcerptLine(each.raw, number) for each in record.folded)
        elif number == 0:
            lines[-1] = ExcerptLine(record.raw, 0)
        position = record.position
    return Excerpt(tuple(lines), tuple(names))


def _name_of(origin: Origin, first: Record) -> str:
    if not origin.header:
        return origin.name or "a stack dump"
    if origin.function:
        return f"another crash: {origin.header.kind} in {origin.function}"
    return f"another crash: {shorten(first.text, 50, placeholder=' …')}"
