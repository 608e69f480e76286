"""What the hosts of one stream share, and how the lines between crashes change it."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime
from math import inf

import msgspec

from oopswatch.kernel import limits
from oopswatch.kernel.events.boot import Boot, Ending
from oopswatch.kernel.events.crash import Crash
from oopswatch.kernel.lex.dates import date_in
from oopswatch.kernel.lex.token import Token
from oopswatch.kernel.linux import shapes
from oopswatch.kernel.linux.regex import lazy_regex
from oopswatch.kernel.setup.tables import KernelTables
from oopswatch.kernel.stream.checkpoint import StreamMemory
from oopswatch.kernel.stream.machine import HAND_OVERS, MachineState

_DMESG_COMMAND = lazy_regex(
    r"(?m)^(?!.*\[ *\d+\.\d{3,9}\]).*(?<![\w=\"'.-])(?<!Comm: )dmesg(?![\w.:\[(/-])"
)
"""As typed at a prompt or traced by a script, and never in a kernel's own line."""

_PROMPT = re.compile(rb"(?m) login: ?\r?$|@[\w.-]{1,64}[: ][^\s#$]{1,200}[#$](?: |\r?$)")
"""getty's, and a shell's `user@host:~$` or `[user@host ~]#`."""

DYING_S = 600.0
"""A kernel that prints this long after a crash has survived it, or is the next boot's."""

_REPLAYS_AT_PANIC = lazy_regex(r"\bpanic_console_replay(?!=[0nN])|\bpanic_print=(\w+)")
_PANIC_PRINT_ALL_MESSAGES = 0x20


