"""A stretch of one console in which dumps are printed, read greedily as it arrives."""

from collections import Counter
from collections.abc import Container
from dataclasses import dataclass

from oopswatch.kernel.calls import call_cost, repeated_call_cost
from oopswatch.kernel.causes import is_sequel, panic_causality
from oopswatch.kernel.crash import Frame
from oopswatch.kernel.dump import Dump, Origin, address_in, advance, begin, function_in
from oopswatch.kernel.evidence import (
    MAX_PAUSE_S,
    REACH_ENDED,
    REACH_UNFINISHED,
    is_idle,
    is_plain_sequel,
)
from oopswatch.kernel.grammars import OOPSES, Grammar
from oopswatch.kernel.hindsight import CloseCall, reconsider
from oopswatch.kernel.kinds import ASIDES, Header
from oopswatch.kernel.limits import MAX_OPEN_DUMPS, MAX_REPORT_LINES
from oopswatch.kernel.record import Record
from oopswatch.kernel.search import DOUBT_MARGIN, Reading
from oopswatch.kernel.shapes import ARCHITECTURES, X86_STATE, Shape
from oopswatch.kernel.untangle import (
    DUMP_ONLY,
    Option,
    admit,
    begin_headless,
    by_cost,
    cost_of_nobody,
    options,
)

_CONTEST_MARGIN = 5.0
"""If a second dump comes this close to taking a line, hindsight gets a say."""

_CHATTER_AFTER_END = 40
"""What follows from most crashes follows at once: after this much chatter, nothing will."""

_PSTORE_S = 1.0
_STALLS = frozenset({Grammar.RCU_STALL, Grammar.LOCKUP, Grammar.HUNG_TASK})

_ASIDE_REACH = 100
"""How many lines after a stall or a panic the other CPUs' stacks may start."""


@dataclass(slots=True)
class Incident:
    """A crash in the making: the dump with its header, and those that followed from it."""

    origin: Origin
    anchor: int
    """The index of the record that gives it its offset."""
    latest: Dump
    heard_at: float
    untold: bool = True
    """Whether it has had lines since it was last described."""
    is_replay: bool = False
    is_cut: bool = False
    """One of the parser's limits ended it."""
    size: int = 1
    panicked: bool = False


