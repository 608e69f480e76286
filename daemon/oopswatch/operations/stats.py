"""What a person may ask about all crashes together."""

from dataclasses import dataclass

from oopswatch.operations.storage import Storage
from oopswatch.runtime.clock import Clock
from oopswatch.store.queries import stats
from oopswatch.store.queries.breakdowns import Period
from oopswatch.store.queries.filters import ANY, Filter


@dataclass(frozen=True, slots=True)
class Stats:
    """Rates and comparisons."""

    _store: Storage
    _clock: Clock

    async def rates(self, by: str, within: Filter) -> list[stats.Rate]:
        """Crashes by `kernel`, `machine`, `subsystem` or a label's name, the highest rate first."""
        return await self._store.read(stats.rates, by, within)

    async def compare(self, old: str, new: str, within: Filter = ANY) -> stats.Comparison:
        """Two kernel releases side by side, on the filter's console and labels."""
        return await self._store.read(stats.compare, old, new, within)

    async def suspect_machines(self) -> list[stats.Suspect]:
        """The machines that are likely to have bad hardware."""
        return await self._store.read(stats.suspect_machines)

    async def activity(self) -> list[Period]:
        """All crashes on each of the last 30 days."""
        return await self._store.read(stats.activity, self._clock.now())

    async def kernels(self) -> list[str]:
        """The releases that `compare` can take, the newest first."""
        return await self._store.read(stats.kernels)

    async def dimensions(self) -> list[str]:
        """What `rates` can count by."""
        labels = await self._store.read(stats.label_names)
        return list(dict.fromkeys([*stats.DIMENSIONS, *labels]))
