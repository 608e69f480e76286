"""The ways in which bytes reach a pipeline: through a spool, or straight from the source."""

import asyncio
import json
from collections import deque
from collections.abc import Callable
from typing import NamedTuple, Self

from oopswatch.intake.lulls import Lulls
from oopswatch.intake.pipeline import Origin, Pipeline
from oopswatch.intake.status import Health
from oopswatch.kernel import Lull
from oopswatch.sources.stream.share import Share
from oopswatch.store.consoles.spool import Spool

CATCH_UP_BYTES = 256 * 1024
RECHECK_S = 0.02
"""When a crash is due but input is waiting, how soon to look for silence again."""


class SpooledStream:
    """A `LiveStream`. Bytes are spooled, and parsed on the spot unless the parser is behind.

    It is behind after a restart, in a flood and while the store is slow, and then catches up from
    the spool. When many consoles are busy, harmless reads are first gathered in a lull.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        spool: Spool,
        health: Health,
        share: Share | None = None,
        lulls: Lulls | None = None,
    ) -> None:
        self._pipeline, self._spool, self._health, self._share = pipeline, spool, health, share
        self._lulls = lulls
        self._lull: Lull | None = None
        self._loop = asyncio.get_running_loop()
        self._has_unread: Callable[[], bool] | None = lambda: False
        self._timer: asyncio.TimerHandle | None = None
        self._catching_up: asyncio.Task[None] | None = None
        self._input_ends: deque[int] = deque()
        """Offsets at which an input ended, and which the parser has yet to reach."""
        pipeline.committer.before_commit = spool.flush
        if spool.end < pipeline.reached:  # Its end was lost, but those offsets are taken.
            spool.skip_to(pipeline.reached)
        if pipeline.offset < spool.end:
            self._fall_behind()

    @property
    def is_flooded(self) -> bool:
        """Half a spool behind although all is working: only a flood gets there, no UART does."""
        return (
            self._catching_up is not None
            and self._spool.end - self._pipeline.offset > self._spool.max_bytes // 2
            and not self._pipeline.is_stalled
        )

    def connect(self, has_unread: Callable[[], bool] | None) -> None:
        """With None, there is no telling, and so the passing of time is not taken for silence."""
        self._has_unread = has_unread
        self._set_timer()

    def feed(self, data: bytes) -> None:
        if self._share and data:
            self._share.show(data)
        if not (self._lull and self._lull.takes(data)):
            self._pass_on(data)

    async def feed_and_wait(self, data: bytes) -> None:
        """`feed` for a writer that can wait, with any amount, once the parser has caught up."""
        self._health.count_read(len(data))
        self._spool.append(data)
        try:
            await self._pipeline.feed_in_turns(data)
        except asyncio.CancelledError:
            self._fall_behind()
            raise
        self._set_timer()

    def end_input(self) -> None:
        self._pass_on()
        self._has_unread = lambda: False
        if not self._catching_up:
            self._pipeline.end_input()
        elif not self._input_ends or self._input_ends[-1] != self._spool.end:
            self._input_ends.append(self._spool.end)

    async def drain(self) -> None:
        if self._catching_up:
            await asyncio.shield(self._catching_up)

    def stop(self) -> None:
        """Parse no more. The rest stays in the spool for the next run."""
        self._pass_on()
        for pending in (self._timer, self._catching_up):
            if pending:
                pending.cancel()

    def _pass_on(self, latest: bytes = b"") -> None:
        """Spool and parse what the lull has gathered, and the latest read."""
        data, self._lull = bytes(self._lull or b"") + latest, None
        if not data:
            return
        pipeline = self._pipeline
        self._health.count_read(len(data))
        self._spool.append(data)
        # With a spool that keeps nothing, to wait for a turn would be to lose the bytes.
        can_wait = pipeline.needs_turn and self._spool.is_working
        if self._catching_up or can_wait or pipeline.committer.is_full:
            self._fall_behind()
            return
        pipeline.feed(data)
        if pipeline.deadline is not None:
            self._set_timer()
        elif self._lulls and self._lulls.allows(self._pass_on):
            self._lull = pipeline.lull()

    def _fall_behind(self) -> None:
        self._catching_up = self._catching_up or asyncio.create_task(self._catch_up())

    async def _catch_up(self) -> None:
        pipeline, ends = self._pipeline, self._input_ends
        while ends or pipeline.offset < self._spool.end:
            await pipeline.committer.wait_for_room()
            if ends and ends[0] <= pipeline.offset:
                ends.popleft()
                pipeline.end_input()
                continue
            start, data = await self._spool.read(pipeline.offset, CATCH_UP_BYTES)
            if start > pipeline.offset:
                if (unparsed := start - max(pipeline.offset, pipeline.reached)) > 0:
                    self._health.lost_bytes("spool_overrun", unparsed)
                pipeline.end_input(resume_at=start)
            await pipeline.feed_in_turns(data[: max(ends[0] - start, 0)] if ends else data)
        self._catching_up = None
        self._set_timer()

    def _set_timer(self, not_before: float = 0.0) -> None:
        deadline = self._pipeline.deadline
        # A timer that fires early sets the next, which is cheaper than moving it for each read.
        if deadline is None or (self._timer and self._timer.when() <= deadline):
            return
        if self._timer:
            self._timer.cancel()
        self._timer = self._loop.call_at(max(deadline, not_before), self._look_for_silence)

    def _look_for_silence(self) -> None:
        self._timer, now = None, self._loop.time()
        if self._catching_up or not self._has_unread:
            return
        if self._pipeline.offset >= self._spool.end and not self._has_unread():
            self._pipeline.tick(now)
        self._set_timer(not_before=now + RECHECK_S)


class ResumedStream:
    """A `BookmarkedStream`: a spooled stream that keeps its source's place with its cursor.

    Every commit saves the latest bookmark and where the spool then ended. The next run cuts the
    spool back to there, so that it and the source meet exactly. No stored crash lies beyond.
    """

    def __init__(self, pipeline: Pipeline, spool: Spool, health: Health) -> None:
        """Use `open`."""
        self._pipeline = pipeline
        self.bookmark: str | None = _Place.load(pipeline.saved_bookmark).bookmark
        self.spooled = SpooledStream(pipeline, spool, health)
        self._has_unread: Callable[[], bool] | None = None
        self.spooled.connect(None)
        pipeline.bookmark_at = lambda offset: json.dumps(_Place(spool.end, self.bookmark))

    @classmethod
    async def open(cls, pipeline: Pipeline, spool: Spool, health: Health) -> Self:
        """The stream as of the last commit."""
        await spool.rewind(_Place.load(pipeline.saved_bookmark).spool_end)
        return cls(pipeline, spool, health)

    @property
    def deadline(self) -> float | None:
        return self._pipeline.deadline

    def connect(self, has_unread: Callable[[], bool]) -> None:
        self._has_unread = has_unread
        self.spooled.connect(has_unread)

    async def feed(self, data: bytes, bookmark: str) -> None:
        await self.spooled.drain()
        committer = self._pipeline.committer
        if self.bookmark is None:  # Without one, the next run would read all history.
            committer.save_now()
        elif bookmark != self.bookmark:
            committer.save_later()
        self.bookmark = bookmark
        if data:
            await self.spooled.feed_and_wait(data)

    def silent_until(self, time: float) -> None:
        self._pipeline.tick(time)

    def end_input(self) -> None:
        self.spooled.end_input()
        self.spooled.connect(self._has_unread)

    def set_origin(self, boot_id: str | None = None, written_at: float | None = None) -> None:
        if (origin := Origin(boot_id, written_at)) != self._pipeline.origin:
            self.end_input()
            self._pipeline.origin = origin


class _Place(NamedTuple):
    spool_end: int = 0
    bookmark: str | None = None

    @classmethod
    def load(cls, saved: str | None) -> Self:
        return cls(*json.loads(saved or "[]"))


class DirectStream:
    """A `ReplayableStream`. The source keeps the bytes, so it can simply be made to wait."""

    def __init__(self, pipeline: Pipeline, health: Health) -> None:
        self._pipeline, self._health = pipeline, health

    @property
    def offset(self) -> int:
        return self._pipeline.offset

    @property
    def saved_bookmark(self) -> str | None:
        return self._pipeline.saved_bookmark

    @property
    def deadline(self) -> float | None:
        return self._pipeline.deadline

    def start(self, bookmark_at: Callable[[int], str]) -> None:
        self._pipeline.bookmark_at = bookmark_at

    def save_bookmark(self) -> None:
        self._pipeline.committer.save_now()

    async def feed(self, data: bytes) -> None:
        if data:
            self._health.count_read(len(data))
            await self._pipeline.feed_in_turns(data)

    def silent_until(self, time: float) -> None:
        self._pipeline.tick(time)

    def end_input(self, resume_at: int | None = None) -> None:
        self._pipeline.end_input(resume_at)

    def next_generation(self, offset: int = 0) -> None:
        self._pipeline.next_generation(offset)
