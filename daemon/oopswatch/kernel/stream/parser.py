"""The parser as its callers see it: bytes and time in, crashes and checkpoints out."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime

from oopswatch.kernel import limits
from oopswatch.kernel.describe.synthetic import console_silent, unexpected_reboot
from oopswatch.kernel.events.boot import EARLIER_BOOT, Boot
from oopswatch.kernel.events.crash import Crash
from oopswatch.kernel.lex.lexer import Lexer
from oopswatch.kernel.lex.unwrap import unwrap
from oopswatch.kernel.linux import shapes
from oopswatch.kernel.scan.scanner import MAX_LOAD_BYTES
from oopswatch.kernel.setup.rules import Rules
from oopswatch.kernel.setup.tables import shared_tables
from oopswatch.kernel.stream.checkpoint import Checkpoint, StreamMemory
from oopswatch.kernel.stream.line_order import LineOrder
from oopswatch.kernel.stream.machine import RunningKernel
from oopswatch.kernel.stream.reader import StreamReader
from oopswatch.kernel.stream.state import StreamState
from oopswatch.kernelmap import KernelMap

_TIMESTAMP = re.compile(rb"\[ *\d{1,10}\.\d{6}\]")
_TIMESTAMP_BYTES = 20
_PLUS = ord("+")
_SAMPLED_LINES = 32
_SAMPLE_OOPS = (
    "general protection fault: 0000 [#1] SMP",
    "CPU: 0 PID: 1 Comm: init Not tainted 6.1.0 #1",
    "RIP: 0010:ext4_readdir+0x19/0x40",
    "Code: 48 89 e5 <48> 8b 07 " + "90 " * 58,
    "RSP: 0018:ffffc90000013e00 EFLAGS: 00010246",
)


class Parser:
    """Finds crashes in one stream of console bytes, however they are cut into chunks."""

    def __init__(
        self,
        source: str | None = None,
        *,
        rules: Rules | None = None,
        kernel_map: KernelMap | None = None,
        written_by: datetime | None = None,
    ) -> None:
        """`source` is copied into each crash. Without `kernel_map`, the shipped one is used.

        `written_by` is a time by which the log had been written. It gives syslog's dates a year.
        """
        tables = shared_tables(kernel_map, rules)
        self._start(StreamState(tables, StreamMemory(), source, written_by=written_by), 0)

    def _start(self, state: StreamState, offset: int) -> None:
        self._state = state
        self._reader = StreamReader(state, offset)
        self._mid_line_since: float | None = None
        """When the input stopped in the middle of a line that has not been looked at."""
        self._fed_at: float | None = None
        """When the input stopped, until it has been looked at for a prompt."""

    def feed(self, data: bytes, now: float = 0.0) -> list[Crash]:
        """Take the next bytes, read at `now` in monotonic seconds.

        Returns the crashes, and the new revisions of crashes, that this input ends.
        """
        state = self._state
        crashes = self._reader.feed(data, now)
        if data:
            unfinished = self._reader.scanner.unfinished_line.decode(errors="replace")
            may_matter = unfinished and state.tables.triggers.are_in(unfinished)
            self._mid_line_since = now if may_matter else None
            self._fed_at = now
        return crashes

    def tick(self, now: float) -> list[Crash]:
        """Say that all input up to `now` was fed, so that any silence is real.

        Returns the crashes that have been quiet for long enough to be emitted.
        """
        if (due := self._prompt_deadline()) is not None and now >= due:
            self._fed_at = None
            self._reader.note_prompt()
        crashes = self._reader.tick(now)
        if (due := self._mid_line_deadline()) is not None and now >= due:
            self._mid_line_since = None
            crashes += self._read_unfinished_line()
        return crashes

    def close(self) -> list[Crash]:
        """End the input, and return what was still open."""
        self._mid_line_since = None
        return self._reader.close()

    def _prompt_deadline(self) -> float | None:
        if self._fed_at is None or not self._reader.is_at_prompt:
            return None
        return self._fed_at + limits.HOLD_S

    def _mid_line_deadline(self) -> float | None:
        if self._mid_line_since is None:
            return None
        if self._reader.has_incidents:
            return self._mid_line_since + limits.QUIET_MID_LINE_IN_EPISODE_S
        return self._mid_line_since + limits.QUIET_MID_LINE_S

    def _read_unfinished_line(self) -> list[Crash]:
        """The crashes that the last line would be part of if the input ended here.

        A second reader reads it, so that the rest of the line can still come and revise them.
        """
        state, scanner = self._state, self._reader.scanner
        position, memory = self._reader.restart_point()
        if (held := scanner.since(position)) is None:
            position = scanner.position
            held = scanner.since(position) or (b"", 1)
        lines, number = held
        scratch = replace(
            state,
            memory=memory,
            limits_hit=Counter(),
            emitted={},
            found=[],
            boots=None,
            reboots_in_doubt={},
        )
        reader = StreamReader(scratch, position, number)
        crashes = reader.feed(lines + scanner.unfinished_line, 0.0) + reader.close()
        last = number + lines.count(b"\n")
        return [new for each in crashes if last in each.lines for new in state.revise(each)]


class LiveParser(Parser):
    """A parser for the daemon: it can be resumed, and says when it needs a tick."""

    def __init__(
        self,
        source: str | None = None,
        start: Checkpoint = Checkpoint(),  # noqa: B008 (immutable)
        *,
        report_reboots: bool = False,
        with_boots: bool = False,
        written_by: datetime | None = None,
        rules: Rules | None = None,
        kernel_map: KernelMap | None = None,
    ) -> None:
        """Feed it the stream from `start.offset` on.

        With `report_reboots`, a boot banner with no shutdown or crash before it gives an
        `unexpected-reboot` crash. With `with_boots`, boots are kept for `take_boots`.
        """
        state = StreamState(
            shared_tables(kernel_map, rules),
            StreamMemory.load(start),
            source,
            report_reboots,
            written_by,
        )
        state.boots = [] if with_boots else None
        self._start(state, start.offset)
        self.limits_hit = self._state.limits_hit
        """How often each limit (line_length, report_lines, open_dumps, hosts) cut something.
        The caller may clear it."""
        self._saw_timestamp = self._is_one_console = False
        self.seen_hosts: set[str] = set()
        """Hosts that were seen to print anything."""

    def feed(self, data: bytes, now: float = 0.0) -> list[Crash]:
        """As `Parser.feed`, with its work spread evenly over the calls."""
        if not self._saw_timestamp:
            before = self._reader.scanner.unfinished_line[-_TIMESTAMP_BYTES:]
            self._saw_timestamp = _TIMESTAMP.search(before + data) is not None
        if not self._is_one_console:
            self._sample_hosts(data)
        crashes = super().feed(data, now)
        self._reader.search_ahead()
        return crashes

    def _sample_hosts(self, data: bytes) -> None:
        """Quiet text is never lexed, so only a chunk's last lines are asked whose they are."""
        lines = data.rsplit(b"\n", _SAMPLED_LINES)[:-1]
        is_first_whole = len(lines) < _SAMPLED_LINES and not self._reader.scanner.unfinished_line
        fields = self._state.tables.classifier.json_fields
        for line in reversed(lines if is_first_whole else lines[1:]):
            message = unwrap(line[: limits.MAX_LINE_BYTES].decode(errors="replace"), fields)[0]
            self._is_one_console = message.uptime_s is not None and not message.wrapper
            if not message.host or len(self.seen_hosts) >= limits.MAX_HOSTS:
                return
            if message.from_kernel:
                self.seen_hosts.add(message.host)

    def take_boots(self) -> list[Boot]:
        """The boots that have started or changed since the last call, in order."""
        boots = self._state.boots or []
        self._state.boots = None if self._state.boots is None else []
        return boots

    def next_input(self, offset: int) -> Checkpoint:
        """After `close`, where to start a parser for what the same console prints next."""
        return Checkpoint(offset, self._state.memory.for_next_input(offset).saved)

    def use(self, *, rules: Rules | None = None, kernel_map: KernelMap | None = None) -> None:
        """Read the input from here on with other rules and another map."""
        self._reader.use(shared_tables(kernel_map, rules))

    @property
    def hosts(self) -> dict[str, str | None]:
        """The release of each host that was seen. A checkpoint keeps all but the quiet ones."""
        state = self._state
        hosts: dict[str, str | None] = dict.fromkeys(self.seen_hosts)
        hosts |= {host: each.release for host, each in state.memory.machines.items() if host}
        for crash in state.emitted.values():
            if crash.host:
                hosts[crash.host] = crash.kernel or hosts.get(crash.host)
        return hosts

    @property
    def kernel(self) -> RunningKernel | None:
        """The kernel that the latest banner or report named. A checkpoint keeps it."""
        state = self._state
        for crash in reversed(state.emitted.values()):
            if crash.kernel:
                return RunningKernel(crash.kernel, crash.banner)
        return state.memory.kernel

    @property
    def saw_boot(self) -> bool:
        """Whether the kernel has printed its banner, and so would print a WARN.

        Among lines with timestamps, a banner without one is only a script showing /proc/version.
        """
        has_banner = self._state.memory.kernel is not None
        return self._state.saw_stamped_banner or (has_banner and not self._saw_timestamp)

    @property
    def replays_dropped(self) -> int:
        """How many reports were left out as mere replays. The caller may reset it."""
        return self._state.replays_dropped

    @replays_dropped.setter
    def replays_dropped(self, count: int) -> None:
        self._state.replays_dropped = count

    @property
    def deadline(self) -> float | None:
        """When `tick` next has something to do; None while nothing is waiting to be emitted."""
        deadlines = (self._reader.deadline, self._mid_line_deadline(), self._prompt_deadline())
        return min((each for each in deadlines if each is not None), default=None)

    def checkpoint(self) -> Checkpoint:
        """The latest place to restart from.

        It trails the input by a few kB of look-back, and stays before a crash for as long as late
        lines could revise it, even after the crash was emitted.
        """
        position, memory = self._reader.restart_point()
        return Checkpoint(position, memory.saved)

    def report_silence(self, seconds: float) -> Crash:
        """A `console-silent` crash at the current offset, with the console's last lines."""
        state, scanner = self._state, self._reader.scanner
        lexer = Lexer(state.tables.classifier)
        tokens = [each for line in scanner.recent() for each in lexer.tokenize((line, 0, 0, 0))]
        machine = state.memory.machine(tokens[-1].host if tokens else None)
        known = {"offset": scanner.position, "test": machine.test, "boot": machine.boots.key}
        return machine.annotate(console_silent(tokens, seconds, source=state.source, **known))