class Episode:
    """Gives each record to the dump that it fits best, and notes when that was a close call."""

    def __init__(self, known_calls: Container[int], limits_hit: Counter[str]) -> None:
        self.records: list[Record] = []
        self.incidents: dict[Origin, Incident] = {}
        self.last_incident: Incident | None = None
        """The one that had a line most recently."""
        self.tied_registers: set[int] = set()
        """The register lines that two dumps fitted about as well. Hindsight rarely helps there."""
        self.close_calls: list[CloseCall] = []
        self._known_calls = known_calls
        self._limits_hit = limits_hit
        self._owners: list[Dump | None] = []
        self._dumps: list[Dump] = []
        self._registers: set[str] = set()
        self._latest_crash = -1
        self._last_owned = 0
        self._unrivalled: Incident | None = None
        self._reading: Reading | None = None

    def carry_on(self, record: Record, now: float) -> bool:
        """A short cut for most lines: take the record if the crash that had the last one expects
        it, and no other dump is printing. Otherwise it is for `add`."""
        incident = self._unrivalled
        if incident is None or incident.size >= MAX_REPORT_LINES - 1:
            return False
        dump = incident.latest
        step = dump.place.steps.get(record.shape)
        if step is None or step[0] or not is_plain_sequel(dump, record):
            return False
        incident.latest = self._dumps[-1] = dump = advance(dump, step[1], record, dump.last + 1)
        incident.heard_at, incident.untold = now, True
        incident.size += 1
        self._append(record)
        self._owners.append(dump)
        self._last_owned = dump.last
        return True

    def add(self, record: Record, now: float) -> Incident | None:
        """Read one more record. Returns the incident that it starts, if it starts one."""
        index = len(self.records)
        self._append(record)
        self._unrivalled = None
        dump = self._assign(record, index)
        self._owners.append(dump)
        if dump is None or dump.last != index:
            return None
        origin, self._last_owned = dump.origin, index
        if incident := self.incidents.get(origin.parent or origin):
            incident.latest, incident.heard_at, incident.untold = dump, now, True
            incident.size += 1
            if incident.size >= MAX_REPORT_LINES:
                self._limits_hit["report_lines"] += 1
                incident.is_cut = True
                self._dumps = [each for each in self._dumps if each.origin.root is not origin.root]
            elif dump is self._dumps[-1] and all(is_idle(each, dump) for each in self._dumps[:-1]):
                self._unrivalled = incident
            self.last_incident = incident
        elif origin.header or (record.shape is Shape.END and dump.stack):
            self._latest_crash = index
            self.last_incident = self.incidents[origin] = Incident(origin, index, dump, now)
            return self.last_incident
        return None

    def is_over_at(self, record: Record) -> bool:
        """Whether the record is too far on, in lines or in time, to belong to any incident here."""
        if not self.last_incident:
            return False
        latest = self.last_incident.latest
        distance = len(self.records) - latest.last
        then, now = latest.uptime_s, record.uptime_s
        pause_s = None if then is None or now is None else now - then
        if distance > REACH_UNFINISHED or (pause_s is not None and pause_s > MAX_PAUSE_S):
            return True
        if distance <= REACH_ENDED and len(self.records) - self._last_owned <= _CHATTER_AFTER_END:
            return False
        return not self._expects_a_sequel(distance, pause_s) and self.is_at_rest(REACH_UNFINISHED)

    def is_at_rest(self, patience: int) -> bool:
        """Whether every crash has ended, or has had no line for `patience` lines."""
        return not self._printing(patience)

    def cut_short(self) -> bool:
        """No more will be read. Marks the crashes that were still printing; False if none was."""
        return self._mark_cut([each for each in self._dumps if not each.ended])

    def reading(self) -> Reading:
        """Who printed what, as far as the records so far tell."""
        if self._reading is None:
            self._reading = reconsider(
                self.records, self._owners, self.close_calls, self._known_calls
            )
        return self._reading

    def _expects_a_sequel(self, distance: int, pause_s: float | None) -> bool:
        """A stall waits for other CPUs' stacks, and an oops is saved to pstore before its panic."""
        grammars = {origin.grammar for origin in self.incidents}
        is_near = distance <= REACH_ENDED
        if is_near and grammars & _STALLS:
            return True
        return bool(grammars & OOPSES) and (is_near if pause_s is None else pause_s < _PSTORE_S)

    def _printing(self, patience: int) -> list[Dump]:
        horizon = len(self.records) - patience
        return [
            dump
            for dump in self._dumps
            if not dump.ended and dump.last >= horizon and dump.origin.root in self.incidents
        ]

    def _note_close_call(self, *dumps: Dump) -> None:
        self.close_calls.append((min(dump.origin.start for dump in dumps), len(self.records) - 1))

    def _mark_cut(self, dumps: list[Dump]) -> bool:
        cut = [incident for each in dumps if (incident := self.incidents.get(each.origin.root))]
        for incident in cut:
            incident.is_cut = incident.untold = True
        return bool(cut)

    def _append(self, record: Record) -> None:
        self.records.append(record)
        self._reading = None
        record.latest_crash = self._latest_crash
        if record.shape in X86_STATE:
            record.is_echo = record.text in self._registers
            self._registers.add(record.text)

    def _assign(self, record: Record, index: int) -> Dump | None:
        found = options(self._dumps, record, index)
        if len(found) > 1:
            found = self._rank(found, record)
        if found and (found[0][0] <= 0 or found[0][0] < cost_of_nobody(record)):
            _, slot, place = found[0]
            if place:
                self._dumps[slot] = advance(self._dumps[slot], place, record, index)
            if record.shape is Shape.BYTES and not record.caller:
                self._note_close_call(self._dumps[slot])
            return self._dumps[slot]
        if record.header or record.shape in ASIDES:
            return self._open(begin(self._origin(record, index), record), record)
        if record.shape in DUMP_ONLY:
            if not record.caller and (printing := self._printing(REACH_ENDED)):
                self._note_close_call(*printing)
            return self._open(begin_headless(Origin(index, Grammar.HEADLESS), record), record)
        return None

    def _rank(self, found: list[Option], record: Record) -> list[Option]:
        dumps = self._dumps
        if record.frame and not record.caller:
            found = [
                (cost + self._call_cost(dumps[slot], record.frame), slot, place)
                for cost, slot, place in found
            ]
        found.sort(key=by_cost)
        (best, winner, _), (second, loser, _) = found[:2]
        if (
            second - best < _CONTEST_MARGIN
            and second < cost_of_nobody(record)
            and not record.caller
        ):
            if dumps[winner].origin.root is not dumps[loser].origin.root:
                self._note_close_call(
                    *(dumps[slot] for cost, slot, _ in found if cost - best < _CONTEST_MARGIN)
                )
            if second - best < DOUBT_MARGIN and record.shape in ARCHITECTURES.keys() | X86_STATE:
                self.tied_registers.add(len(self.records) - 1)
        return found

    def _call_cost(self, dump: Dump, frame: Frame) -> float:
        # Halved, so that a guess about names alone never makes a frame nobody's.
        repeated = repeated_call_cost(dump, frame, self._dumps, self._known_calls)
        return (call_cost(dump, frame) + repeated) / 2

    def _open(self, dump: Dump, record: Record) -> Dump:
        before, self._dumps = self._dumps, admit(self._dumps, dump, record)
        if len(before) == len(self._dumps) == MAX_OPEN_DUMPS:
            closed = [each for each in before if not (each.ended or each in self._dumps)]
            self._limits_hit["open_dumps"] += self._mark_cut(closed)
        return dump

    def _origin(self, record: Record, index: int) -> Origin:
        header = record.header
        if header is None:
            grammar, name, follows = ASIDES[record.shape]
            parent = self._host_of_aside(follows, index)
            # A stall's report carries on after another CPU's part in it.
            if parent and parent.grammar is Grammar.RCU_STALL and grammar is Grammar.OTHER_CPU:
                grammar = Grammar.RCU_STALL
            return Origin(index, grammar, name, parent=parent)
        cause = self._cause_of(record, header)
        if cause:
            cause.panicked |= header.kind == "panic"
        parent = cause.origin if cause else None
        address = address_in(record.text) if header.shape is Shape.FAULT else None
        return Origin(index, header.grammar, "", header, parent, function_in(record), address)

    def _host_of_aside(self, kinds: frozenset[str], index: int) -> Origin | None:
        for incident in reversed(self.incidents.values()):
            header = incident.origin.header
            near = index - incident.latest.last <= _ASIDE_REACH and incident.size < MAX_REPORT_LINES
            if (
                near
                and header
                and (header.kind in kinds or (incident.panicked and "panic" in kinds))
            ):
                return incident.origin
        return None

    def _cause_of(self, record: Record, header: Header) -> Incident | None:
        """The incident that this header is a mere consequence of."""
        if header.shape is Shape.PANIC:
            ranked = [
                (rank, incident.anchor, incident)
                for incident in self.incidents.values()
                if (
                    rank := panic_causality(
                        incident.origin, incident.latest, incident.panicked, record
                    )
                )
            ]
            return max(ranked)[2] if ranked else None
        last = self.last_incident
        return last if last and is_sequel(last.origin, last.latest, record) else None