@dataclass
class StreamState:
    """The parser's mutable state. Only `memory` outlasts a restart."""

    tables: KernelTables
    memory: StreamMemory
    source: str | None = None
    report_reboots: bool = False
    written_by: datetime | None = None
    limits_hit: Counter[str] = field(default_factory=Counter)
    replays_dropped: int = 0
    saw_stamped_banner: bool = False
    emitted: dict[int, Crash] = field(default_factory=dict)
    """By offset, the latest revision of each crash that can still change."""
    found: list[Crash] = field(default_factory=list)
    """The crashes that the caller has yet to take."""
    boots: list[Boot] | None = None
    """Likewise; None if it takes none."""
    last_uptime: Callable[[str | None, int], float | None] = lambda host, before: None
    """A host's last timestamp before an offset."""
    reboots_in_doubt: dict[str | None, list[Crash]] = field(default_factory=dict)
    """By host, an unexpected reboot that counts unless its boot turns out to be history."""

    @property
    def awaited_clocks(self) -> list[tuple[float, float]]:
        """The ranges of uptimes in which a line with no host would tell something of its boot."""
        if not (machine := self.memory.machines.get("")):
            return []
        boots, ranges = machine.boots, []
        if boots.is_young:
            return [(limits.FINGERPRINT_FROM_S, inf)]
        if boots.ended_s > limits.CLOCK_DISORDER_S:
            ranges.append((0.0, boots.ended_s - limits.CLOCK_DISORDER_S))
        if boots.ended_s or (self.report_reboots and machine.is_wounded):
            ranges.append(((boots.ended_s or machine.clock_s) + DYING_S, inf))
        return ranges

    @property
    def awaited_prompt(self) -> re.Pattern[bytes] | None:
        """What would show that a machine is running, if its console last showed it to be dead."""
        machine = self.memory.machines.get("")
        return _PROMPT if machine and machine.boots.ended == "panic" else None

    def set_machine(self, host: str | None, machine: MachineState) -> None:
        """Replace what is known of a host."""
        self.memory = self.memory.with_machine(host, machine)

    def observe(self, token: Token) -> None:
        """Note a line that may be a command line, a boot loader's or a test's marker."""
        if self.tables.marker_triggers.are_in(token.text):
            before = self.memory.machine(token.host)
            if token.text.startswith(HAND_OVERS):
                if token.offset > before.boots.noted_to and not (
                    before.boots.is_young and not before.boots.has_banner
                ):
                    self._start_boot(token)
            elif (after := before.observe(token.text, self.tables.markers)) is not before:
                self.set_machine(token.host, after)

    def note_clock(self, token: Token) -> None:
        """Note a line's uptime. With `quiet`, it may be all that shows a reboot after a death."""
        machine, uptime_s = self.memory.machine(token.host), token.uptime_s
        if uptime_s is None or token.offset <= (boots := machine.boots).noted_to:
            return
        # The timestamp of a dump's line may have lost a digit.
        is_own_line = isinstance(token.shape, shapes.Unknown) or (
            token.header and not token.header.follows
        )
        if is_own_line and uptime_s < boots.ended_s - limits.CLOCK_DISORDER_S:
            boots = self._start_boot(token).boots
        elif is_own_line and 0 < boots.ended_s < uptime_s - DYING_S:
            boots = self._start_boot(token, has_start=False).boots
        elif (
            isinstance(token.shape, shapes.Unknown)
            and machine.is_wounded
            and uptime_s > machine.clock_s + DYING_S
        ):
            self.set_machine(token.host, machine._replace(expects_boot=False))
        if boots.is_young and uptime_s >= limits.FINGERPRINT_FROM_S:
            self._identify_boot(token)

    def note_prompt(self, token: Token) -> None:
        """Note a line that may be a prompt. After a panic, it shows a reboot or a quoted log."""
        prompt = self.awaited_prompt
        # A prompt before a kernel's line was printed before the panic.
        if prompt and token.uptime_s is None and not token.wrapper:
            is_new = token.offset > self.memory.machine(None).boots.noted_to
            if is_new and prompt.search(token.text.encode(errors="replace")):
                self._start_boot(token, has_start=False)

    def note_header(self, header: Token) -> None:
        """Settle which boot a crash that starts here is of."""
        if header.boot_id and header.boot_id != self.memory.machine(header.host).boots.boot_id:
            self._start_boot(header, has_start=False)
        self.note_clock(header)
        if self.memory.machine(header.host).boots.is_young:
            self._identify_boot(header)
        elif not self.memory.machine(header.host).boots.has_start:
            self.announce(header.host)

    def note_banner(self, banner: Token, lines_before: str, reboot: list[Crash]) -> None:
        """Note a banner, and the unexpected reboot that it shows if its boot is a new one."""
        host, machine = banner.host, self.memory.machine(banner.host)
        boots = machine.boots
        self.saw_stamped_banner |= banner.uptime_s is not None
        is_shown_by_dmesg = "dmesg" in lines_before and _DMESG_COMMAND.search(lines_before)
        if not is_shown_by_dmesg:
            # The kernel prints its banner again when the real console takes over.
            if not boots.is_young and banner.offset > boots.noted_to:
                boots = self._start_boot(banner, is_announced=False).boots
            machine = MachineState(boots=boots)
            self.reboots_in_doubt[host] = reboot
        boots = boots._replace(has_banner=boots.has_banner or not is_shown_by_dmesg)
        self.set_machine(host, machine.with_banner(banner.text)._replace(boots=boots))
        if boots.is_young and (host or banner.boot_id or banner.uptime_s is None):
            self._identify_boot(banner)
        else:
            self.announce(host)

    def note_end(self, token: Token, ending: Ending) -> None:
        """Note a line of a panic or a shutdown."""
        machine = self.memory.machine(token.host).stopped()
        boots = machine.boots._replace(ended=ending, ended_s=token.uptime_s or 0.0)
        if ending == "panic" and _replays_at_panic(machine.command_line):
            boots = boots.rewound(token.offset)._replace(start=boots.start, ended_s=0.0)
        is_news = machine.boots.ended != ending
        self.set_machine(token.host, machine._replace(boots=boots._replace(is_young=False)))
        if is_news:
            self.announce(token.host, token.uptime_s, self._date(token))

    def announce(
        self, host: str | None, uptime_s: float | None = None, ended_at: str | None = None
    ) -> None:
        """Emit a host's boot as it is known now, unless that is history, or may be."""
        machine = self.memory.machine(host)
        if (boots := machine.boots).is_latest:
            self.found += self.reboots_in_doubt.pop(host, ())
            if self.boots is not None:
                named = (
                    (machine.release, machine.banner)
                    if boots.has_banner or not boots.has_start
                    else (None, None)
                )
                boot = Boot(
                    key=boots.key,
                    source=self.source,
                    host=host,
                    kernel=named[0],
                    banner=named[1],
                    has_start=boots.has_start,
                    fingerprint=boots.fingerprint,
                    time=boots.time,
                    ended=boots.ended,
                    ended_at=ended_at,
                    uptime_s=uptime_s,
                )
                self.boots.append(boot)

    def announce_last_lines(self, host: str | None, before: int, ending: Ending | None) -> None:
        """Emit a boot that has no lines from `before` on, if it has had any."""
        if self.boots is None or (machine := self.memory.machine(host)).boots.ended:
            return
        uptime_s, count = self.last_uptime(host, before), len(self.boots)
        if uptime_s or machine.boots.has_start or machine.release:
            self.announce(host, max(uptime_s or 0.0, machine.clock_s) or None)
            self.boots[count:] = [
                msgspec.structs.replace(each, ended=ending) for each in self.boots[count:]
            ]

    def finalise(self, crash: Crash, machine: MachineState) -> list[Crash]:
        """The crash with its machine's facts and the user's overrides, or nothing if ignored."""
        overridden = self.tables.rules.override(machine.annotate(crash))
        return [overridden] if overridden else []

    def revise(self, crash: Crash) -> list[Crash]:
        """The crash under its next revision number, or nothing if it was emitted as it is."""
        if before := self.emitted.get(crash.offset):
            if replace(crash, revision=before.revision) == before:
                return []
            crash = replace(crash, revision=before.revision + 1)
        self.emitted[crash.offset] = crash
        return [crash]

    def _start_boot(
        self, token: Token, *, has_start: bool = True, is_announced: bool = True
    ) -> MachineState:
        machine = self.memory.machine(token.host)
        boots = machine.boots.started(token.offset, token.boot_id, self._date(token))
        if boots.is_latest:
            self.announce_last_lines(token.host, token.line_offset, "reboot")
        machine = machine._replace(boots=boots._replace(has_start=has_start), clock_s=0.0)
        self.set_machine(token.host, machine)
        if is_announced:
            self.announce(token.host)
        return machine

    def _identify_boot(self, token: Token) -> None:
        machine = self.memory.machine(token.host)
        moment = token.uptime_s or token.wrapper
        banner = machine.banner if machine.boots.has_banner else None
        early_text = token.boot_id or (moment and f"{banner} {moment} {token.text}") or None
        boots = machine.boots.identified(token.offset, early_text)
        self.set_machine(token.host, machine._replace(boots=boots))
        if boots.start != machine.boots.start:
            self.reboots_in_doubt.pop(token.host, None)
        else:
            self.announce(token.host)

    def _date(self, token: Token) -> str | None:
        return date_in(token.wrapper, self.written_by) if token.wrapper else None


def _replays_at_panic(command_line: str | None) -> bool:
    """Whether a panic prints the whole log again. In 6.12, that is a bit of `panic_print`."""
    if not (found := _REPLAYS_AT_PANIC.search(command_line or "")):
        return False
    try:
        return not found[1] or bool(int(found[1], 0) & _PANIC_PRINT_ALL_MESSAGES)
    except ValueError:
        return False
