"""One stream's parser, and the bookkeeping that makes reading a second time harmless."""

import asyncio
import json
import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import structlog

from oopswatch.intake.committer import Committer, Outlet
from oopswatch.intake.status import Health
from oopswatch.intake.turns import Allowance, Turns
from oopswatch.kernel import Checkpoint, Crash, LiveParser, Lull, excerpt_of, with_excerpt
from oopswatch.store import Cursor
from oopswatch.store.db.codec import to_rfc3339

SLICE_BYTES = 16 * 1024
QUIET_SLICE_BYTES = 64 * 1024
"""The most that is parsed in one go: a few reports, or more while there seems to be none."""

NEGLIGIBLE_BYTES = 4096
"""Up to this much, with no crash open, is parsed too quickly to be worth timing."""

STALLED_S = 1.0
"""A parser that has had to wait this long, and not for its turn, is held up by the disk."""

LAST_WORDS_BYTES = 2048
"""What a kernel may still print after its panic was told. The silence that follows is no news."""

log = structlog.get_logger()


class Origin(NamedTuple):
    """What a source knows of its input, for crashes whose text does not say."""

    boot_id: str | None = None
    written_at: float | None = None


def place_of(cursor: Cursor) -> tuple[str | None, int]:
    """A saved cursor's bookmark, and how far its stream had been parsed."""
    position = json.loads(cursor.position or "{}")
    return position.get("bookmark"), position.get("reached", cursor.offset)


