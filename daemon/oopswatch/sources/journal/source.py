"""Follows one machine's entries by cursor, and finds the machines of a folder."""

import asyncio
import os
from dataclasses import dataclass
from pathlib import Path

from oopswatch.sources.base import BookmarkedStream, Console, Refused
from oopswatch.sources.child import run_child
from oopswatch.sources.descriptor import has_unread
from oopswatch.sources.discovery import member_name
from oopswatch.sources.journal.entries import FIELDS, decode_entry, is_same_entry
from oopswatch.sources.journal.journalctl import query, read_lines
from oopswatch.sources.supervisor import supervise

MACHINE_ID_FILE = Path("/etc/machine-id")

MAX_HOSTS = 256
"""Each has a journalctl process."""

RESCAN_S = 30.0
"""A new host usually brings a new file, which is noticed at once. This finds the others."""

RESCAN_REST_S = 1.0

_START = "start"
"""The bookmark of a journal that has had no kernel entry yet."""

_OUTPUT = (
    "--output=json",
    f"--output-fields=MESSAGE,SYSLOG_FACILITY,_TRANSPORT,{','.join(FIELDS)}",
)


@dataclass(frozen=True, slots=True)
class JournalSource:
    """This machine's journal, or one host's entries in a folder (with no host, the nameless)."""

    folder: Path | None = None
    host: str | None = None
    path = None

    @property
    def address(self) -> str:
        return f"journal:{self.folder}#{self.host or ''}" if self.folder else "journal:"

    async def follow(self, console: Console) -> None:
        stream = await console.bookmarked(report_reboots=False)
        selection = [*_OUTPUT, *await asyncio.to_thread(self._selection)]
        # Asked even when resuming: unlike --follow, it says if the journal cannot be read.
        newest = [decode_entry(line) for line in await query(["--lines=1", *selection], 1)]
        if stream.bookmark is None:
            skipped = newest[0] if newest and console.skip_history else None
            await stream.feed(b"", skipped.cursor if skipped else _START)
        cursor = None if stream.bookmark == _START else stream.bookmark
        # --after-cursor would drop the first surviving entry if the cursor's own was vacuumed.
        start = [f"--cursor={cursor}"] if cursor else []
        async with run_child(["journalctl", "--follow", "--no-tail", *start, *selection]) as run:
            child, fd = run
            console.set_state("up")
            stream.connect(lambda: has_unread(fd))
            try:
                await self._read(fd, cursor, console, stream)
            finally:
                stream.connect(lambda: False)
            raise Refused(await child.obituary())

    def _selection(self) -> list[str]:
        # Without --merge, --follow keeps to one boot. With it, other machines' journals join in.
        selection = ["--merge", "_TRANSPORT=kernel"]
        if self.folder:
            selection.append(f"--directory={self.folder}")
        elif machine_id := _machine_id():
            selection.append(f"_MACHINE_ID={machine_id}")
        return [*selection, f"_HOSTNAME={self.host}"] if self.host else selection

    async def _read(
        self, fd: int, cursor: str | None, console: Console, stream: BookmarkedStream
    ) -> None:
        async for lines in read_lines(fd):
            entries = [entry for line in lines if (entry := decode_entry(line))]
            unreadable = len(lines) - len(entries)
            if cursor and entries:
                if is_same_entry(entries[0].cursor, cursor):
                    del entries[0]
                else:
                    console.lost_records("journal_gap")
                    stream.end_input()
                cursor = None
            ours = [each for each in entries if not self.folder or each.host == self.host]
            if unreadable := unreadable + sum(each.line is None for each in ours):
                console.lost_records("unreadable_record", unreadable)
            if ours and ours[-1].host:
                console.identify(ours[-1].host)
            if entries:
                await stream.feed(b"".join(each.line or b"" for each in ours), entries[-1].cursor)


def _machine_id() -> str | None:
    try:
        text = MACHINE_ID_FILE.read_text().strip()
    except OSError:
        return None
    return text if len(text) == 32 else None


class JournalFolder:
    """Journal files of any number of machines, as systemd-journal-remote collects them.

    Each host is followed by itself: one journalctl for all would order their entries by time, and
    pass over any that arrive late or from a slow clock.
    """

    def __init__(self, folder: Path) -> None:
        self.path = folder
        self.address = f"journal:{folder}"

    async def follow(self, console: Console) -> None:
        loop = asyncio.get_running_loop()
        followed: set[str | None] = set()
        refused: set[str | None] = set()
        found, first_scan = await self._hosts(), True
        with console.watcher.watch(self.path, entries=True) as changes:
            async with asyncio.TaskGroup() as tasks:
                while True:
                    for host in sorted(found - followed - refused, key=str):
                        if len(followed) < MAX_HOSTS:
                            followed.add(host)
                            tasks.create_task(self._follow_host(console, host, first_scan))
                        else:
                            refused.add(host)
                            console.lost_records("console_limit")
                    if first_scan:
                        console.set_state("up")
                    await changes.wait(loop.time() + RESCAN_S)
                    await asyncio.sleep(RESCAN_REST_S)  # A new file is empty at first.
                    found, first_scan = await self._rescan(console), False

    async def _rescan(self, console: Console) -> set[str | None]:
        """A failure here must not stop the hosts that are being followed."""
        try:
            found = await self._hosts()
        except (OSError, Refused) as error:
            console.set_state("down", getattr(error, "strerror", None) or str(error))
            return set()
        console.set_state("up")
        return found

    async def _hosts(self) -> set[str | None]:
        if not await asyncio.to_thread(_has_journals, self.path):
            return set()
        directory = f"--directory={self.path}"
        if lines := await query([directory, "--field=_HOSTNAME"], 4 * MAX_HOSTS):
            names = (line.decode(errors="replace") for line in lines)
            return {name for name in names if name and name.isprintable()}
        return {None} if await query([directory, "--field=_TRANSPORT"], 1) else set()

    async def _follow_host(self, parent: Console, host: str | None, preexisting: bool) -> None:
        source = JournalSource(self.path, host)
        name = member_name(parent, "journal", host or self.path.name)
        async with parent.discover(source.address, name, preexisting=preexisting) as console:
            if host:
                console.identify(host)
            await supervise(source, console)


def _has_journals(folder: Path) -> bool:
    """Raises if the folder cannot be listed. journalctl also looks one level down."""
    os.listdir(folder)  # noqa: PTH208 (Path.glob hides errors)
    return any(any(folder.glob(pattern)) for pattern in ("*.journal*", "*/*.journal*"))
