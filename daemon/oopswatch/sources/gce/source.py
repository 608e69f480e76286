"""The `gce:` source."""

from dataclasses import dataclass

from oopswatch.sources.base import Console
from oopswatch.sources.gce.settings import GceSettings
from oopswatch.sources.supervisor import supervise


@dataclass(frozen=True, slots=True)
class GceSource:
    """Follows one instance, or all the instances that match."""

    settings: GceSettings
    path = None
    can_share = False

    @property
    def address(self) -> str:
        return self.settings.address

    async def follow(self, console: Console) -> None:
        # aiohttp is slow to import, and checking a configuration does not need it.
        from oopswatch.sources.gce.api import ComputeApi
        from oopswatch.sources.gce.discovery import follow_instances
        from oopswatch.sources.gce.instance import InstancePoller

        async with ComputeApi(self.settings, console.clock) as api:  # Retries keep its token.
            if self.settings.instance:
                await supervise(InstancePoller(self.settings, api, console.clock), console)
            else:
                await follow_instances(self.settings, api, console)