def may_be_urgent(data: bytes) -> bool:
    """Whether bytes seem to be of a report that is emitted a moment after its end marker."""
    # One byte is found twenty times as fast as several, and most reads have no such byte.
    return (_PLUS in data and b"+0x" in data) or b"---[" in data


def reboot_after(last_lines: bytes, source: str) -> Crash | None:
    """The `unexpected-reboot` of a boot that ended with these lines, unless they say why it did."""
    lexer = Lexer(shared_tables(None, None).classifier)
    lines = last_lines.decode(errors="replace").splitlines()
    tokens = [each for line in lines for each in lexer.tokenize((line, 0, 0, 0))]
    if any(each.shape in (shapes.PANIC, shapes.PANIC_END, shapes.SHUTDOWN) for each in tokens):
        return None
    crash = unexpected_reboot(tokens, source=source, offset=0, boot=EARLIER_BOOT)
    return replace(crash, time=None)  # A quiet kernel's last line may be weeks old.


def warm_up(*, rules: Rules | None = None, kernel_map: KernelMap | None = None) -> None:
    """Load and compile what parsers otherwise do at their first crash."""
    formats = shared_tables(kernel_map, rules).formats
    examples = [
        line for table in formats.patterns for each in table.values() for line in each.values()
    ]
    headers = [header.example for header in formats.headers]
    parser = Parser(rules=rules, kernel_map=kernel_map)
    parser.feed("\n".join((*_SAMPLE_OOPS, *examples, *headers)).encode())
    parser.close()


