"""Polls one instance's serial port."""

from contextlib import suppress

from oopswatch.runtime.clock import Clock
from oopswatch.sources.base import Console, Disconnected, LiveStream, SourceError
from oopswatch.sources.gce.api import ComputeApi, RateLimited, SerialOutput
from oopswatch.sources.gce.settings import GceSettings

QUICKEST_RESTART_S = 10.0
"""No stop and start fits between two replies that are closer than this."""

POLLS_PER_CHECK = 15
"""Polls between look-ups of the run. The reply to an earlier run's offset is not documented."""

OUTAGE_S = 30.0
"""When polls have failed for this long, an open report is emitted without its rest."""

LARGE_REPLY_BYTES = 8 * 1024
"""The API cuts long output at a size that is not documented, so after this much more may wait."""

MAX_FINAL_POLLS = 128
"""Enough for the 1 MB that Google keeps. An instance that left the listing may still print."""


class InstancePoller:
    """The `Source` for one instance. Its bookmark is the instance's run and the next offset."""

    path = None

    def __init__(self, settings: GceSettings, api: ComputeApi, clock: Clock) -> None:
        assert settings.zone and settings.instance
        self.address = settings.address
        self.is_listed = True
        """Once this is false, the poller reads what is left and ends."""
        self._api, self._poll_s = api, settings.poll_s
        self.zone, self._name = settings.zone, settings.instance
        self._clock = clock
        self._run = ""
        self._polls_until_check = 0
        self._answered_at = self._run_known_at = self._clock.monotonic()

    async def follow(self, console: Console) -> None:
        console.identify(self._name)
        stream = await console.live(bookmarked=True, report_reboots=True)
        while self.is_listed:
            try:
                size = await self._poll(console, stream)
            except SourceError as error:
                self._note_failure(error, stream)
                raise
            console.set_state("up")
            if size < LARGE_REPLY_BYTES:
                await self._clock.sleep(self._poll_s)
        with suppress(SourceError):
            for _ in range(MAX_FINAL_POLLS):
                if not await self._poll(console, stream):
                    break
        stream.end_input()

    def _note_failure(self, error: SourceError, stream: LiveStream) -> None:
        if not isinstance(error, RateLimited):
            self._polls_until_check = 0
        if isinstance(error, Disconnected):
            stream.end_input()
        elif self._clock.monotonic() - self._answered_at >= OUTAGE_S:
            stream.silent_until(self._clock.monotonic())

    async def _poll(self, console: Console, stream: LiveStream) -> int:
        """Feed the next output, and return its size in bytes."""
        if self._polls_until_check <= 0:
            await self._check_run(stream)
        self._polls_until_check -= 1
        if stream.bookmark is None and console.skip_history:
            end = await self._api.output(self.zone, self._name, -1)
            await stream.feed(b"", f"{self._run} {end.next}")
            return 0
        run, _, offset = (stream.bookmark or "").rpartition(" ")
        if run != self._run:
            stream.end_input()
        start, asked_at = int(offset) if run == self._run else 0, self._clock.monotonic()
        output = await self._api.output(self.zone, self._name, start)
        self._answered_at = self._clock.monotonic()
        if await self._has_restarted(output, start):
            stream.end_input()
            await stream.feed(b"", f"{self._run} 0")
            return 0
        await self._feed(output, start, console, stream)
        if (size := output.next - output.start) < LARGE_REPLY_BYTES:
            stream.silent_until(asked_at)
        return size

    async def _check_run(self, stream: LiveStream) -> None:
        try:
            await self._look_up_run()
        except Disconnected:
            if stream.bookmark is None:  # It has no history to skip when it starts.
                await stream.feed(b"", "stopped 0")
            raise

    async def _look_up_run(self) -> None:
        self._polls_until_check = 0  # If the look-up fails, the next poll repeats it.
        instance = await self._api.instance(self.zone, self._name)
        if not instance.has_console:
            raise Disconnected(f"The instance is {instance.status.lower()}")
        self._run, self._polls_until_check = instance.run, POLLS_PER_CHECK
        self._run_known_at = self._clock.monotonic()

    async def _has_restarted(self, output: SerialOutput, start: int) -> bool:
        """Whether `output` is of a later run than the one that `start` counts in."""
        polled_run, went_back = self._run, output.next < start
        if not went_back and self._clock.monotonic() - self._run_known_at <= QUICKEST_RESTART_S:
            self._run_known_at = self._clock.monotonic()
        elif went_back or output.contents:
            with suppress(Disconnected):  # It has stopped, so the output is of the polled run.
                await self._look_up_run()
        return went_back or self._run != polled_run

    async def _feed(
        self, output: SerialOutput, start: int, console: Console, stream: LiveStream
    ) -> None:
        if output.start > start:
            if stream.bookmark is not None:
                console.lost("gce_gap", output.start - start)
            stream.end_input()
        if (bookmark := f"{self._run} {output.next}") != stream.bookmark:
            await stream.feed(output.contents.encode(errors="replace"), bookmark)
