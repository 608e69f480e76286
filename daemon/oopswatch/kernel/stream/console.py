"""One machine's output: where its episodes begin and end, and when their crashes are emitted."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import dropwhile, pairwise

from oopswatch.kernel import limits
from oopswatch.kernel.describe.record import describe
from oopswatch.kernel.describe.synthetic import is_sudden_boot, unexpected_reboot
from oopswatch.kernel.events.crash import Crash
from oopswatch.kernel.lex.token import Token
from oopswatch.kernel.linux import shapes
from oopswatch.kernel.linux.functions import plain_name
from oopswatch.kernel.setup.knowledge import Knowledge
from oopswatch.kernel.stream import replays
from oopswatch.kernel.stream.checkpoint import Memory
from oopswatch.kernel.stream.machine import Machine
from oopswatch.kernel.untangle.assignment import assign
from oopswatch.kernel.untangle.calls import call_key
from oopswatch.kernel.untangle.costs import CostModel
from oopswatch.kernel.untangle.dump import Origin
from oopswatch.kernel.untangle.episode import Episode
from oopswatch.kernel.untangle.incidents import Incident


@dataclass
class Context:
    """What the consoles of one stream share."""

    knowledge: Knowledge
    memory: Memory
    source: str | None = None
    report_reboots: bool = False
    written_by: datetime | None = None
    width: int = 1
    """Bytes of the stream for each byte that is scanned."""
    limits_hit: Counter[str] = field(default_factory=Counter)
    replays_dropped: int = 0
    emitted: dict[int, Crash] = field(default_factory=dict)
    """By offset, the latest revision of each crash that can still change."""

    def observe(self, token: Token) -> None:
        """Note a line that may be a command line, a boot loader's or a test's marker."""
        if self.knowledge.marker_triggers.are_in(token.text):
            before = self.memory.machine(token.host)
            if (after := before.observe(token.text, self.knowledge.markers)) is not before:
                self.memory = self.memory.with_machine(token.host, after)

    def note_boot(self, banner: Token, lines_before: str) -> bool:
        """Note a banner. Returns False if it is no new boot, but `dmesg` showing the last one."""
        machine, is_new = self.memory.machine(banner.host), "dmesg" not in lines_before
        machine = (machine.booted() if is_new else machine).with_banner(banner.text)
        self.memory = self.memory.with_machine(banner.host, machine)
        return is_new

    def finalise(self, crash: Crash, machine: Machine) -> list[Crash]:
        """The crash with its machine's facts and the user's overrides, or nothing if ignored."""
        overridden = self.knowledge.rules.override(machine.annotate(crash))
        return [overridden] if overridden else []

    def revise(self, crash: Crash) -> list[Crash]:
        """The crash under its next revision number, or nothing if it was emitted as it is."""
        if before := self.emitted.get(crash.offset):
            if replace(crash, revision=before.revision) == before:
                return []
            crash = replace(crash, revision=before.revision + 1)
        self.emitted[crash.offset] = crash
        return [crash]


@dataclass
class _Entry:
    """What a console keeps about an incident of its episode."""

    offset: int
    machine: Machine
    """As it was when the incident began."""
    is_duplicate: bool
    """Whether it is only the last line of a panic that was already read."""
    sighting: replays.Sighting | None = None
    was_dropped: bool = False


class ConsoleReader:
    """An episode ends by the text alone. Time decides only when a crash is first emitted."""

    def __init__(self, host: str | None, context: Context) -> None:
        self.host = host
        self._context = context
        self._entries: dict[Origin, _Entry] = {}
        self._crash_line = -1
        """The offset of the line on which the latest crash began."""
        self.episode = self._new_episode()

    @property
    def end(self) -> int:
        """Where the last line of the episode's crashes ends."""
        incident = self.episode.last_incident
        return self.episode.tokens[incident.latest.last].end if incident else 0

    @property
    def deadline(self) -> float | None:
        """When the next crash is due to be emitted."""
        incidents = self.episode.incidents.values()
        return min((_due(each) for each in incidents if each.has_news), default=None)

    def add(self, token: Token, now: float) -> list[Crash]:
        """Read a token. Only a boot banner gives a crash at once."""
        shape, episode = token.shape, self.episode
        if shape is shapes.BOOT:
            return self._boot(token)
        if shape is shapes.SHUTDOWN:
            self._machine = self._machine.stopped()
            return []
        if shape.is_commonplace:
            self._context.observe(token)
        if not episode.incidents:
            if not episode.tokens and shape is shapes.BLANK:
                return []
            if len(episode.tokens) > limits.STORM_LINES:
                self._restart(episode.tokens, token)
        if incident := self.episode.add(token, now):
            self._entries[incident.origin] = self._entry(token)
        if token.header and shape in (shapes.PANIC, shapes.PANIC_END):
            self._machine = self._machine.stopped()
        return []

    def tick(self, now: float) -> list[Crash]:
        """The crashes that are due, if they are new or have changed."""
        incidents = self.episode.incidents.values()
        return self._emit([each for each in incidents if each.has_news and _due(each) <= now])

    def finish(self, before: Token | None = None) -> list[Crash]:
        """End the episode. The lines after its last crash start the next, as a look-back would."""
        episode = self.episode
        # Only a search can change a crash that has had no line since it was emitted.
        incidents = episode.incidents.values()
        crashes = self._emit([each for each in incidents if each.has_news or episode.is_tangled])
        last = episode.last_incident.latest.last if episode.last_incident else -1
        self._remember(episode.tokens[last].uptime_s or 0.0)
        self._restart(episode.tokens[last + 1 :] if before else [], before)
        return crashes

    @property
    def _machine(self) -> Machine:
        return self._context.memory.machine(self.host)

    @_machine.setter
    def _machine(self, machine: Machine) -> None:
        self._context.memory = self._context.memory.with_machine(self.host, machine)

    def _new_episode(self) -> Episode:
        context, knowledge = self._context, self._context.knowledge
        costs = CostModel(knowledge.calls, context.memory.calls)
        return Episode(knowledge.tables, costs, context.limits_hit)

    def _restart(self, tokens: Sequence[Token], before: Token | None) -> None:
        self.episode, self._entries = self._new_episode(), {}
        horizon = before.offset - limits.LOOK_BACK_BYTES if before else 0
        recent = (token for token in tokens if token.offset >= horizon)
        for token in dropwhile(lambda each: each.shape is shapes.BLANK, recent):
            if incident := self.episode.add(token, 0.0):
                self._entries[incident.origin] = self._entry(token)

    def _entry(self, header: Token) -> _Entry:
        # The first crash on a line has the line's offset, wherever on the line it starts.
        offset = header.offset if header.line_offset == self._crash_line else header.line_offset
        self._crash_line = header.line_offset
        machine = self._machine
        clocks = [each.latest.uptime_s or 0.0 for each in self.episode.incidents.values()]
        is_duplicate = header.shape is shapes.PANIC_END and machine.is_stopped
        machine = machine._replace(clock_s=max(machine.clock_s, *clocks))
        return _Entry(offset * self._context.width, machine, is_duplicate)

    def _emit(self, incidents: list[Incident]) -> list[Crash]:
        context, described = self._context, []
        for incident in incidents:
            incident.has_news = False
        wanted = [each for each in incidents if not self._entries[each.origin].is_duplicate]
        for assignment in assign(self.episode, wanted):
            entry = self._entries[assignment.origin]
            crash = describe(
                assignment,
                context.knowledge,
                context.written_by,
                source=context.source,
                offset=entry.offset,
            )
            entry.sighting = replays.sighting_of(crash, assignment, entry.machine.boot)
            described += context.finalise(crash, entry.machine)
        replayed = self._match_replays()[1] if described else set()
        fresh = [crash for crash in described if crash.offset not in replayed]
        return [revision for crash in fresh for revision in context.revise(crash)]

    def _match_replays(self) -> tuple[tuple[replays.Sighting, ...], set[int]]:
        """The sightings with this episode's, and the offsets of its replays, each counted once."""
        seen, replayed = self._context.memory.sightings, set()
        for entry in self._entries.values():
            is_replay = entry.is_duplicate
            if entry.sighting:
                seen, is_replay = replays.remember(seen, entry.sighting, entry.machine.clock_s)
            if is_replay and entry.offset not in self._context.emitted:
                replayed.add(entry.offset)
                self._context.replays_dropped += not entry.was_dropped
                entry.was_dropped = True
        return seen, replayed

    def _remember(self, clock_s: float) -> None:
        """Keep what the finished episode has shown."""
        context, machine = self._context, self._machine
        sightings, _ = self._match_replays()
        offsets = [entry.offset for entry in self._entries.values()]
        crashes = [context.emitted.pop(offset) for offset in offsets if offset in context.emitted]
        calls = [
            call_key(*call)
            for crash in crashes
            if crash.complete and not crash.ambiguous
            for call in pairwise(
                plain_name(each.function) for each in crash.frames if each.reliable
            )
        ]
        context.memory = replace(context.memory.with_calls(calls), sightings=sightings)
        for crash in crashes:
            machine = machine.with_release(crash.kernel) if crash.kernel else machine
            if crash.severity == "error" and not (crash.per_machine or crash.kind == "custom"):
                machine = machine._replace(expects_boot=True)
        self._machine = machine._replace(clock_s=max(machine.clock_s, clock_s))

    def _boot(self, banner: Token) -> list[Crash]:
        context, machine, before = self._context, self._machine, self.episode.tokens
        self._restart([], None)
        is_new = context.note_boot(
            banner, "".join(each.raw for each in before[-limits.COMMAND_LINES :])
        )
        if not (is_new and context.report_reboots and is_sudden_boot(before, machine.expects_boot)):
            return []
        is_first_on_line = banner.line_offset != self._crash_line
        offset = (banner.line_offset if is_first_on_line else banner.offset) * context.width
        self._crash_line = banner.line_offset
        return context.finalise(unexpected_reboot(before, banner, context.source, offset), machine)


def _due(incident: Incident) -> float:
    # An open-ended report's most telling stack may be yet to come.
    has_ended = incident.latest.ended and not incident.latest.origin.family.is_open_ended
    return incident.heard_at + (
        limits.QUIET_AFTER_END_S if has_ended else limits.QUIET_WITHOUT_END_S
    )
