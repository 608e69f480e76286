"""`host:`, this machine: its kernel log, earlier boots' dumps, and how the last boot ended."""

import asyncio
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from oopswatch.sources import kmsg
from oopswatch.sources.base import Console, LiveStream, Refused
from oopswatch.sources.discovery import discovered_name, follow_discovered
from oopswatch.sources.journal import local as journal
from oopswatch.sources.journal.source import JournalSource
from oopswatch.sources.pstore import source as pstore
from oopswatch.sources.supervisor import supervise
from oopswatch.sources.threads import in_thread

KDUMP_FOLDER = Path("/var/crash")

COPIES = Path("/run/oopswatch-dumps")
"""Only root can read dumps, so the systemd unit copies them to here, with their paths."""

PSTORE_BACKEND_FILE = Path("/sys/module/pstore/parameters/backend")
KDUMP_LOADED_FILE = Path("/sys/kernel/kexec_crash_loaded")

NO_TRACE = (
    "A panic would leave no report, and show only as an unexpected reboot: "
    "set up kdump or a pstore backend, or send netconsole to another machine"
)

RECHECK_S = 10.0
"""kdump is usually armed after the daemon has started."""


class _WatchedBoot(msgspec.Struct):
    """The boot in which the source last ran."""

    id: str
    kernel: str
    dumps: list[str]
    """The digests of those that were there when it began."""
    was_stopped: bool = False
    """Whether the source was stopped in it, as a shutdown does."""


class HostSource:
    """Its console is the kernel's log. pstore and kdump are two more, of the same machine."""

    address = "host:"
    path = None

    async def follow(self, console: Console) -> None:
        stream = await console.live(bookmarked=True)
        journal_host = await journal.host_name()
        name = journal_host or os.uname().nodename
        console.identify(name, kernel=os.uname().release)
        dumps = await in_thread(_dump_sources, name)
        boot = await _begin_boot(console, stream, dumps, has_journal=bool(journal_host))
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(_warn_while_panics_leave_no_trace(console))
                for each in dumps:
                    own_name = discovered_name(console, *each.address.split(":"))
                    tasks.create_task(follow_discovered(console, each, own_name))
                await supervise(_KernelLog(name), console)
        finally:
            _save(console, msgspec.structs.replace(boot, was_stopped=True))


@dataclass(frozen=True, slots=True)
class _KernelLog:
    """The journal, or else kmsg. While neither can be read, the dumps still are."""

    host: str
    address = "host:"
    path = None

    async def follow(self, console: Console) -> None:
        stream = await console.live(bookmarked=True)
        # A journal that appears later would have all of kmsg's records again.
        if not kmsg.is_bookmark(stream.bookmark) and await journal.host_name():
            return await JournalSource().follow(console)
        try:
            return await kmsg.KmsgSource(host=self.host).follow(console)
        except FileNotFoundError as error:
            raise Refused(f"No journal can be read, and there is no {kmsg.DEVICE}") from error


def _dump_sources(host: str) -> list[pstore.DumpSource]:
    def readable(*folders: Path) -> tuple[Path, ...]:
        if os.geteuid() == 0 or not os.access(COPIES, os.R_OK):
            return folders
        return tuple(COPIES / folder.relative_to("/") for folder in folders)

    return [
        pstore.DumpSource("host:pstore", readable(*pstore.FOLDERS), host, is_optional=True),
        pstore.DumpSource("host:kdump", readable(KDUMP_FOLDER), host, is_optional=True, kdump=True),
    ]


async def _begin_boot(
    console: Console, stream: LiveStream, sources: list[pstore.DumpSource], *, has_journal: bool
) -> _WatchedBoot:
    """Save that this boot is watched. First report the last one, if it ended without a word."""
    state = await console.load_state()
    last = msgspec.json.decode(state, type=_WatchedBoot) if state else None
    boot_id = await in_thread(kmsg.current_boot_id)
    if last and last.id == boot_id:
        return _save(console, msgspec.structs.replace(last, was_stopped=False))
    dumps = [digest for source in sources for digest in await in_thread(source.digests)]
    if last and set(dumps) <= set(last.dumps):
        ending = await journal.ending_of(last.id) if has_journal else None
        if not (ending.has_shutdown if ending else last.was_stopped):
            await stream.report_reboot(last.id, last.kernel, ending and ending.last_lines)
    return _save(console, _WatchedBoot(boot_id, os.uname().release, dumps))


def _save(console: Console, boot: _WatchedBoot) -> _WatchedBoot:
    console.save_state(msgspec.json.encode(boot).decode())
    return boot


async def _warn_while_panics_leave_no_trace(console: Console) -> None:
    while True:
        console.set_caution(None if await in_thread(_keeps_panics) else NO_TRACE)
        await console.clock.sleep(RECHECK_S)


def _keeps_panics() -> bool:
    for file in (PSTORE_BACKEND_FILE, KDUMP_LOADED_FILE):
        with suppress(OSError):
            if file.read_text().strip() not in ("", "0", "(null)"):
                return True
    return False
