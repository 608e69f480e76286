"""This machine's journal, and the machines in a folder of journals."""

import asyncio
import os
from dataclasses import dataclass
from pathlib import Path

from oopswatch.sources.base import Console, Refused
from oopswatch.sources.discovery import DiscoveredConsoles, discovered_name
from oopswatch.sources.journal import journalctl, local
from oopswatch.sources.journal.reader import BootList, JournalReader
from oopswatch.sources.threads import in_thread

MAX_HOSTS = 256
"""Each host has a journalctl process."""

RESCAN_S = 30.0
"""A new host usually brings a new file, which is noticed at once. A rescan finds the others."""

NEW_FILE_WAIT_S = 1.0
"""A new journal file is empty at first."""


@dataclass(frozen=True, slots=True)
class JournalSource:
    """This machine's journal, or one host's entries in a folder."""

    folder: Path | None = None
    host: str | None = None
    """None in a folder stands for the entries that name no host."""
    boots: BootList | None = None
    """The folder's, which whoever found the host keeps current."""
    path = None

    @property
    def address(self) -> str:
        return f"journal:{self.folder}#{self.host or ''}" if self.folder else "journal:"

    async def follow(self, console: Console) -> None:
        if self.host:
            console.identify(self.host)
        stream = await console.live(bookmarked=True)
        if self.folder:
            machine = ["--merge", f"--directory={self.folder}"]
            machine += [f"_HOSTNAME={self.host}"] if self.host else []
        else:
            machine, system = await local.selection(), os.uname()
            console.identify(await local.host_name() or system.nodename, kernel=system.release)
        await self._check_access(machine)
        if not (boots := self.boots):  # This machine gets no new boot while the daemon runs.
            await (boots := BootList()).refresh()
        is_nameless = bool(self.folder and not self.host)
        await JournalReader(machine, boots, console, stream, is_nameless=is_nameless).follow()

    async def _check_access(self, machine: list[str]) -> None:
        """Raise if no entry would be seen. Only the default output format reveals that."""
        newest = await journalctl.query(["--lines=1", *machine])
        if newest == [b"-- No entries --"] and not self.folder:
            raise Refused(
                "The journal has no entry of this machine; in a container, mount the host's "
                f"{local.MACHINE_ID_FILE} too"
            )


class JournalFolderSource:
    """Journal files of any number of machines, as systemd-journal-remote collects them.

    Each host is followed by itself: one journalctl for all would order their entries by time, and
    skip any that arrive late or from a slow clock.
    """

    def __init__(self, folder: Path) -> None:
        self.path = folder
        self.address = f"journal:{folder}"
        self._boots = BootList(f"--directory={folder}")

    async def follow(self, console: Console) -> None:
        hosts = await self._hosts()
        with console.watcher.watch(self.path, entries=True) as changes:
            async with asyncio.TaskGroup() as tasks:
                consoles = DiscoveredConsoles(console, tasks, MAX_HOSTS)
                self._start(hosts, console, consoles, preexisting=True)
                while True:
                    await changes.wait(console.clock.monotonic() + RESCAN_S)
                    await console.clock.sleep(NEW_FILE_WAIT_S)
                    try:
                        self._start(await self._hosts(), console, consoles, preexisting=False)
                    except (OSError, Refused) as error:  # The known hosts are still followed.
                        console.set_state("down", getattr(error, "strerror", None) or str(error))

    def _start(
        self, hosts: set[str], parent: Console, consoles: DiscoveredConsoles, *, preexisting: bool
    ) -> None:
        for host in consoles.admit(hosts):
            source = JournalSource(self.path, host or None, self._boots)
            name = discovered_name(parent, "journal", host or self.path.name)
            consoles.start(host, source, name, preexisting=preexisting)
        consoles.update_state()

    async def _hosts(self) -> set[str]:
        """The host names in the folder, or one empty name if no entry has any."""
        if not await in_thread(_has_journals, self.path):
            return set()
        directory = f"--directory={self.path}"
        await self._boots.refresh()
        if lines := await journalctl.query([directory, "--field=_HOSTNAME"], 4 * MAX_HOSTS):
            names = (line.decode(errors="replace") for line in lines)
            return {name for name in names if name and name.isprintable()}
        if await journalctl.query([directory, "--field=_TRANSPORT"]):
            return {""}
        raise Refused("Its journal files are empty or damaged; `journalctl --verify` says which")


def _has_journals(folder: Path) -> bool:
    """Whether journalctl would find files, in the folder or one level down."""
    os.listdir(folder)  # noqa: PTH208 (this raises the errors that Path.glob hides)
    return any(any(folder.glob(pattern)) for pattern in ("*.journal*", "*/*.journal*"))
