"""The loop that relays and parses a command's output until the command has ended."""

import math
import os
import re
import select
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Literal, NamedTuple

from oopswatch.kernel import Crash, LiveParser
from oopswatch.runner.findings import Finding, Findings
from oopswatch.runner.process_tree import ProcessTree
from oopswatch.runner.relay import Relay, has_keyboard, terminal_restored
from oopswatch.runner.transcript import Transcript

STDIN, STDOUT, STDERR = 0, 1, 2

TICK_MS = 100
"""How often an idle loop looks for silence, and for the command's end."""

STOP_DELAY_S = 1.0
"""Between a crash and stopping the guest: time for the panic, or another CPU's report."""

MAX_LEFT_OVER_BYTES = 1024 * 1024
"""The most that a pipe holds. More, after the command's end, is from a daemon that it started."""

_INTERRUPTS = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)

StopReason = Literal["crash", "timeout"]


class GuestRun(NamedTuple):
    """A command, and how to watch it."""

    command: Sequence[str]
    new_parser: Callable[[str], LiveParser]
    """Makes the parser for the output with the given name."""
    stops_at: Callable[[Crash], bool]
    """Is given each revision of each crash, and says whether to stop the command."""
    expected: Sequence[re.Pattern[str]] = ()
    timeout_s: float | None = None
    needs_boot: bool = False
    """Whether it can only pass if it shows a boot banner or a crash."""
    on_output: Callable[[bytes], object] | None = None


class RunResult(NamedTuple):
    """What a command printed, and how it ended."""

    findings: list[Finding]
    status: int
    """Its exit status, or the negated number of the signal that killed it."""
    duration_s: float
    stopped_for: StopReason | None
    interrupted_by: signal.Signals | None
    """The signal that made us stop it. An output that cannot be written counts as SIGPIPE."""
    missing: Sequence[re.Pattern[str]]
    """The expected patterns that no line matched."""
    saw_boot: bool
    last_lines: Sequence[str]
    ends_in_newline: bool


def run_job(job: GuestRun) -> RunResult:
    """Run a command on our own standard input and outputs. `OSError` if it cannot be started."""
    _fill_closed_streams()
    loop = _Loop(job)
    with terminal_restored(STDIN), loop.handling_signals():
        return loop.run()


def _fill_closed_streams() -> None:
    """Open /dev/null for a closed standard stream, or the next pipe would take its number."""
    while (fd := os.open(os.devnull, os.O_RDWR)) <= STDERR:
        os.set_inheritable(fd, True)
    os.close(fd)


class _Loop:
    """One run of a job."""

    def __init__(self, job: GuestRun) -> None:
        self._job = job
        self._relays = (Relay("stdout", STDOUT), Relay("stderr", STDERR))
        self._parsers = {relay: job.new_parser(relay.name) for relay in self._relays}
        self._transcript = Transcript(job.expected)
        self._findings = Findings()
        self._began = time.monotonic()
        self._stop_at: dict[StopReason, float] = {
            "timeout": self._began + (job.timeout_s or math.inf)
        }
        self._interrupted_by: signal.Signals | None = None

    @contextmanager
    def handling_signals(self) -> Iterator[None]:
        """Catch the signals that end a job. One that was ignored, as under nohup, stays ignored."""
        handled = [each for each in _INTERRUPTS if signal.getsignal(each) != signal.SIG_IGN]
        before = {
            each: signal.signal(each, self._on_signal) for each in (*handled, signal.SIGWINCH)
        }
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def run(self) -> RunResult:
        stdout, stderr = self._relays
        stopped_for = None
        try:
            command = ProcessTree(self._job.command, stdout.inlet, stderr.inlet)
            while (status := command.status) is None:
                now = time.monotonic()
                due = (reason for reason, at in self._stop_at.items() if now >= at)
                stopped_for = stopped_for or next(due, None)
                if stopped_for or self._interrupted_by:
                    command.stop(now)
                self._step(self._relays, TICK_MS)
            for relay in self._relays:
                self._drain(relay)
        finally:
            for relay, parser in self._parsers.items():
                relay.close()
                self._collect(parser.close())
        self._transcript.close()
        return RunResult(
            findings=self._findings.close(),
            status=status,
            duration_s=time.monotonic() - self._began,
            stopped_for=None if self._interrupted_by else stopped_for,
            interrupted_by=self._interrupted_by,
            missing=self._transcript.missing,
            saw_boot=any(parser.saw_boot for parser in self._parsers.values()),
            last_lines=list(self._transcript.last_lines),
            ends_in_newline=stdout.ends_in_newline and stderr.ends_in_newline,
        )

    def _on_signal(self, number: int, _frame: object) -> None:
        if number == signal.SIGWINCH:
            for relay in self._relays:
                relay.copy_window_size()
        # Ctrl-C has reached the command too, which decides what it means.
        elif number != signal.SIGINT or not has_keyboard(STDIN):
            self._interrupted_by = self._interrupted_by or signal.Signals(number)

    def _step(self, relays: Sequence[Relay], timeout_ms: int) -> None:
        """Wait for the relays, and let each read or write once."""
        poller = select.poll()
        for relay in relays:
            poller.register(*relay.awaited)
        ready = dict(poller.poll(timeout_ms))
        must_end = self._interrupted_by or time.monotonic() >= self._stop_at["timeout"]
        for relay in relays:
            if not relay.has_unsent:
                self._read(relay)
            elif relay.outlet in ready:
                self._send(relay)
            elif must_end and not ready:  # Nobody reads our output.
                relay.discard()

    def _read(self, relay: Relay) -> None:
        parser, now = self._parsers[relay], time.monotonic()
        data = relay.read()
        self._transcript.feed(relay.name, data)
        if data and self._job.on_output:
            self._job.on_output(data)
        self._collect(parser.feed(data, now) if data else parser.tick(now))

    def _send(self, relay: Relay) -> None:
        try:
            relay.send()
        except OSError:
            self._interrupted_by = self._interrupted_by or signal.SIGPIPE
            relay.discard()

    def _drain(self, relay: Relay) -> None:
        """Take what the command left behind, without waiting for a daemon that it started."""
        enough = relay.byte_count + MAX_LEFT_OVER_BYTES
        while True:
            while relay.has_unsent:
                self._step([relay], TICK_MS)
            if relay.byte_count >= enough:
                return
            self._step([relay], 0)
            if not relay.has_unsent:
                return

    def _collect(self, crashes: list[Crash]) -> None:
        for crash in crashes:
            self._findings.add(crash)
            if self._job.stops_at(crash):
                self._stop_at.setdefault("crash", time.monotonic() + STOP_DELAY_S)
