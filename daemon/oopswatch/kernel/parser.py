"""The four steps, wired together and driven by input and time."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from oopswatch.kernel.console import Console, Context
from oopswatch.kernel.crash import Crash
from oopswatch.kernel.deaths import console_silent
from oopswatch.kernel.encoding import Narrower
from oopswatch.kernel.limits import MAX_HOSTS
from oopswatch.kernel.lull import Lull
from oopswatch.kernel.memory import Memory
from oopswatch.kernel.record import Record
from oopswatch.kernel.rejoin import PstoreSorter, Unfolder, may_be_folded_header
from oopswatch.kernel.scan import Line, Scanner
from oopswatch.kernel.shapes import Shape
from oopswatch.kernel.unwrap import Unwrapper

_WAKING_SHAPES = frozenset({Shape.END, Shape.BOOT, Shape.SHUTDOWN, Shape.PSTORE_PART})

_HOLD_S = 0.2
"""How long the latest line waits for a continuation before it is read as it is."""

_SWEEP_LINES = 5000
"""A host that prints nothing while the others print this many lines has finished."""

_CHUNK_BYTES = 1024 * 1024


class Checkpoint(NamedTuple):
    """A place where no dump was open. A parser started here ends with the same crashes."""

    offset: int = 0
    memory: str = ""
    """Opaque and bounded: what the parser had learnt by then. Store it with the offset."""


class Parser:
    """Finds crashes in one stream of console bytes, however they are cut into chunks."""

    def __init__(self, source: str | None = None) -> None:
        """`source` is copied into each crash."""
        self._start(source, Checkpoint(), report_reboots=False)

    def _start(self, source: str | None, start: Checkpoint, report_reboots: bool) -> None:
        memory = Memory(start.memory)
        self._narrower = Narrower("bytes" if start.offset and not start.memory else memory.encoding)
        self._context = Context(source, memory, Counter(), self._narrower, report_reboots)
        position = start.offset // self._narrower.width
        self._scanner = Scanner(position, self._wakes, self._context.limits_hit)
        self._resume = (position, start.memory)
        self._found: list[Crash] = []
        self._fed_at = 0.0
        self._reset()

    def _reset(self) -> None:
        self._unwrapper = Unwrapper()
        self._unfolder = Unfolder()
        self._pstore = PstoreSorter()
        self._consoles: dict[str | None, Console] = {}
        self._busy: dict[Console, int] = {}
        self._count = 0
        self._floor = 0

    def feed(self, data: bytes, now: float = 0.0) -> list[Crash]:
        """Take the next bytes, read at `now` in monotonic seconds. Returns the crashes, and the
        new revisions of crashes, that this input ends."""
        if self._narrower.encoding != "bytes":
            data = self._narrower.narrow(data)
            self._context.memory.encoding = self._narrower.encoding
        if self._scanner.passes_over(data):
            return []
        self._unwrap(self._scanner.lines(data), now)
        return self._take_found()

    def tick(self, now: float) -> list[Crash]:
        """Say that all input up to `now` was fed, so that any silence is real.
        Returns the crashes that have been quiet for long enough to be told."""
        if now >= self._fed_at + _HOLD_S:
            self._release()
        for console in self._busy:
            self._found += console.tick(now)
        return self._take_found()

    def close(self) -> list[Crash]:
        """End the input, and return what was still open."""
        self._unwrap(self._scanner.close(), self._fed_at)
        self._release()
        for console in self._busy:
            self._found += console.finish()
        self._sleep(self._scanner.position)
        return self._take_found()

    def _wakes(self, line: bytes) -> bool:
        """Whether a line is worth reading. If so, its prefix is kept for the look-back."""
        unwrapper = Unwrapper()
        records = unwrapper.unwrap((line, 0, 0, 0))
        wakes = any(_is_waking(each) or may_be_folded_header(each) for each in records)
        if wakes:
            self._unwrapper = unwrapper
            self._resume = (-1, self._context.memory.save())
        return wakes

    def _unwrap(self, lines: Iterator[Line], now: float) -> None:
        for line in lines:
            for record in self._unwrapper.unwrap(line):
                if released := self._unfolder.push(record):
                    self._read(released, self._fed_at)
                self._fed_at = now
            if not self._busy and line[2] > self._scanner.woke_at:
                self._try_to_sleep()

    def _release(self) -> None:
        if held := self._unfolder.flush():
            self._read(held, self._fed_at)
        for record in self._pstore.flush():
            self._route(record, self._fed_at)

    def _read(self, record: Record, now: float) -> None:
        if self._pstore.parts or record.shape is Shape.PSTORE_PART:
            self._floor = record.end
            for each in self._pstore.push(record):
                self._route(each, now)
        else:
            self._route(record, now)

    def _route(self, record: Record, now: float) -> None:
        console = self._consoles.get(record.host) or self._new_console(record.host)
        if not console.carry_on(record, now):
            if console.has_incidents and console.ends_before(record):
                self._finish(console, record)
            self._found += console.add(record, now)
        self._count += 1
        if console.has_incidents:
            self._busy[console] = self._count
        elif _is_waking(record):
            self._busy.pop(console, None)
            self._floor = max(self._floor, record.end)
        if not self._count % _SWEEP_LINES:
            for each, heard in list(self._busy.items()):
                if self._count - heard >= _SWEEP_LINES:
                    self._finish(each, record)

    def _finish(self, console: Console, record: Record) -> None:
        self._floor = max(self._floor, console.end)
        self._found += console.finish(before=record)
        del self._busy[console]
        if not self._busy and not self._pstore.parts:
            position = max(self._floor, console.start(record))
            self._resume = (position, self._context.memory.save())

    def _new_console(self, host: str | None) -> Console:
        if len(self._consoles) >= MAX_HOSTS:
            self._consoles = {each.host: each for each in self._busy}
        if len(self._consoles) >= MAX_HOSTS:
            self._context.limits_hit["hosts"] += 1
            host = None
        return self._consoles.setdefault(host, Console(host, self._context))

    def _try_to_sleep(self) -> None:
        held = self._unfolder.held
        if not self._pstore.parts and not (held and _is_waking(held)):
            self._sleep(self._floor)

    def _sleep(self, floor: int) -> None:
        self._scanner.sleep(floor)
        self._reset()

    def _take_found(self) -> list[Crash]:
        found, self._found = self._found, []
        return found


class LiveParser(Parser):
    """A parser for the daemon: it can be resumed, and says when it needs a tick."""

    def __init__(
        self,
        source: str | None = None,
        start: Checkpoint = Checkpoint(),  # noqa: B008 (immutable)
        *,
        report_reboots: bool = False,
    ) -> None:
        """Feed it the stream from `start.offset` on. With `report_reboots`, a boot banner with no
        shutdown or crash before it gives an `unexpected-reboot` crash."""
        self._start(source, start, report_reboots)
        self.limits_hit = self._context.limits_hit
        """How often each limit (line_length, report_lines, open_dumps, hosts) cut something.
        The caller may clear it."""

    @property
    def deadline(self) -> float | None:
        """When `tick` next has something to do; None while nothing is waiting to be told."""
        if not self._scanner.awake:
            return None
        deadlines = [due for console in self._busy if (due := console.deadline) is not None]
        if self._unfolder.held or self._pstore.parts:
            deadlines.append(self._fed_at + _HOLD_S)
        return min(deadlines, default=None)

    def lull(self) -> Lull | None:
        """Somewhere for harmless reads to wait, unless every line matters now."""
        if self._scanner.awake or self._narrower.encoding != "bytes":
            return None
        return Lull(self._scanner.unfinished_line)

    def checkpoint(self) -> Checkpoint:
        """The latest place to restart from. It trails the input by a few kB of look-back, and stays
        before a crash for as long as late lines could revise it, even after the crash was told."""
        scanner, width = self._scanner, self._narrower.width
        if not scanner.awake:
            position = scanner.position - len(scanner.look_back())
            return Checkpoint(position * width, self._context.memory.save())
        position, memory = self._resume
        return Checkpoint(max(position, scanner.rewound_to) * width, memory)

    def report_silence(self, seconds: float) -> Crash:
        """A `console-silent` crash at the current offset, with the console's last lines."""
        lines = self._scanner.recent().splitlines()
        records = [each for line in lines for each in Unwrapper().unwrap((line, 0, 0, 0))]
        offset = self._scanner.position * self._narrower.width
        return console_silent(records, seconds, self._context.source, offset)


def _is_waking(record: Record) -> bool:
    return record.header is not None or record.shape in _WAKING_SHAPES


def parse(data: bytes | str | Iterable[bytes], source: str | None = None) -> Iterator[Crash]:
    """Yield each crash in a whole log, or in its chunks, once and in bounded memory."""
    if isinstance(data, str):
        data = data.encode(errors="replace")
    if isinstance(data, bytes):
        whole = data
        data = (whole[at : at + _CHUNK_BYTES] for at in range(0, len(whole), _CHUNK_BYTES))
    parser = Parser(source)
    for chunk in data:
        yield from parser.feed(chunk)
    yield from parser.close()
