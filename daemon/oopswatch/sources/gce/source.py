"""One `gce:` SOURCE string at work."""

from dataclasses import dataclass

from oopswatch.sources.base import Console
from oopswatch.sources.gce.settings import GceSettings
from oopswatch.sources.supervisor import supervise


@dataclass(frozen=True, slots=True)
class GceSource:
    """One instance, or all that match."""

    settings: GceSettings
    path = None

    @property
    def address(self) -> str:
        return self.settings.address

    async def follow(self, console: Console) -> None:
        # aiohttp is slow to import, and checking a configuration does not need it.
        from oopswatch.sources.gce.api import ComputeApi
        from oopswatch.sources.gce.discovery import Fleet
        from oopswatch.sources.gce.instance import InstancePoller

        async with ComputeApi(self.settings) as api:  # Its token outlasts each retry.
            if self.settings.instance:
                await supervise(InstancePoller(self.settings, api), console)
            else:
                await Fleet(self.settings, api, console).follow()
