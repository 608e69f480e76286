"""One host's output: where its episodes begin and end, and when their crashes are emitted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import dropwhile, pairwise

from oopswatch.kernel import limits
from oopswatch.kernel.describe.record import describe
from oopswatch.kernel.describe.synthetic import is_sudden_boot, unexpected_reboot
from oopswatch.kernel.events.boot import EARLIER_BOOT
from oopswatch.kernel.events.crash import Crash
from oopswatch.kernel.lex.token import Token
from oopswatch.kernel.linux import shapes
from oopswatch.kernel.linux.functions import plain_name
from oopswatch.kernel.linux.schema import OpenStall
from oopswatch.kernel.stream import replays
from oopswatch.kernel.stream.machine import MachineState
from oopswatch.kernel.stream.state import StreamState
from oopswatch.kernel.untangle.assignment import assign
from oopswatch.kernel.untangle.calls import call_key
from oopswatch.kernel.untangle.costs import CostModel
from oopswatch.kernel.untangle.dump import Origin
from oopswatch.kernel.untangle.episode import Episode
from oopswatch.kernel.untangle.incidents import Incident


@dataclass
class _Entry:
    """What is kept about an incident of its episode."""

    offset: int
    machine: MachineState
    """As it was when the incident began."""
    is_duplicate: bool
    """Whether it is only the last line of a panic that was already read."""
    is_from_pstore: bool
    sighting: replays.Sighting | None = None
    is_fatal: bool = False
    is_replay: bool = False
    completes: int | None = None
    """The offset of the crash that it shows again, if a lost connection had cut that short."""


class HostReader:
    """An episode ends by the text alone. Time decides only when a crash is first emitted."""

    def __init__(self, host: str | None, state: StreamState) -> None:
        self.host = host
        self._state = state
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

    def add(self, token: Token, now: float, *, is_from_pstore: bool) -> None:
        """Read a token that no dump has taken as a matter of course."""
        shape, episode, state = token.shape, self.episode, self._state
        if shape is shapes.BOOT:
            return self._boot(token)
        if shape is shapes.SHUTDOWN:
            return None if is_from_pstore else state.note_end(token, "shutdown")
        if shape.is_commonplace:
            state.observe(token)
        if token.host is None and state.awaited_clocks and not is_from_pstore:
            state.note_clock(token)
        if not episode.incidents:
            if not episode.tokens and shape is shapes.BLANK:
                return None
            if len(episode.tokens) > limits.STORM_LINES:
                self._restart(episode.tokens, token)
        if incident := self.episode.add(token, now):
            self._entries[incident.origin] = self._entry(token, is_from_pstore=is_from_pstore)
        if token.header and shape in shapes.PANIC_LINES and not is_from_pstore:
            state.note_end(token, "panic")
        # The line after a panic's last may have been taken for the rest of it.
        return state.note_prompt(token.folded[-1] if token.folded else token)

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
    def _machine(self) -> MachineState:
        return self._state.memory.machine(self.host)

    def _new_episode(self) -> Episode:
        state, tables = self._state, self._state.tables
        costs = CostModel(tables.calls, state.memory.calls)
        return Episode(tables.formats, costs, state.limits_hit)

    def _restart(self, tokens: Sequence[Token], before: Token | None) -> None:
        self.episode, self._entries = self._new_episode(), {}
        horizon = before.offset - limits.LOOK_BACK_BYTES if before else 0
        recent = (token for token in tokens if token.offset >= horizon)
        for token in dropwhile(lambda each: each.shape is shapes.BLANK, recent):
            if incident := self.episode.add(token, 0.0):
                self._entries[incident.origin] = self._entry(token)

    def _entry(self, header: Token, *, is_from_pstore: bool = False) -> _Entry:
        # The first crash on a line has the line's offset, wherever on the line it starts.
        offset = header.offset if header.line_offset == self._crash_line else header.line_offset
        self._crash_line = header.line_offset
        if not is_from_pstore:
            self._state.note_header(header)
        machine = self._machine
        clocks = [each.latest.uptime_s or 0.0 for each in self.episode.incidents.values()]
        is_duplicate = header.shape is shapes.PANIC_END and machine.boots.ended is not None
        machine = machine._replace(clock_s=max(machine.clock_s, *clocks))
        return _Entry(offset, machine, is_duplicate, is_from_pstore)

    def _emit(self, incidents: list[Incident]) -> list[Crash]:
        state, described = self._state, []
        for incident in incidents:
            incident.has_news = False
        wanted = [each for each in incidents if not self._entries[each.origin].is_duplicate]
        for assignment in assign(self.episode, wanted):
            entry = self._entries[assignment.origin]
            machine = entry.machine
            crash = describe(
                assignment,
                state.tables,
                state.written_by,
                source=state.source,
                offset=entry.offset,
                test=machine.test,
                boot=EARLIER_BOOT if entry.is_from_pstore else machine.boots.key,
            )
            entry.sighting = replays.sighting_of(crash, assignment, machine.boots.start)
            if replays.is_in_doubt(entry.sighting, state.memory.sightings, machine):
                crash = replace(crash, boot=EARLIER_BOOT)
            for each in state.finalise(crash, machine):
                entry.is_fatal = each.severity == "error" and not (
                    each.per_machine or each.kind == "custom"
                )
                described.append((entry, each))
        if described:
            self._match_replays()
        crashes = []
        for entry, crash in described:
            if not entry.is_replay:
                crashes += state.revise(crash)
            elif entry.completes is not None:
                crashes += state.revise(replace(crash, offset=entry.completes))
        return crashes

    def _match_replays(self) -> tuple[replays.Sighting, ...]:
        """Mark the episode's replays, each counted once, and return the sightings with its own."""
        state = self._state
        seen = state.memory.sightings
        for entry in self._entries.values():
            is_replay, new = entry.is_duplicate, entry.sighting
            if new and 0 < (new.uptime_s or 0) <= entry.machine.boots.forgotten_to_s:
                is_replay = True
            elif new:
                original = replays.original_of(new, seen, entry.machine)
                seen, is_replay = replays.remembered(seen, new, original), original is not None
                was_cut = original and original.shown_at < state.memory.reconnected_at
                if (
                    original
                    and was_cut
                    and 0 < original.size < new.size
                    and state.boots is not None
                ):
                    entry.completes = original.offset
            is_replay = is_replay and entry.offset not in state.emitted
            state.replays_dropped += is_replay and not entry.is_replay
            entry.is_replay = is_replay
        return seen

    def _remember(self, clock_s: float) -> None:
        """Keep what the finished episode has shown."""
        state, sightings = self._state, self._match_replays()
        offsets = [entry.offset for entry in self._entries.values()]
        crashes = [state.emitted.pop(offset) for offset in offsets if offset in state.emitted]
        calls = [
            call_key(*call)
            for crash in crashes
            if crash.complete and not crash.ambiguous
            for call in pairwise(
                plain_name(each.function) for each in crash.frames if each.reliable
            )
        ]
        state.memory = state.memory.with_episode(calls, sightings)
        machine = self._machine
        for crash in crashes:
            machine = machine.with_release(crash.kernel) if crash.kernel else machine
        if any(entry.is_fatal for entry in self._entries.values()):
            machine = machine._replace(expects_boot=True)
        state.set_machine(self.host, machine._replace(clock_s=max(machine.clock_s, clock_s)))

    def _boot(self, banner: Token) -> None:
        state, machine, before = self._state, self._machine, self.episode.tokens
        self._restart([], None)
        reboot = []
        if state.report_reboots and is_sudden_boot(before, machine.expects_boot):
            offset = banner.offset if banner.line_offset == self._crash_line else banner.line_offset
            self._crash_line = banner.line_offset
            # A boot loader's line may have started the next boot already.
            boot = EARLIER_BOOT if machine.boots.is_young else machine.boots.key
            known = {"source": state.source, "offset": offset, "test": machine.test, "boot": boot}
            reboot = state.finalise(unexpected_reboot([*before, banner], **known), machine)
        lines = "\n".join(each.raw for each in before[-limits.COMMAND_LINES :])
        state.note_banner(banner, lines, reboot)


def _due(incident: Incident) -> float:
    # An open-ended report's most telling stack may be yet to come.
    has_ended = incident.latest.ended and not isinstance(incident.latest.origin.family, OpenStall)
    return incident.heard_at + (
        limits.QUIET_AFTER_END_S if has_ended else limits.QUIET_WITHOUT_END_S
    )
