"""`exec:` consoles: what ssh, ipmitool, adb, virsh or any other program prints.

A restarted `dmesg -w` or `kubectl logs` prints its history again, and that replay is dropped.
"""

import asyncio
import errno
import re
import shlex
from typing import Self

from oopswatch.runtime.tasks import in_background
from oopswatch.sources.base import Console, Disconnected, LiveStream, Refused
from oopswatch.sources.child import run_child
from oopswatch.sources.descriptor import has_unread, pump

SETTLE_S = 1.0
"""A command is not up before it has lasted this long, so one that fails at once stays down."""

SAVE_S = 5.0
"""How often the end of the output is saved, so that a replay is recognised after kill -9."""

_SHELL_OPERATORS = frozenset({"|", "||", "&&", ";", "&", "<", ">", ">>", "2>&1", "2>/dev/null"})

TAIL_BYTES = 512
"""How much of a run's end is kept. With their timestamps, no other boot prints these lines."""

QUIET_S = 1.0
MAX_HOLD_S = 10.0
MAX_HELD_BYTES = 4 * 1024 * 1024
"""A replay comes in one burst. These bound how long output is held while it is searched."""

_FAILED = "failed "
"""Leads the saved state after a failure, until the command is up again."""

_RUNNING_CLOCK = re.compile(rb"\[ *\d+\.(?!0{6})\d{6}\]")


class CommandSource:
    """A command, started again whenever it ends."""

    path = None
    can_share = False

    def __init__(self, command: tuple[str, ...]) -> None:
        self.command = command
        self.address = f"exec:{shlex.join(command)}"
        self._has_run = False

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse words that are quoted as for a shell. Nothing is expanded."""
        try:
            words = shlex.split(text)
        except ValueError:
            raise ValueError("expected a command whose quotes are closed") from None
        if not words or not words[0] or "\0" in text:
            raise ValueError("expected a command")
        if _SHELL_OPERATORS.intersection(shlex.split(text, posix=False)):
            raise ValueError("expected one command: for pipes and redirections, use sh -c '...'")
        return cls(tuple(words))

    async def follow(self, console: Console) -> None:
        stream = await console.live()
        saved = await console.load_state() or ""
        output = _CommandOutput(console, stream, saved)
        if output.has_failed and not self._has_run:
            console.set_state("down", "Its last run failed, and it has printed nothing since")
        self._has_run = True
        # virsh and ipmitool insist on a terminal, and most programs buffer their output without.
        async with run_child(self.command, on_terminal=True) as (process, fd):
            async with in_background(self._mark_up(console, output), output.run_timers()):
                await output.read(fd)
            output.has_failed = await process.exit_status() != 0
            output.save()
            failure = Refused if output.has_failed else Disconnected
            raise failure(await process.describe_exit())

    async def _mark_up(self, console: Console, output: "_CommandOutput") -> None:
        """After a failure, running is no sign of health: ssh hangs on a dead board, silently."""
        if output.has_failed:
            await output.has_begun.wait()
        await console.clock.sleep(SETTLE_S)
        console.set_state("up")
        output.has_failed = False
        output.save()


class _CommandOutput:
    """Feeds one run's output to the stream, without any replay of the previous run."""

    def __init__(self, console: Console, stream: LiveStream, saved: str) -> None:
        self.has_failed = saved.startswith(_FAILED)
        self._saved_tail = bytes.fromhex(saved.removeprefix(_FAILED))
        self.has_begun = asyncio.Event()
        self._console, self._stream = console, stream
        self._filter = ReplayFilter(self._saved_tail)
        self._clock = console.clock
        self._has_output = asyncio.Event()

    async def read(self, fd: int) -> None:
        """Read to the end. The input stays open, as the next run may print the rest of a report."""
        with self._stream.connected(lambda: self._filter.deadline is not None or has_unread(fd)):
            try:
                await pump(fd, self._stream, self._clock, self._take)
            except OSError as error:
                if error.errno != errno.EIO:  # How a terminal says that its other side has closed.
                    raise
            finally:
                self._stream.append(self._filter.release())
                self.save()
        if self._filter.ends_mid_line:
            self._stream.append(b"\n")

    async def run_timers(self) -> None:
        """Until cancelled, release held output when it is due, and save the output's tail."""
        while await self._has_output.wait():
            while (deadline := self._filter.deadline) is not None:
                if deadline > self._clock.monotonic():
                    await self._clock.sleep(deadline - self._clock.monotonic())
                else:
                    self._stream.append(self._filter.release())
            await self._clock.sleep(SAVE_S)
            self._has_output.clear()
            self.save()

    def _take(self, data: bytes) -> bytes:
        if data:
            self.has_begun.set()
            self._has_output.set()
        return self._filter.take(data, self._clock.monotonic())

    def save(self) -> None:
        """Keep the output's tail, and whether the command has failed, for the next run."""
        tail = self._filter.distinct_tail or self._saved_tail
        self._console.save_state((_FAILED if self.has_failed else "") + tail.hex())


class ReplayFilter:
    """Filters one run's output: if the previous run's tail occurs in it, all up to there is old.

    Nothing is dropped on a guess. Held output in which the tail does not occur is passed on.
    """

    def __init__(self, previous_tail: bytes) -> None:
        self._sought = previous_tail
        self._held = bytearray()
        self._tail = b""
        self._began_at = 0.0
        self.deadline: float | None = None
        """When to call `release`."""

    @property
    def distinct_tail(self) -> bytes | None:
        """The end of this run's output, if it is distinct enough to be recognised."""
        return self._tail if _RUNNING_CLOCK.search(self._tail) else None

    @property
    def ends_mid_line(self) -> bool:
        return self._tail[-1:] not in (b"", b"\n")

    def take(self, data: bytes, now: float) -> bytes:
        """The output that is now known to be new."""
        self._tail = (self._tail + data[-TAIL_BYTES:])[-TAIL_BYTES:]
        if not (self._sought and data):
            return data
        if not self._held:
            self._began_at = now
        unsearched = max(0, len(self._held) - len(self._sought))
        self._held += data
        if (found := self._held.find(self._sought, unsearched)) >= 0:
            del self._held[: found + len(self._sought)]
        elif len(self._held) <= MAX_HELD_BYTES:
            self.deadline = min(now + QUIET_S, self._began_at + MAX_HOLD_S)
            return b""
        return self.release()

    def release(self) -> bytes:
        """Stop looking, and return what was held."""
        held, self._held, self._sought, self.deadline = self._held, bytearray(), b"", None
        return bytes(held)
