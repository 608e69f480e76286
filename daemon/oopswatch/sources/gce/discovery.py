"""Keeps a console for each running instance that matches, as they come and go."""

import asyncio
from dataclasses import replace

from oopswatch.sources.base import Console, SourceError
from oopswatch.sources.discovery import member_name
from oopswatch.sources.gce.api import ComputeApi, Listing
from oopswatch.sources.gce.instance import InstancePoller
from oopswatch.sources.gce.settings import GceSettings
from oopswatch.sources.supervisor import supervise

RELIST_S = 15.0
"""A new instance is read from its first byte, so this delays its crashes but loses none."""

MAX_INSTANCES = 10_000

_Key = tuple[str, str]
"""A zone and a name."""


class Fleet:
    """The instances of a project or zone."""

    def __init__(self, settings: GceSettings, api: ComputeApi, console: Console) -> None:
        self._settings, self._api, self._console = settings, api, console
        self._members: dict[_Key, InstancePoller] = {}
        self._refused: set[_Key] = set()

    async def follow(self) -> None:
        """List them again and again. A listing that fails leaves the consoles as they are."""
        first_listing = True
        async with asyncio.TaskGroup() as tasks:
            while True:
                try:
                    listing = await self._api.listing()
                except SourceError as error:
                    self._console.set_state("down", str(error))
                else:
                    for key in self._update(listing):
                        tasks.create_task(self._follow_member(key, first_listing))
                    self._console.set_state("up")
                    first_listing = False
                await asyncio.sleep(RELIST_S)

    def _update(self, listing: Listing) -> list[_Key]:
        """Dismiss the members that have left, and return those that have joined."""
        running = {(each.zone, each.name) for each in listing.instances if each.has_console}
        for key, member in self._members.items():
            member.is_wanted = key in running or key[0] in listing.unreachable_zones
        new, room = sorted(running - self._members.keys()), MAX_INSTANCES - len(self._members)
        if newly_refused := set(new[room:]) - self._refused:
            self._console.lost_records("console_limit", len(newly_refused))
        self._refused = set(new[room:])
        for zone, name in new[:room]:
            settings = replace(self._settings, zone=zone, instance=name, labels=())
            self._members[zone, name] = InstancePoller(settings, self._api)
        return new[:room]

    async def _follow_member(self, key: _Key, preexisting: bool) -> None:
        member, parent = self._members[key], self._console
        machine = key[1] if parent.settings.name else member.address.removeprefix("gce:")
        name = member_name(parent, "gce", machine)
        try:
            async with parent.discover(member.address, name, preexisting=preexisting) as console:
                await supervise(member, console)
        finally:
            del self._members[key]
