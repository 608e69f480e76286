"""Polls one instance's serial port."""

import asyncio
from contextlib import suppress

from oopswatch.sources.base import BookmarkedStream, Console, Disconnected, SourceError
from oopswatch.sources.gce.api import ComputeApi, Output, RateLimited
from oopswatch.sources.gce.settings import GceSettings

QUICKEST_RESTART_S = 10.0
"""No stop and start fits between two replies that are closer than this."""

POLLS_PER_CHECK = 15
"""What the API says to an offset from an earlier run is not documented, so runs are looked up."""

OUTAGE_S = 30.0
"""When polls have failed for this long, a crash is told without waiting for the rest of it."""


class InstancePoller:
    """A `Source`. Its bookmark is the instance's run and the API's next offset in it."""

    path = None

    def __init__(self, settings: GceSettings, api: ComputeApi) -> None:
        assert settings.zone and settings.instance
        self.address = settings.address
        self.is_wanted = True
        """Once this is false, it ends after one more poll."""
        self._api, self._poll_s = api, settings.poll_s
        self._zone, self._name = settings.zone, settings.instance
        self._loop = asyncio.get_running_loop()
        self._run = ""
        self._polls_until_check = 0
        self._answered_at = self._run_known_at = self._loop.time()

    async def follow(self, console: Console) -> None:
        console.identify(self._name)
        stream = await console.bookmarked(report_reboots=True)
        while True:
            is_last = not self.is_wanted
            try:
                await self._poll(console, stream)
            except SourceError as error:
                self._note_failure(error, stream)
                if not is_last:
                    raise
            if is_last:
                stream.end_input()
                return
            console.set_state("up")
            await asyncio.sleep(self._poll_s)

    def _note_failure(self, error: SourceError, stream: BookmarkedStream) -> None:
        if not isinstance(error, RateLimited):
            self._polls_until_check = 0
        if isinstance(error, Disconnected):
            stream.end_input()
        elif self._loop.time() - self._answered_at >= OUTAGE_S:
            stream.silent_until(self._loop.time())

    async def _poll(self, console: Console, stream: BookmarkedStream) -> None:
        if self._polls_until_check <= 0:
            await self._check_run(stream)
        self._polls_until_check -= 1
        if stream.bookmark is None and console.skip_history:
            end = await self._api.output(self._zone, self._name, -1)
            await stream.feed(b"", f"{self._run} {end.next}")
            return
        run, _, offset = (stream.bookmark or "").rpartition(" ")
        if run != self._run:
            stream.end_input()
        start, asked_at = int(offset) if run == self._run else 0, self._loop.time()
        output = await self._api.output(self._zone, self._name, start)
        self._answered_at = self._loop.time()
        if await self._has_restarted(output, start):
            stream.end_input()
            await stream.feed(b"", f"{self._run} 0")
        else:
            await self._feed(output, start, console, stream)
            stream.silent_until(asked_at)

    async def _check_run(self, stream: BookmarkedStream) -> None:
        try:
            await self._look_up_run()
        except Disconnected:
            if stream.bookmark is None:  # So it has no history: all that it prints will be new.
                await stream.feed(b"", "stopped 0")
            raise

    async def _look_up_run(self) -> None:
        self._polls_until_check = 0  # Should this fail, it is the next thing to do.
        instance = await self._api.instance(self._zone, self._name)
        if not instance.has_console:
            raise Disconnected(f"The instance is {instance.status.lower()}")
        self._run, self._polls_until_check = instance.run, POLLS_PER_CHECK
        self._run_known_at = self._loop.time()

    async def _has_restarted(self, output: Output, start: int) -> bool:
        """Whether `output` is of a later run than the one that `start` counts in."""
        polled_run, went_back = self._run, output.next < start
        if not went_back and self._loop.time() - self._run_known_at <= QUICKEST_RESTART_S:
            self._run_known_at = self._loop.time()
        elif went_back or output.contents:
            with suppress(Disconnected):  # These are its last words, then.
                await self._look_up_run()
        return went_back or self._run != polled_run

    async def _feed(
        self, output: Output, start: int, console: Console, stream: BookmarkedStream
    ) -> None:
        if output.start > start:
            if stream.bookmark is not None:
                console.lost_bytes("gce_gap", output.start - start)
            stream.end_input()
        if (bookmark := f"{self._run} {output.next}") != stream.bookmark:
            await stream.feed(output.contents.encode(errors="replace"), bookmark)
