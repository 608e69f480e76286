"""Collect each crash's own tokens from a reading of its episode."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from oopswatch.kernel.lex.token import Token
from oopswatch.kernel.limits import CONTEXT_LINES, MAX_MESSAGE_LINES, PREAMBLE_LINES
from oopswatch.kernel.linux import shapes
from oopswatch.kernel.linux.schema import Fatal, OpenStall, Panic
from oopswatch.kernel.untangle.dump import Dump, Origin
from oopswatch.kernel.untangle.episode import Episode
from oopswatch.kernel.untangle.followups import Printed, find_parents
from oopswatch.kernel.untangle.incidents import Incident
from oopswatch.kernel.untangle.readings import Reading, could_swap_tasks


@dataclass(frozen=True)
class Assignment:
    """One crash's tokens, untangled but not yet understood."""

    origin: Origin
    header: Token
    """Its header, or its end marker if its head was lost."""
    tokens: Sequence[Token]
    """In the order read."""
    dumps: Sequence[Sequence[Token]]
    """The same tokens by dump: first the crash's own, then those that followed from it."""
    doubtful: frozenset[int]
    """The offset of each token that may be another dump's."""
    ended: bool
    ambiguous: bool
    mixed_registers: bool
    mixed_tasks: bool
    """Whether its task could as well be that of another crash with the same title."""
    truncated: bool
    dropped_lines: bool
    nearby: Sequence[Token]
    """Every token from a few before its first to its last."""
    nearby_owners: Sequence[Origin | None]
    """For each of those, the origin of its incident. That is `origin` for its own."""
    namesake: "Assignment | None" = None
    """If it was cut off, a fuller report that the same source line raised."""


def assign(episode: Episode, incidents: Sequence[Incident]) -> Iterator[Assignment]:
    """The tokens of each of these incidents that turns out to be a crash."""
    if not incidents:
        return iter(())
    in_order = episode.in_order()
    return _assign_in_order(episode, in_order) if in_order else _assign(episode, incidents)


def _assign(episode: Episode, incidents: Sequence[Incident]) -> Iterator[Assignment]:
    reading = episode.reading()
    roots = [(dump.origin.parent or dump.origin) if dump else None for dump in reading.owners]
    if episode.is_tangled:
        # If a search finds that a header is a line of another crash, so is what followed from it.
        headed = (each for each in episode.incidents.values() if each.origin.header)
        holders = {each.origin: roots[each.anchor] for each in headed}
        roots = [root and (holders.get(root) or root) for root in roots]
    indexes = _indexes_by_root(roots)
    if len(indexes) > 1 and (parents := find_parents(_printed(episode, reading, indexes))):
        roots = [root and parents.get(root, root) for root in roots]
        indexes = _indexes_by_root(roots)
        merged = (parents.get(each.origin, each.origin) for each in incidents)
        incidents = list(dict.fromkeys(episode.incidents[origin] for origin in merged))

    final = {dump.origin: dump for dump in reading.owners if dump} if episode.is_tangled else {}

    def assignment_of(incident: Incident) -> Assignment | None:
        # A search may give the end marker of a dump without a head to a crash that has one.
        holder, root = reading.owners[incident.anchor], roots[incident.anchor]
        if not (holder and root) or (root is not incident.origin and root.header):
            return None
        if not _is_confirmed(incident, episode.tokens, indexes[root]):
            return None
        if len(indexes) > 1 and _is_doubled_header(root, episode.tokens, indexes):
            return None
        return _assignment(incident, episode, reading, roots, indexes[root], final)

    for incident in incidents:
        if assignment := assignment_of(incident):
            namesake = None if assignment.ended else _namesake(incident, episode)
            yield replace(assignment, namesake=assignment_of(namesake)) if namesake else assignment


def _assign_in_order(episode: Episode, in_order: Episode) -> Iterator[Assignment]:
    """The crashes of a shuffled episode, each under the origin that its header had as it came."""
    origins = {each.token.offset: each for each in episode.incidents}
    for found in _assign(in_order, list(in_order.incidents.values())):
        offsets = (token.offset for token in (found.header, *found.tokens))
        if origin := next((origins.pop(each) for each in offsets if each in origins), None):
            owners = [origin if each is found.origin else each for each in found.nearby_owners]
            yield replace(found, origin=origin, nearby_owners=owners)


