"""One incident is one crash: which dumps only follow from an earlier one."""

import re
from collections.abc import Collection, Reversible
from dataclasses import dataclass, field

from oopswatch.kernel.lex.token import Token
from oopswatch.kernel.limits import IDLE_LINES, MAX_REPORT_LINES, REACH_SIDE_DUMP
from oopswatch.kernel.linux import shapes
from oopswatch.kernel.linux.schema import Fatal, Header, Oops, SideDump
from oopswatch.kernel.untangle.dump import Dump, Origin


@dataclass(eq=False, slots=True)
class Incident:
    """A crash in the making: the dump with its header, and those that followed from it."""

    origin: Origin
    anchor: int
    """The index of the token that gives it its offset: its header, or else its end marker."""
    latest: Dump
    heard_at: float
    """When its latest token was read, in the caller's monotonic seconds."""
    kinds: set[str] = field(default_factory=set)
    """Those of all its headers."""
    has_news: bool = True
    """Whether it has had lines since it was last described."""
    is_cut: bool = False
    """Whether one of the parser's limits ended it."""
    size: int = 1
    panicked: bool = False

    @property
    def lead(self) -> Origin:
        """The dump that says what it is: its first, unless that only announced another."""
        is_preface = self.origin.header and self.origin.header.is_preface
        return self.latest.origin if is_preface else self.origin


def cause_of(
    token: Token, header: Header, incidents: Collection[Incident], latest: Incident | None
) -> Incident | None:
    """The incident that a header is a mere consequence of."""
    if header.per_machine or (latest and _is_lone_fault(latest)):
        related = [each for each in incidents if _is_same_fault(each, token, header)]
        if related or header.per_machine:
            return related[-1] if related else None
    if header.shape is not shapes.PANIC:
        return latest if latest and _is_sequel(latest, token, header) else None
    ranks = {
        each: (
            _panic_rank(each, token, header),
            not _waited_for_another(each, incidents),
            each.anchor,
        )
        for each in incidents
    }
    best = max(ranks, key=ranks.__getitem__, default=None)
    return best if best and ranks[best][0] else None


def parent_of(side_dump: SideDump, index: int, incidents: Reversible[Incident]) -> Incident | None:
    """The incident that a dump without a header, which starts at `index`, is part of."""
    for incident in reversed(incidents):
        is_open = index - incident.latest.last <= REACH_SIDE_DUMP
        if is_open and incident.size < MAX_REPORT_LINES and incident.kinds & side_dump.part_of:
            return incident
    return None


def _panic_rank(incident: Incident, token: Token, panic: Header) -> int:
    """How strongly a panic follows from an incident; 0 if it does not."""
    header, latest = incident.origin.header, incident.latest
    if latest.is_unproven:
        return 0
    same_caller = token.caller is not None and token.caller == latest.caller
    family = incident.origin.family
    is_due = isinstance(family, Fatal) and not incident.panicked
    if is_due or _can_follow(panic, incident.lead):
        # An oops panics only after its end marker, so not while it is still printing.
        is_ready = not incident.panicked and (latest.ended or not isinstance(family, Oops))
        is_expected = is_due or family in panic.causes
        return 1 + (not incident.panicked) + is_ready + 3 * same_caller + 6 * is_expected
    is_fatal = header is None or (header.severity == "error" and header.kind != panic.kind)
    killed = panic.victim_pid is not None and panic.victim_pid == latest.pid
    return int(is_fatal and (killed or same_caller))


def _waited_for_another(incident: Incident, incidents: Collection[Incident]) -> bool:
    """Whether an oops began during another. die() takes a lock, so the first panics first."""
    return isinstance(incident.origin.family, Oops) and any(
        isinstance(other.origin.family, Oops) and other.anchor < incident.anchor < other.latest.last
        for other in incidents
    )


def _is_sequel(incident: Incident, token: Token, header: Header) -> bool:
    """Whether a header other than a panic's carries on from the crash just before it."""
    crash, latest = incident.lead, incident.latest
    if crash.header is None or token.caller != latest.caller:
        return False
    if _can_follow(header, crash):
        return header.follows_any or not latest.has_paused_before(token)
    was_printing = crash.family.can_oops and not latest.ended
    return was_printing and token.caller is not None and isinstance(header.family, Oops)


def _is_lone_fault(incident: Incident) -> bool:
    """Whether it is a machine fault that no other kind of report has joined."""
    header = incident.origin.header
    return header is not None and header.per_machine and incident.kinds == {header.kind}


def _is_same_fault(incident: Incident, token: Token, header: Header) -> bool:
    """Whether a header belongs to an incident, when one of the two is a machine fault."""
    first = incident.lead.header
    if first is None:
        return False
    earlier, later = incident.lead.token.details.values, token.details.values
    if not first.per_machine:
        return header.related_folder == earlier.get("folder")
    if not header.per_machine:
        return _is_lone_fault(incident) and first.related_folder == later.get("folder")
    is_prompt = not incident.latest.has_paused_before(token)
    if first.is_preface and is_prompt and header.kind in first.follows:
        return True
    is_near = is_prompt and token.number - incident.lead.token.number <= IDLE_LINES
    is_aftermath = is_near and first.aftermath and re.search(first.aftermath, token.text)
    # A notice may be ignored, so nothing worse may hide in it.
    is_hidden = first.severity == "notice" and header.severity != "notice" and not is_aftermath
    devices = {earlier.get("device"), later.get("device")} - {None}
    return first.kind in header.follows and len(devices) <= 1 and not is_hidden


def _can_follow(header: Header, crash: Origin) -> bool:
    if crash.header is None:
        return header.follows_any
    if header.follows_any:
        return crash.header.severity != "notice"
    return crash.header.kind in header.follows or crash.function in header.follows
