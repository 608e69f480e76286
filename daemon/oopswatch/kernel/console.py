"""One machine's output: where its episodes begin and end, and when their crashes are told."""

from collections import Counter
from dataclasses import dataclass, replace

from oopswatch.kernel.crash import Crash
from oopswatch.kernel.deaths import is_sudden_boot, unexpected_reboot
from oopswatch.kernel.describe import describe
from oopswatch.kernel.dump import Origin
from oopswatch.kernel.encoding import Narrower
from oopswatch.kernel.episode import Episode, Incident
from oopswatch.kernel.gather import gather
from oopswatch.kernel.grammars import Grammar
from oopswatch.kernel.limits import LOOK_BACK_BYTES, MAX_EPISODE_BYTES, MAX_EPISODE_LINES
from oopswatch.kernel.memory import Memory
from oopswatch.kernel.record import Record
from oopswatch.kernel.shapes import Shape

QUIET_AFTER_END_S = 0.25
QUIET_WITHOUT_END_S = 2.0

_RESTFUL_LINES = 300
_RESTLESS_LINES = 2000
"""In a storm, an episode ends at the next crash once it is this long: the first if no dump is
being printed then, else the second. That lets the cursor move on."""

_STARTS_AN_INCIDENT = frozenset({Shape.HEAD, Shape.WARN, Shape.BUG_AT, Shape.FAULT})
_MILESTONES = frozenset({Shape.BOOT, Shape.SHUTDOWN})


@dataclass(frozen=True)
class Context:
    """What the consoles of one stream share."""

    source: str | None
    memory: Memory
    limits_hit: Counter[str]
    narrower: Narrower
    report_reboots: bool