def _indexes_by_root(roots: Sequence[Origin | None]) -> dict[Origin, list[int]]:
    indexes: dict[Origin, list[int]] = {root: [] for root in dict.fromkeys(roots) if root}
    for index, root in enumerate(roots):
        if root:
            indexes[root].append(index)
    return indexes


def _printed(
    episode: Episode, reading: Reading, indexes: dict[Origin, list[int]]
) -> dict[Origin, Printed]:
    printed = {}
    for root, all_indexes in indexes.items():
        own = [
            (episode.tokens[index], dump)
            for index in all_indexes
            if (dump := reading.owners[index]) and dump.origin is root
        ]
        if own and (root in episode.incidents or not root.header):
            printed[root] = Printed(own[-1][1], [token for token, _ in own])
    return printed


def _namesake(incident: Incident, episode: Episode) -> Incident | None:
    """Another crash of the episode of the same source line or task, that shows a stack."""
    site = incident.origin.token.details.values.get("site")
    others = (each for each in episode.incidents.values() if site and each is not incident)
    return next(
        (
            each
            for each in others
            if each.origin.token.details.values.get("site") == site and each.latest.previous
        ),
        None,
    )


def _is_confirmed(incident: Incident, tokens: Sequence[Token], own: list[int]) -> bool:
    """A header that anybody might print, or that may be a quotation, needs a dump behind it."""
    header, token = incident.origin.header, tokens[incident.anchor]
    if proof := incident.origin.family.proof:
        return any(re.match(proof, tokens[index].function or "") for index in own)
    if not header or header.is_custom or not (header.needs_body or token.is_inferred):
        return True
    # Only the kernel says BUG, or counts oopses, right after a timestamp of its own.
    if header.floats and header.severity != "warning" and token.uptime_s and not token.is_inferred:
        return True
    body = (tokens[index].shape for index in own[1:])
    return any(shape.is_dump_only or shape is shapes.LOCK for shape in body)


def _is_doubled_header(
    origin: Origin, tokens: Sequence[Token], indexes: Mapping[Origin, list[int]]
) -> bool:
    """Whether a header has no dump, since the same line next to it, as old as it, has that."""

    def has_body(root: Origin) -> bool:
        return any(tokens[index].shape.is_dump_only for index in indexes[root])

    line = (origin.token.text, origin.token.uptime_s, origin.token.caller)
    twins = (each for each in indexes if abs(each.start - origin.start) == 1)
    return any(
        (each.token.text, each.token.uptime_s, each.token.caller) == line
        and has_body(each)
        and not has_body(origin)
        for each in twins
    )


def _assignment(
    incident: Incident,
    episode: Episode,
    reading: Reading,
    roots: list[Origin | None],
    own: list[int],
    final: Mapping[Origin, Dump],
) -> Assignment:
    """`final` has each dump as it was after its last line, if the episode is tangled."""
    tokens, owners = episode.tokens, reading.owners
    span = range(own[0], own[-1] + 1)
    strays = [index for index in span if owners[index] is None]
    foreign = [index for index in strays if tokens[index].shape is not shapes.BLANK]
    # Before 4.15 a WARN printed its message after its first line.
    message = foreign if foreign == [own[0] + 1] and tokens[own[0]].shape is shapes.WARN else []
    is_quiet = foreign == message
    extra = [
        *message,
        *_preamble(incident.origin, tokens, owners, own[0], is_quiet),
        *_continuations(tokens, set(own), strays),
    ]
    indexes = sorted({*own, *extra})
    dumps: dict[Origin, list[Token]] = {}
    latest: dict[Origin, Dump] = {}
    origin = next(dump.origin for index in own if (dump := owners[index]))
    current = dumps[origin] = []
    for index in indexes:
        if dump := owners[index]:
            if dump.origin is not origin:
                origin, current = dump.origin, dumps.setdefault(dump.origin, [])
            latest[origin] = dump
        current.append(tokens[index])
    first = max(0, indexes[0] - CONTEXT_LINES)
    nearby_owners = roots[first : span.stop]
    for index in indexes:
        nearby_owners[index - first] = incident.origin
    return Assignment(
        origin=incident.origin,
        header=tokens[incident.anchor],
        tokens=[tokens[index] for index in indexes],
        dumps=list(dumps.values()),
        doubtful=frozenset(_doubtful(tokens, reading, own) if reading.doubts else ()),
        ended=_has_ended(list(latest.values())),
        ambiguous=any(each in reading.doubts for each in _up_to_first_stack(list(latest.values()))),
        mixed_registers=any(
            tokens[index].shape is not shapes.IP and (dump := owners[index]) and not dump.ended
            for index in episode.tied_registers.intersection(own)
        ),
        mixed_tasks=incident.origin in final
        and any(could_swap_tasks(final[incident.origin], each) for each in final.values()),
        truncated=incident.is_cut,
        dropped_lines=not is_quiet and any(_follows_loss(tokens[index]) for index in span),
        nearby=tokens[first : span.stop],
        nearby_owners=nearby_owners,
    )