def parse(
    data: bytes | str | Iterable[bytes],
    source: str | None = None,
    *,
    rules: Rules | None = None,
    kernel_map: KernelMap | None = None,
    written_by: datetime | None = None,
) -> Iterator[Crash]:
    """Yield each crash in a whole log, or in its chunks, once and in bounded memory."""
    if isinstance(data, str):
        data = data.encode(errors="replace")
    if isinstance(data, bytes | bytearray | memoryview):
        whole = bytes(data)
        data = (whole[at : at + MAX_LOAD_BYTES] for at in range(0, len(whole), MAX_LOAD_BYTES))
    parser = Parser(source, rules=rules, kernel_map=kernel_map, written_by=written_by)
    for chunk in (order := LineOrder(data)):
        yield from map(order.renumbered, parser.feed(chunk))
    yield from map(order.renumbered, parser.close())


def parse_events(
    chunks: Iterable[bytes],
    source: str | None = None,
    *,
    rules: Rules | None = None,
    kernel_map: KernelMap | None = None,
    written_by: datetime | None = None,
) -> Iterator[Crash | Boot]:
    """As `parse`, and also yield each boot as it starts, and again as more of it is known."""
    parser = LiveParser(
        source, with_boots=True, written_by=written_by, rules=rules, kernel_map=kernel_map
    )
    for chunk in LineOrder(chunks):
        crashes = Parser.feed(parser, chunk)
        yield from parser.take_boots()
        yield from crashes
    crashes = parser.close()
    yield from parser.take_boots()
    yield from crashes
