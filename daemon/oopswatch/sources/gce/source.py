"""Follows one instance, or each running instance of a project or zone as they come and go."""

import asyncio
from dataclasses import dataclass, replace

from oopswatch.sources.base import Console, SourceError
from oopswatch.sources.discovery import DiscoveredConsoles, discovered_name
from oopswatch.sources.gce.api import ComputeApi
from oopswatch.sources.gce.instance import InstancePoller
from oopswatch.sources.gce.settings import GceSettings
from oopswatch.sources.supervisor import supervise

RELIST_S = 15.0
"""A new instance is read from its first byte, so this delays its crashes but loses none."""

MAX_INSTANCES = 10_000


@dataclass(frozen=True, slots=True)
class GceSource:
    """One instance, or all the instances that match."""

    settings: GceSettings
    path = None

    @property
    def address(self) -> str:
        return self.settings.address

    async def follow(self, console: Console) -> None:
        async with ComputeApi(self.settings, console.clock) as api:  # Retries keep its token.
            if self.settings.instance:
                await supervise(InstancePoller(self.settings, api, console.clock), console)
            else:
                await _follow_all(self.settings, api, console)


async def _follow_all(settings: GceSettings, api: ComputeApi, console: Console) -> None:
    """List the instances until cancelled. A listing that fails leaves the consoles as they are."""
    pollers: dict[str, InstancePoller] = {}
    first_listing = True
    async with asyncio.TaskGroup() as tasks:
        consoles = DiscoveredConsoles(console, tasks, MAX_INSTANCES)
        while True:
            try:
                instances, unreachable_zones = await api.list_instances()
            except SourceError as error:
                console.set_state("down", str(error))
            else:
                running = {f"{vm.zone}/{vm.name}": vm for vm in instances if vm.has_console}
                pollers = {key: pollers[key] for key in consoles.keys}
                for key, poller in pollers.items():
                    poller.is_listed = key in running or poller.zone in unreachable_zones
                for key in consoles.admit(running.keys()):
                    vm = running[key]
                    one = replace(settings, zone=vm.zone, instance=vm.name, labels=())
                    pollers[key] = InstancePoller(one, api, console.clock)
                    name = (
                        discovered_name(console, "gce", vm.name)
                        if console.configured_name
                        else one.address
                    )
                    consoles.start(key, pollers[key], name, preexisting=first_listing)
                if zones := ", ".join(sorted(unreachable_zones)):
                    console.set_state("down", f"New instances cannot be listed in {zones}")
                else:
                    consoles.update_state()
                first_listing = False
            await console.clock.sleep(RELIST_S)