def _doubtful(tokens: Sequence[Token], reading: Reading, own: list[int]) -> Iterator[int]:
    for index in own:
        dump, token = reading.owners[index], tokens[index]
        doubt = reading.doubts.get(dump.origin) if dump and not dump.in_later_trace else None
        if doubt and token.frame and token.frame.reliable and token.function in doubt.functions:
            yield token.offset


def _up_to_first_stack(dumps: list[Dump]) -> list[Origin]:
    """The dumps that the title and the frames come from."""
    first = next((at for at, dump in enumerate(dumps) if dump.stack), 0)
    return [dump.origin for dump in dumps[: first + 1]]


def _has_ended(dumps: list[Dump]) -> bool:
    own, *followers = dumps
    if isinstance(own.origin.family, OpenStall):
        return any(dump.previous for dump in dumps) and dumps[-1].state.is_final
    panics = [dump for dump in followers if isinstance(dump.origin.family, Panic)]
    return own.ended or any(panic.ended or isinstance(own.origin.family, Fatal) for panic in panics)


def _follows_loss(token: Token) -> bool:
    return token.shape is shapes.DROPPED or "messages dropped" in token.wrapper


def _preamble(
    origin: Origin,
    tokens: Sequence[Token],
    owners: Sequence[Dump | None],
    first: int,
    is_quiet: bool,
) -> list[int]:
    """What a report prints before its header: a rule, `cut here`, a message."""
    wanted = origin.family.preamble
    caller = tokens[first].caller
    found: list[int] = []
    passed: list[int] = []
    for index in range(first - 1, max(-1, first - PREAMBLE_LINES), -1):
        token = tokens[index]
        if token.caller != caller:
            continue
        owner = owners[index]
        if token.header or (owner and (owner.ended or caller)):
            break
        if owner:
            # Another CPU is in the middle of a dump, so a line here could be anybody's.
            is_quiet = False
            continue
        if token.shape not in wanted:
            passed.append(index)
        elif isinstance(token.shape, shapes.Hint):
            found.append(index)
        else:
            # Without caller ids, a WARN's message looks like anybody's, unless nobody else prints.
            begun = [each for each in passed if token.is_bare or not tokens[each].is_bare]
            is_trusted = isinstance(token.shape, shapes.Cut) and (
                caller or (is_quiet and len(begun) == 1)
            )
            found += [index, *(passed if is_trusted else ())]
            wanted, passed = wanted - {token.shape}, []
    return found


def _continuations(tokens: Sequence[Token], own: set[int], strays: list[int]) -> Iterator[int]:
    """Blank lines between two of a crash's own, and the further lines of one of its messages."""
    for index in strays:
        if index - 1 not in own:
            continue
        before, token = tokens[index - 1], tokens[index]
        if token.shape is shapes.BLANK:
            after = tokens[index + 1].shape
            belongs = index + 1 in own and (after is shapes.TASK or not after.is_dump_only)
        else:
            is_indented = token.is_bare and not before.is_bare and token.text.startswith("    ")
            is_same_message = token.uptime_s == before.uptime_s and (
                token.number == before.number or _goes_on_with_panic(tokens, index)
            )
            belongs = is_indented or is_same_message
        if belongs:
            own.add(index)
            yield index


def _goes_on_with_panic(tokens: Sequence[Token], index: int) -> bool:
    """Whether a line is part of a panic's message that ends in a colon: it has its timestamp."""
    uptime_s = tokens[index].uptime_s
    above = tokens[max(0, index - MAX_MESSAGE_LINES) : index]
    return uptime_s is not None and any(
        token.shape is shapes.PANIC and token.uptime_s == uptime_s and token.text.endswith(":")
        for token in above
    )
