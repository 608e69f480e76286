"""One stream's parser, and the crash ids and cursor that make reading a second time harmless."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import msgspec
import structlog

from oopswatch.intake.status import StatusTracker
from oopswatch.kernel import (
    EARLIER_BOOT,
    Boot,
    Checkpoint,
    Crash,
    LiveParser,
    excerpt_of,
    reboot_after,
    with_excerpt,
)
from oopswatch.runtime.clock import to_rfc3339
from oopswatch.store import Cursor, ParserSetup, Store

AFTER_PANIC_BYTES = 2048
"""What a kernel may still print after its panic. A silence that follows is not reported."""

URGENT_BOOT_EVENTS = 4
"""After a crash or a restart: enough for the end of one boot and the start of the next."""

_BOOT_ID_CHARS = 32

log = structlog.get_logger()


class Found(NamedTuple):
    """A crash on its way to the store. Times are monotonic."""

    crash: Crash
    read_at: float
    """When its last line was read."""
    emitted_at: float


class StreamParser:
    """Parses bytes in stream order, and collects the crashes under ids that stay the same."""

    def __init__(
        self,
        key: str,
        saved: Cursor,
        setup: ParserSetup,
        report_reboots: bool,
        status: StatusTracker,
        store: Store,
    ) -> None:
        self.key, self._setup, self._report_reboots = key, setup, report_reboots
        self._status, self._store, self._clock = status, store, status.clock
        self._generation = saved.generation
        self.read_by: str | None = setup.id
        """The setup that has read all of its crashes, unless it was changed meanwhile."""
        self.saved = saved
        self.reached = max(saved.reached, saved.offset)
        """Every crash that an earlier run found before this offset was stored."""
        self.origin = saved.boot_id, saved.written_at
        """The boot id and Unix time to give to crashes whose text has none. Text that comes with
        a time was saved by an earlier boot."""
        self.backlog: tuple[int, float | None] = (0, None)
        """The offset at which output from before this run ends, and its Unix time. A crash in it
        must not pass for a recent one, or an action could reset a machine that has recovered."""
        self._panicked_at, self.silent_at = saved.panicked_at, saved.silent_at
        self._last_line_at = self._clock.monotonic()
        self._has_failed = False
        self.found: list[Found] = []
        self.boots: list[Boot] = []
        """The caller takes both away."""
        self.has_urgent_boot = False
        """Whether one of `boots` could call off an action. The others can wait for a cursor."""
        # A stream that has never been read has no crash for which an action could be waiting.
        self._boots_since_crash = URGENT_BOOT_EVENTS if saved == Cursor() else 0
        self.deadline: float | None = None
        """When silence would next emit a crash."""
        self._start_parser(Checkpoint(saved.offset, saved.memory))
        status.hosts = self._parser.hosts

    def use(self, setup: ParserSetup) -> None:
        """Go on with other rules or another kernel map."""
        self._setup, self.read_by = setup, None
        self._parser.use(**setup.settings)

    def feed(self, data: bytes, read_at: float) -> None:
        """Parse the bytes at `offset`."""
        deadline = self.deadline
        self.offset += len(data)
        crashes = self._guarded(lambda: self._parser.feed(data, read_at), len(data))
        if deadline is None or self.deadline != deadline:
            self._last_line_at = read_at
        self._collect(crashes)

    def tick(self, now: float) -> None:
        """Say that there was no more input by `now`."""
        self._collect(self._guarded(lambda: self._parser.tick(now)))

    def report_silence(self, seconds: float) -> None:
        """Report that the console has printed nothing for this long, unless a panic said why."""
        self.tick(math.inf)
        self.silent_at = self.offset
        if self._panicked_at is None or self.offset - self._panicked_at > AFTER_PANIC_BYTES:
            for crash in self._guarded(lambda: [self._parser.report_silence(seconds)]):
                # Silences have ids of their own, as the next crash may begin at this very offset.
                silence = replace(crash, offset=self.offset)
                self._identify(silence, f"silence {self.key}", self._clock.monotonic())

    def report_reboot(self, boot_id: str, kernel: str, last_lines: bytes) -> None:
        """Report an earlier boot that ended with these lines. Doing so again gives the same id."""
        if crash := reboot_after(last_lines, self._status.name):
            crash = replace(crash, boot_id=boot_id, kernel=kernel)
            self._identify(crash, f"reboot {boot_id}", self._clock.monotonic())

    def end_input(self, resume_at: int | None = None) -> None:
        """Emit what is open, and take the bytes from here, or from `resume_at`, as a new input."""
        if resume_at is not None or self.offset != self._started_at:
            self._collect(self._guarded(self._parser.close))
            self._start_parser(
                self._parser.next_input(self.offset if resume_at is None else resume_at)
            )

    def next_generation(self, offset: int) -> None:
        """End the input, and count from `offset` with ids that were never used."""
        self.end_input()
        self._start_parser(Checkpoint(offset))
        self._generation += 1
        self.reached, self.backlog = offset, (0, None)
        self._panicked_at = self.silent_at = None

    def cursor(self, bookmark_at: Callable[[int], str | None]) -> Cursor | None:
        """Where to restart so that no crash is missed. None if that cannot be worked out."""
        try:
            offset, memory = self._parser.checkpoint()
            bookmark = bookmark_at(offset)
        except Exception:  # The crashes matter more than the cursor does.
            log.exception("cannot work out the cursor", source=self._status.name)
            return None
        reached = max(self.reached, self.offset)
        place = (self._generation, offset, memory, bookmark, reached)
        return Cursor(*place, *self.origin, self._panicked_at, self.silent_at)

    def _start_parser(self, start: Checkpoint) -> None:
        self._started_at = self.offset = start.offset
        self.deadline = None
        self._parser = LiveParser(
            self._status.name,
            start,
            report_reboots=self._report_reboots,
            with_boots=True,
            **self._setup.settings,
        )

    def _guarded(self, call: Callable[[], list[Crash]], size: int = 0) -> list[Crash]:
        """The result of a call to the parser. One that raises costs only the bytes it was given."""
        try:
            crashes = call()
        except Exception as error:
            if not self._has_failed:
                log.exception("the parser failed", source=self._status.name, offset=self.offset)
            self._has_failed = True
            self._status.parser_failed(error, max(size, 1))
            crashes = []
            with suppress(Exception):
                crashes = self._parser.close()
            self._start_parser(Checkpoint(self.offset))
        else:
            if crashes:
                self._status.parser_works()
        self._collect_boots()
        self.deadline = self._parser.deadline
        if kernel := self._parser.kernel:
            self._status.kernel = kernel.release
        if crashes or self.boots or not self._parser.seen_hosts <= self._status.hosts.keys():
            self._status.hosts = self._parser.hosts
        if self._parser.replays_dropped:
            self._status.metrics.replays_dropped.inc(self._parser.replays_dropped)
            self._parser.replays_dropped = 0
        while self._parser.limits_hit:
            limit, count = self._parser.limits_hit.popitem()
            self._status.metrics.parser_limits.labels(limit).inc(count)
        return crashes

    def _collect(self, crashes: list[Crash]) -> None:
        for crash in crashes:
            if crash.panicked:
                self._panicked_at = self.offset
            self._identify(crash, self.key, self._last_line_at)

    def _identify(self, crash: Crash, id_space: str, read_at: float) -> None:
        identified = replace(
            with_excerpt(crash, excerpt_of(crash)),
            id=self._store.crash_id(id_space, self._generation, crash.offset),
            time=crash.time or self._time_at(crash.offset),
            boot=self._boot_key(crash.boot),
            boot_id=crash.boot_id or self.origin[0],
            kernel=crash.kernel or self._status.labels.get("kernel"),
            host=crash.host or self._status.host,
            labels=dict(self._status.labels),
        )
        self._boots_since_crash = 0
        self.found.append(Found(identified, read_at, self._clock.monotonic()))

    def _collect_boots(self) -> None:
        for boot in self._parser.take_boots():
            is_recent = self._boots_since_crash < URGENT_BOOT_EVENTS
            self._boots_since_crash += 1
            if (key := self._boot_key(boot.key)) != EARLIER_BOOT:
                time = boot.time or self._time_at(self.offset - 1)
                host = boot.host or self._status.host
                self.has_urgent_boot |= bool(is_recent or host or self._status.machine)
                self.boots.append(msgspec.structs.replace(boot, key=key, time=time, host=host))

    def _time_at(self, offset: int) -> str:
        backlog_time = self.backlog[1] if offset < self.backlog[0] else None
        return to_rfc3339(self.origin[1] or backlog_time or self._clock.now())

    def _boot_key(self, key: str | None) -> str:
        """The parser's key, which is a boot id or else an offset, as one that no other boot has."""
        boot_id, written_at = self.origin
        if key is None or written_at:
            return EARLIER_BOOT
        if len(key) >= _BOOT_ID_CHARS or not key.isdecimal():
            return key
        return boot_id or self._store.crash_id(f"boot {self.key}", self._generation, int(key))
