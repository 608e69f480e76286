"""A stretch of one console in which dumps are printed, read greedily as it arrives."""

from bisect import bisect_left
from collections import Counter
from math import inf
from operator import gt, itemgetter

from oopswatch.kernel import limits
from oopswatch.kernel.lex.dates import seconds_between
from oopswatch.kernel.lex.token import Token
from oopswatch.kernel.linux import shapes
from oopswatch.kernel.linux.schema import Formats, Oops, OpenStall, Stall
from oopswatch.kernel.untangle.costs import STARTS_AN_INCIDENT, Arrival, CostModel, Offer
from oopswatch.kernel.untangle.dump import Dump, Origin, advance, begin
from oopswatch.kernel.untangle.incidents import Incident, cause_of, parent_of
from oopswatch.kernel.untangle.open_dumps import admit
from oopswatch.kernel.untangle.readings import Reading
from oopswatch.kernel.untangle.tangles import Tangles

_CONTEST_MARGIN = 5.0
"""If a second dump comes this close to taking a token, the tangle is searched."""

_TIE_MARGIN = 2.4
"""If a second dump comes this close to taking a line of registers, they may be mixed."""


class Episode:
    """Gives each token to the dump that it fits best, and notes when that was a close call."""

    def __init__(self, formats: Formats, costs: CostModel, limits_hit: Counter[str]) -> None:
        self.tokens: list[Token] = []
        self.incidents: dict[Origin, Incident] = {}
        self.last_incident: Incident | None = None
        """The one that had a token most recently."""
        self.tied_registers: set[int] = set()
        """The register lines that two dumps fitted about as well. A search rarely helps there."""
        self.dump_count = 0
        self._formats = formats
        self._costs = costs
        self._limits_hit = limits_hit
        self._owners: list[Dump | None] = []
        self._tangles = Tangles(self._owners, costs, formats.headless)
        self._dumps: list[Dump] = []
        self._first_shown: dict[str, int] = {}
        self._crash_starts = [-1]
        self._last_owned = 0
        self._full_at = inf
        self._unrivalled: Incident | None = None

    @property
    def is_tangled(self) -> bool:
        """Whether a search may change the greedy reading."""
        return bool(self._tangles.close_calls)

    def extend(self, token: Token, now: float) -> bool:
        """A short cut for `add`: take the token if the only dump that is printing expects it.

        Returns False, having done nothing, if there is anything to weigh.
        """
        incident = self._unrivalled
        if incident is None:
            return False
        dump, shape = incident.latest, token.shape
        step = dump.state.steps[shape]
        if step is None or step.cost or token.caller != dump.caller or token.header:
            return False
        index, then, clock = dump.last + 1, dump.uptime_s, token.uptime_s
        if (
            (then is not None and clock is not None and clock - then > limits.MAX_PAUSE_S)
            or token.end > self._full_at
            or index >= limits.MAX_EPISODE_LINES
            or incident.size >= limits.MAX_REPORT_LINES - 1
            or shape is shapes.BYTES
            or (shape in shapes.OF_OWN_TASK and dump.pid and token.details.pid != dump.pid)
        ):
            return False
        if shape.is_reprinted:
            self._first_shown.setdefault(token.text, index)
        incident.latest = self._dumps[-1] = dump = advance(dump, step.state, token, index)
        incident.heard_at, incident.has_news = now, True
        incident.size += 1
        self.tokens.append(token)
        self._owners.append(dump)
        self._last_owned = index
        return True

    def add(self, token: Token, now: float) -> Incident | None:
        """Read one more token. Returns the incident that it starts, if it starts one."""
        index = len(self.tokens)
        if not index:
            self._full_at = token.offset + limits.MAX_EPISODE_BYTES
        if token.shape.is_reprinted:
            self._first_shown.setdefault(token.text, index)
        self.tokens.append(token)
        self._unrivalled = None
        dump = self._assign(token, index)
        self._owners.append(dump)
        if dump is None or dump.last != index:
            return None
        origin, self._last_owned = dump.origin, index
        incident = self.incidents.get(origin.root)
        if is_new := incident is None:
            if not (origin.header or (token.shape is shapes.END and dump.stack)):
                return None
            kinds = {origin.header.kind} if origin.header else set()
            incident = self.incidents[origin] = Incident(origin, index, dump, now, kinds)
            self._crash_starts.append(index)
        else:
            self._grow(incident, dump, now)
        self.last_incident = incident
        return incident if is_new else None

    def ends_before(self, token: Token) -> bool:
        """Whether the episode is over, so that the token belongs to the next one.

        If that is because the episode is full, the crashes still being printed are marked as cut.
        """
        size = len(self.tokens)
        if size > limits.STORM_LINES:
            if size >= limits.MAX_EPISODE_LINES or token.end > self._full_at:
                unfinished = [each for each in self._dumps if not each.ended]
                self._limits_hit["report_lines"] += self._mark_cut(unfinished)
                return True
            header = token.header
            if header and header.shape in STARTS_AN_INCIDENT and not header.follows:
                is_resting = not self._printing(limits.STORM_REST_LINES)
                if is_resting or size > limits.MAX_STORM_LINES:
                    return True
        return token.shape is shapes.BOOT or self._is_out_of_reach(token)

    def awaits(self, token: Token) -> bool:
        """Whether a dump could take the token, or has only just printed and may go on in it."""
        is_recent = len(self.tokens) - self._last_owned <= limits.IDLE_LINES
        return is_recent or self.is_tangled or any(_admits(each, token) for each in self._dumps)

    def reading(self) -> Reading:
        """Who printed what, as far as the tokens so far tell."""
        return self._tangles.reading(self._arrival)

    def in_order(self) -> "Episode | None":
        """The same lines read by their timestamps, if they came shuffled, as UDP can leave them.

        None unless fewer dumps then account for them.
        """
        clocks = [token.uptime_s for token in self.tokens if token.uptime_s]
        if sum(map(gt, clocks, clocks[1:])) <= max(2, limits.SHUFFLED_SHARE * len(clocks)):
            return None
        clock, timed = 0.0, []
        for token in self.tokens:
            timed.append((clock := token.uptime_s or clock, token))
        episode = Episode(self._formats, self._costs, Counter())
        for _, token in sorted(timed, key=itemgetter(0)):
            episode.add(token, 0.0)
        return episode if episode.dump_count < self.dump_count else None

    def search_ahead(self) -> None:
        """Search the tangles so far. It changes no result, but spreads the work over the feeds."""
        self._tangles.search_ahead(self._arrival)

    def _grow(self, incident: Incident, dump: Dump, now: float) -> None:
        incident.latest, incident.heard_at, incident.has_news = dump, now, True
        incident.size += 1
        if incident.size >= limits.MAX_REPORT_LINES:
            self._limits_hit["report_lines"] += 1
            incident.is_cut = True
            self._dumps = [each for each in self._dumps if each.origin.root is not incident.origin]
        elif dump is self._dumps[-1]:
            for each in self._dumps:
                if each is not dump and not _is_idle(each, dump):
                    return
            self._unrivalled = incident

    def _is_out_of_reach(self, token: Token) -> bool:
        """Whether the token is too far on, in lines or in time, to belong to any incident here."""
        if not self.last_incident:
            return False
        latest, size = self.last_incident.latest, len(self.tokens)
        then, now = latest.uptime_s, token.uptime_s
        pause_s = None if then is None or now is None else now - then
        if latest.origin.start == size - 1 and token.shape is shapes.RCU:
            return False  # A stalled kernel can pause for long between a header and its next line.
        if now is None and token.header and token.wrapper:
            dated_s = seconds_between(self.tokens[latest.last].wrapper, token.wrapper)
            if dated_s >= limits.MAX_DATED_PAUSE_S:
                return True
        if size - latest.last > limits.REACH_UNFINISHED or (pause_s or 0) > limits.MAX_PAUSE_S:
            return True
        is_near = size - latest.last <= limits.REACH_ENDED
        if is_near and size - self._last_owned <= limits.CHATTER_AFTER_END:
            return False
        awaits_panic = is_near if pause_s is None else pause_s < limits.PSTORE_PAUSE_S
        expects_sequel = any(
            (isinstance(origin.family, Stall) and is_near)
            or (isinstance(origin.family, Oops) and awaits_panic)
            for origin in self.incidents
        )
        return not expects_sequel and not self._printing(limits.REACH_UNFINISHED)

    def _printing(self, within_lines: int) -> list[Dump]:
        """The crashes' dumps that have not ended, and had a token that recently."""
        horizon = len(self.tokens) - within_lines
        unproven_horizon = len(self.tokens) - limits.REACH_UNPROVEN
        return [
            dump
            for dump in self._dumps
            if not dump.ended and dump.origin.root in self.incidents
            if dump.last >= (max(horizon, unproven_horizon) if dump.is_unproven else horizon)
        ]

    def _mark_cut(self, dumps: list[Dump]) -> bool:
        cut = [incident for each in dumps if (incident := self.incidents.get(each.origin.root))]
        for incident in cut:
            incident.is_cut = incident.has_news = True
        return bool(cut)

    def _arrival(self, index: int) -> Arrival:
        token, starts = self.tokens[index], self._crash_starts
        is_echo = token.shape.is_reprinted and self._first_shown[token.text] < index
        return Arrival(token, index, starts[bisect_left(starts, index) - 1], is_echo)

    def _assign(self, token: Token, index: int) -> Dump | None:
        shape = token.shape
        if taken := self._best_offer(token, index):
            offer, slot = taken
            if offer.state:
                self._dumps[slot] = advance(self._dumps[slot], offer.state, token, index)
            if shape is shapes.BYTES and not token.caller:
                self._tangles.note_close_call([self._dumps[slot]], index)
            return self._dumps[slot]
        if token.header or isinstance(shape, shapes.SideDumpStart):
            return self._open(self._origin(token, index))
        if shape.is_dump_only:
            if not token.caller and (printing := self._printing(limits.REACH_ENDED)):
                self._tangles.note_close_call(printing, index)
            return self._open(Origin(index, token, self._formats.headless, is_headless=True))
        return None

    def _best_offer(self, token: Token, index: int) -> tuple[Offer, int] | None:
        """The cheapest offer and its slot. A guess about calls never makes a frame nobody's."""
        dumps, costs = self._dumps, self._costs
        arrival, offers = None, []
        for slot, dump in enumerate(dumps):
            if _admits(dump, token):
                offer = costs.offer(dump, arrival := arrival or self._arrival(index))
                if offer and offer.cost < costs.unowned(token):
                    offers.append((offer, slot))
        if len(offers) > 1:
            offers.sort(key=lambda each: each[0].cost)
            if not token.caller:
                self._note_contest(offers, token, index)
            if token.frame and offers[1][0].cost - offers[0][0].cost < _TIE_MARGIN:
                offers.sort(
                    key=lambda each: each[0].cost + costs.frame_cost(dumps[each[1]], token, dumps)
                )
        return offers[0] if offers else None

    def _note_contest(self, offers: list[tuple[Offer, int]], token: Token, index: int) -> None:
        best = offers[0][0].cost
        rivals = [
            self._dumps[slot] for offer, slot in offers if offer.cost - best < _CONTEST_MARGIN
        ]
        if len({each.origin.root for each in rivals}) > 1:
            self._tangles.note_close_call(rivals, index)
        is_registers = token.shape.arch or token.shape.is_reprinted
        if is_registers and offers[1][0].cost - best < _TIE_MARGIN:
            self.tied_registers.add(index)

    def _open(self, origin: Origin) -> Dump:
        dump = begin(origin)
        self.dump_count += 1
        before, self._dumps = self._dumps, admit(self._dumps, dump)
        if len(before) == len(self._dumps) == limits.MAX_OPEN_DUMPS:
            closed = [each for each in before if not (each.ended or each in self._dumps)]
            self._limits_hit["open_dumps"] += self._mark_cut(closed)
        return dump

    def _origin(self, token: Token, index: int) -> Origin:
        incidents, header = self.incidents.values(), token.header
        if header is None:
            side_dump = self._formats.side_dumps[token.shape]
            incident = parent_of(side_dump, index, incidents)
            parent = incident.origin if incident else None
            resumes = parent and isinstance(parent.family, OpenStall) and side_dump.resumes
            family = parent.family if parent and resumes else side_dump.family
            return Origin(index, token, family, name=side_dump.name, parent=parent)
        if cause := cause_of(token, header, incidents, self.last_incident):
            cause.kinds.add(header.kind)
            cause.panicked |= header.shape in shapes.PANIC_LINES
        parent = cause.origin if cause else None
        return Origin(index, token, header.family, header, parent=parent, function=token.function)


def _admits(dump: Dump, token: Token) -> bool:
    """Whether the dump's grammar or caller id lets it take the token."""
    return dump.state.steps[token.shape] is not None or (
        token.caller is not None and token.caller == dump.caller
    )


def _is_idle(dump: Dump, printing: Dump) -> bool:
    """Whether the dump is no rival for the lines that `printing` expects next."""
    if dump.caller and printing.caller and dump.caller != printing.caller:
        return True
    return dump.ended and printing.last - dump.last > limits.IDLE_LINES
