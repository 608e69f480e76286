"""The loop that moves a command's output along until the command has ended."""

import math
import os
import select
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from oopswatch.kernel import Crash
from oopswatch.runner.processes import Command
from oopswatch.runner.relay import Relay, has_keyboard, terminal_restored

STDIN, STDOUT, STDERR = 0, 1, 2

TICK_MS = 100
"""How often an idle loop looks for silence, and for the command's end."""

SETTLE_S = 1.0
"""Between a crash and stopping the guest: time for the panic, or another CPU's report."""

MAX_LEFT_OVER_BYTES = 1024 * 1024
"""The most that a pipe holds. More, after the command's end, is from a daemon that it started."""

_INTERRUPTS = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)

OnCrash = Callable[[Crash], bool]
"""Is given each revision of each crash, and says whether to stop the command."""


class Outcome(NamedTuple):
    """How a command ended."""

    status: int
    """Its exit status, or the negated number of the signal that killed it."""
    duration_s: float
    stopped_at_crash: bool
    interrupted_by: signal.Signals | None
    """What made us stop it. An output that cannot be written counts as SIGPIPE."""
    console_bytes: int
    ends_in_newline: bool


def watch_command(arguments: Sequence[str], on_crash: OnCrash) -> Outcome:
    """Run a command on our own standard input and outputs. `OSError` if it cannot be started."""
    _fill_closed_streams()
    watch = _Watch(on_crash)
    with terminal_restored(STDIN), watch.handling_signals():
        return watch.run(arguments)


def _fill_closed_streams() -> None:
    """Some job runners close standard input, and the next pipe would take its number."""
    while (fd := os.open(os.devnull, os.O_RDWR)) <= STDERR:
        os.set_inheritable(fd, True)
    os.close(fd)


class _Watch:
    def __init__(self, on_crash: OnCrash) -> None:
        self._on_crash = on_crash
        self._relays = (Relay("stdout", STDOUT), Relay("stderr", STDERR))
        self._stop_at = math.inf
        self._interrupted_by: signal.Signals | None = None

    @contextmanager
    def handling_signals(self) -> Iterator[None]:
        """A signal that was ignored, as under nohup, stays ignored."""
        handled = [each for each in _INTERRUPTS if signal.getsignal(each) != signal.SIG_IGN]
        before = {
            each: signal.signal(each, self._on_signal) for each in (*handled, signal.SIGWINCH)
        }
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def run(self, arguments: Sequence[str]) -> Outcome:
        began, stopped = time.monotonic(), False
        stdout, stderr = self._relays
        try:
            command = Command(arguments, stdout.inlet, stderr.inlet)
            while (status := command.status) is None:
                if self._interrupted_by or time.monotonic() >= self._stop_at:
                    stopped = True
                    command.stop(time.monotonic())
                self._turn(self._relays, TICK_MS)
            for relay in self._relays:
                self._drain(relay)
        finally:
            for relay in self._relays:
                self._tell(relay.close())
        return Outcome(
            status=status,
            duration_s=time.monotonic() - began,
            stopped_at_crash=stopped and not self._interrupted_by,
            interrupted_by=self._interrupted_by,
            console_bytes=stdout.byte_count + stderr.byte_count,
            ends_in_newline=stdout.ends_in_newline and stderr.ends_in_newline,
        )

    def _on_signal(self, number: int, _frame: object) -> None:
        if number == signal.SIGWINCH:
            for relay in self._relays:
                relay.copy_window_size()
        # Ctrl-C has reached the command too, and what it means is the command's affair.
        elif number != signal.SIGINT or not has_keyboard(STDIN):
            self._interrupted_by = self._interrupted_by or signal.Signals(number)

    def _turn(self, relays: Sequence[Relay], timeout_ms: int) -> None:
        poller = select.poll()
        for relay in relays:
            poller.register(*relay.awaited)
        ready = dict(poller.poll(timeout_ms))
        for relay in relays:
            if not relay.has_unsent:
                self._tell(relay.read(time.monotonic()))
            elif relay.outlet in ready:
                self._send(relay)
            elif self._interrupted_by and not ready:  # Nobody reads, and we are asked to leave.
                relay.discard()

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
                self._turn([relay], TICK_MS)
            if relay.byte_count >= enough:
                return
            self._turn([relay], 0)
            if not relay.has_unsent:
                return

    def _tell(self, crashes: list[Crash]) -> None:
        for crash in crashes:
            if self._on_crash(crash):
                self._stop_at = min(self._stop_at, time.monotonic() + SETTLE_S)