class Console:
    """An episode ends by the text alone. Time decides only when a crash is first told."""

    def __init__(self, host: str | None, context: Context) -> None:
        self.host = host
        self.has_incidents = False
        self._context = context
        self._episode = Episode(context.memory.calls, context.limits_hit)
        self._told: dict[Origin, Crash] = {}

    @property
    def end(self) -> int:
        """Where the last line of the episode's crashes ends."""
        incident = self._episode.last_incident
        return self._episode.records[incident.latest.last].end if incident else 0

    @property
    def deadline(self) -> float | None:
        """When the next crash is due to be told."""
        untold = [each for each in self._episode.incidents.values() if each.untold]
        return min(map(_due, untold), default=None)

    def start(self, record: Record) -> int:
        """Where the episode that `record` is about to join starts."""
        return (self._episode.records or [record])[0].position

    def carry_on(self, record: Record, now: float) -> bool:
        """Take the record if it plainly goes on with a crash. Otherwise it is for `add`."""
        episode = self._episode
        may_end = len(episode.records) > _RESTFUL_LINES and (record.header or self._is_full(record))
        return not may_end and episode.carry_on(record, now)

    def ends_before(self, record: Record) -> bool:
        """Whether the episode must be finished before the record is added."""
        episode = self._episode
        size = len(episode.records)
        if size > _RESTFUL_LINES:
            if self._is_full(record):
                self._context.limits_hit["report_lines"] += episode.cut_short()
                return True
            starts_one = (
                record.shape in _STARTS_AN_INCIDENT and record.header and not record.header.follows
            )
            if starts_one and (size > _RESTLESS_LINES or episode.is_at_rest(50)):
                return True
        return record.shape is Shape.BOOT or episode.is_over_at(record)

    def add(self, record: Record, now: float) -> list[Crash]:
        """Read a record. Only a boot banner gives a crash at once."""
        if record.shape in _MILESTONES:
            return self._pass_milestone(record)
        episode = self._episode
        if not self.has_incidents:
            if not episode.records and record.shape is Shape.BLANK:
                return []
            if len(episode.records) > _RESTFUL_LINES:
                episode = self._restart(episode.records, record)
        if incident := episode.add(record, now):
            self.has_incidents = True
            incident.is_replay = self._is_replay(record)
        if record.header and record.shape in (Shape.PANIC, Shape.PANIC_END):
            self._context.memory.note_death(self.host)
        return []

    def tick(self, now: float) -> list[Crash]:
        """The crashes that are due, if they are new or have changed."""
        incidents = self._episode.incidents.values()
        return self._tell([each for each in incidents if each.untold and _due(each) <= now])

    def finish(self, before: Record | None = None) -> list[Crash]:
        """End the episode. The lines after its last crash start the next, as a look-back would."""
        episode, memory = self._episode, self._context.memory
        # Only hindsight can change a crash that has had no line since it was told.
        incidents = episode.incidents.values()
        crashes = self._tell([each for each in incidents if each.untold or episode.close_calls])
        for crash in self._told.values():
            if crash.severity == "error":
                memory.expect_boot(self.host, True)
            if crash.complete and not crash.ambiguous:
                memory.learn_calls(
                    frame.function.partition(".")[0] for frame in crash.frames if frame.reliable
                )
        last = episode.last_incident.latest.last if episode.last_incident else -1
        memory.note_clock(episode.records[last].uptime_s)
        self._restart(episode.records[last + 1 :] if before else [], before)
        return crashes

    def _is_full(self, record: Record) -> bool:
        records = self._episode.records
        size = record.end - records[0].position
        return len(records) >= MAX_EPISODE_LINES or size > MAX_EPISODE_BYTES

    def _restart(self, records: list[Record], before: Record | None) -> Episode:
        self._episode = Episode(self._context.memory.calls, self._context.limits_hit)
        self._told, self.has_incidents = {}, False
        horizon = before.position - LOOK_BACK_BYTES if before else 0
        for record in records:
            if record.position >= horizon and (
                self._episode.records or record.shape is not Shape.BLANK
            ):
                self._episode.add(record, 0.0)
        return self._episode

    def _tell(self, incidents: list[Incident]) -> list[Crash]:
        for incident in incidents:
            incident.untold = False
        crashes = []
        context = self._context
        for report in gather(self._episode, [each for each in incidents if not each.is_replay]):
            crash = describe(
                report, context.source, report.header.position * context.narrower.width
            )
            if told := self._told.get(report.origin):
                crash = replace(crash, revision=told.revision)
                if crash == told:
                    continue
                crash = replace(crash, revision=told.revision + 1)
            self._told[report.origin] = crash
            crashes.append(crash)
        return crashes

    def _is_replay(self, header: Record) -> bool:
        if header.shape is Shape.PANIC_END:
            return bool(self._context.memory.expects_boot(self.host))
        # Two consoles on one port print every line twice.
        records = self._episode.records
        if len(records) > 1 and _is_twin(records[-2], header):
            return True
        clocks = [each.latest.uptime_s for each in self._episode.incidents.values()]
        return self._context.memory.is_replay(header, max(clock or 0.0 for clock in clocks))

    def _pass_milestone(self, record: Record) -> list[Crash]:
        context, before = self._context, self._episode.records
        if record.shape is Shape.SHUTDOWN:
            context.memory.note_death(self.host)
            return []
        sudden = context.report_reboots and is_sudden_boot(
            before, context.memory.expects_boot(self.host)
        )
        context.memory.expect_boot(self.host, False)
        self._restart([], None)
        offset = record.position * context.narrower.width
        return [unexpected_reboot(before, record, context.source, offset)] if sudden else []


def _is_twin(first: Record, second: Record) -> bool:
    return (first.uptime_s or 0, first.text) == (second.uptime_s, second.text)


def _due(incident: Incident) -> float:
    # A stall has no end marker, and its most telling stack may be yet to come.
    ended = incident.latest.ended and incident.latest.origin.grammar is not Grammar.RCU_STALL
    return incident.heard_at + (QUIET_AFTER_END_S if ended else QUIET_WITHOUT_END_S)