class Pipeline:
    """Parses bytes in stream order, gives crashes their identity, and has them committed."""

    def __init__(
        self,
        outlet: Outlet,
        turns: Turns,
        stream: str,
        saved: Cursor | None,
        health: Health,
        *,
        report_reboots: bool,
    ) -> None:
        self._store, self._stream, self._health = outlet.store, stream, health
        self._report_reboots = report_reboots
        self._loop = asyncio.get_running_loop()
        self.committer = Committer(outlet, stream, health, self._cursor)
        cursor = saved or Cursor()
        position = json.loads(cursor.position or "{}")
        self._generation = cursor.generation
        self.saved_bookmark, self.reached = place_of(cursor)
        """Every crash that an earlier run found before `reached` was stored."""
        self.bookmark_at: Callable[[int], str | None] = lambda offset: self.saved_bookmark
        self.origin = Origin(*position.get("origin", ()))
        self._panicked_at: int | None = position.get("panicked_at")
        self._parser_failed = False
        self._turns, self._allowance, self._is_queueing = turns, Allowance(), False
        self._fed_at = self._last_line_at = self._loop.time()
        self.deadline: float | None = None
        """When silence would next tell a crash."""
        self._start_parser(Checkpoint(cursor.offset, cursor.memory))

    @property
    def needs_turn(self) -> bool:
        """Whether it has lately taken more than its share of the time."""
        return self._allowance.is_spent(self._loop.time())

    @property
    def is_stalled(self) -> bool:
        """For a parser with input waiting: whether it is held up, and not just busy."""
        return not self._is_queueing and self._loop.time() - self._fed_at >= STALLED_S

    def lull(self) -> Lull | None:
        """Somewhere for the next reads to wait while they are harmless, if no crash is open."""
        return self._parser.lull()

    def feed(self, data: bytes) -> None:
        """Parse the bytes at `offset`."""
        now, deadline = self._loop.time(), self.deadline
        used_s = time.thread_time() if deadline or len(data) > NEGLIGIBLE_BYTES else None
        self.offset += len(data)
        self._fed_at = now
        if not self._is_queueing:
            self._turns.others_fed_at = now
        crashes = self._guarded(lambda: self._parser.feed(data, now), len(data))
        if deadline is None or self.deadline != deadline:
            self._last_line_at = now
        if crashes:
            self._tell(crashes)
        self.committer.save_later()
        if used_s is not None:
            self._allowance.spend(time.thread_time() - used_s, now)

    async def feed_in_turns(self, data: bytes) -> None:
        """`feed`, for any amount: fairly, and no faster than the store takes crashes."""
        done = 0
        while done < len(data):
            await self.committer.wait_for_room()
            if len(data) <= SLICE_BYTES and not self.needs_turn:
                self.feed(data[done:])
                return
            self._is_queueing = True
            async with self._turns.take() as ends:
                while done < len(data) and self._loop.time() < ends and not self.committer.is_ahead:
                    size = QUIET_SLICE_BYTES if self.deadline is None else SLICE_BYTES
                    self.feed(data[done : done + size])
                    done += size
            self._is_queueing = False

    def tick(self, now: float) -> None:
        """Say that there was no more input by `now`."""
        if self.deadline is not None and now >= self.deadline:
            self._tell(self._guarded(lambda: self._parser.tick(now)))

    def tell_silence(self, seconds: float) -> None:
        """Report that the console has printed nothing for this long, unless a panic said why."""
        self._tell(self._guarded(lambda: self._parser.tick(math.inf)))
        if self._panicked_at is None or self.offset - self._panicked_at > LAST_WORDS_BYTES:
            for crash in self._guarded(lambda: [self._parser.report_silence(seconds)]):
                # Ids of their own, as the next crash may begin at this very offset.
                silence = replace(crash, offset=self.offset)
                self._commit(silence, f"silence {self._stream}", self._loop.time())

    def end_input(self, resume_at: int | None = None) -> None:
        """Tell what is open, and take the bytes from here, or from `resume_at`, as a new input."""
        if resume_at is None and self.offset == self._start.offset:
            return
        self._tell(self._guarded(self._parser.close))
        self._start_parser(Checkpoint(self.offset if resume_at is None else resume_at))
        self.committer.save_now()

    def next_generation(self, offset: int) -> None:
        """End the input, and count from `offset` with ids that were never used."""
        self.end_input(resume_at=offset)
        self._generation += 1
        self.reached, self._panicked_at = offset, None

    def _start_parser(self, start: Checkpoint) -> None:
        self._start, self.offset, self.deadline = start, start.offset, None
        new_parser = partial(LiveParser, self._health.name, report_reboots=self._report_reboots)
        try:
            self._parser = new_parser(start)
        except Exception:  # What another release remembered is dispensable.
            self._parser = new_parser(Checkpoint(start.offset))

    def _guarded(self, step: Callable[[], list[Crash]], size: int = 0) -> list[Crash]:
        """A parser that raises costs the bytes it was given, and nothing more."""
        try:
            crashes = step()
        except Exception as error:
            if not self._parser_failed:
                log.exception("the parser failed", source=self._health.name, offset=self.offset)
            self._parser_failed = True
            self._health.parser_failed(error, max(size, 1))
            crashes = []
            with suppress(Exception):
                crashes = self._parser.close()
            self._start_parser(Checkpoint(self.offset))
        else:
            if crashes:
                self._health.parser_works()
        self.deadline = self._parser.deadline
        while self._parser.limits_hit:
            limit, count = self._parser.limits_hit.popitem()
            self._health.metrics.parser_limits.labels(limit).inc(count)
        return crashes

    def _tell(self, crashes: list[Crash]) -> None:
        for crash in crashes:
            if crash.panicked:
                self._panicked_at = self.offset
            self._commit(crash, self._stream, self._last_line_at)

    def _commit(self, crash: Crash, id_space: str, read_at: float) -> None:
        identified = replace(
            with_excerpt(crash, excerpt_of(crash)),
            id=self._store.crash_id(id_space, self._generation, crash.offset),
            time=crash.time or to_rfc3339(self.origin.written_at or time.time()),
            boot_id=crash.boot_id or self.origin.boot_id,
            host=crash.host or self._health.host,
            labels=dict(self._health.labels),
        )
        self.committer.add(identified, read_at)

    def _cursor(self) -> Cursor | None:
        try:
            offset, memory = self._parser.checkpoint()
            bookmark = self.bookmark_at(offset)
        except Exception:  # The crashes matter more than the cursor does.
            log.exception("cannot work out the cursor", source=self._health.name)
            return None
        position = {
            "bookmark": bookmark,
            "reached": max(self.reached, self.offset),
            "origin": self.origin,
            "panicked_at": self._panicked_at,
        }
        return Cursor(self._generation, offset, memory, json.dumps(position))
