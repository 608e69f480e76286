"""Reads one machine's kernel entries, boot by boot where their clocks are out of order."""

import asyncio
import re
from collections.abc import Sequence

from oopswatch.runtime.tasks import in_background
from oopswatch.sources.base import Console, LiveStream
from oopswatch.sources.descriptor import has_unread
from oopswatch.sources.journal import journalctl
from oopswatch.sources.journal.entries import KERNEL_AS_JSON, boot_of, decode_entry, is_same_entry
from oopswatch.sources.journal.place import JournalPlace

MAX_BOOTS = 20_000
"""In one journal or folder. As many still fit on a command line."""


class BootList:
    """The ids of a journal's boots, whichever machines they are of."""

    def __init__(self, *where: str) -> None:
        self._where, self.ids = where, frozenset[str]()
        self.changed = asyncio.Event()
        """Set, and replaced, when `ids` changes."""

    async def refresh(self) -> None:
        """Ask journalctl."""
        lines = await journalctl.query(["--field=_BOOT_ID", "--merge", *self._where], MAX_BOOTS)
        ids = frozenset(line.decode() for line in lines if re.fullmatch(rb"[0-9a-f]{32}", line))
        if ids != self.ids:
            self.changed.set()
            self.ids, self.changed = ids, asyncio.Event()


class JournalReader:
    """Feeds a stream the entries that `machine`, some arguments of journalctl, selects."""

    def __init__(
        self,
        machine: Sequence[str],
        boots: BootList,
        console: Console,
        stream: LiveStream,
        *,
        is_nameless: bool,
    ) -> None:
        """With `is_nameless`, it takes only the entries that name no host."""
        self._selection, self._boots = [*KERNEL_AS_JSON, *machine], boots
        self._console, self._stream, self._is_nameless = console, stream, is_nameless
        self._place = JournalPlace(stream.bookmark)

    async def follow(self) -> None:
        """Read until journalctl fails."""
        place = self._place
        if self._stream.bookmark is None:
            if self._console.skip_history and (newest := await self._cursor_at("--lines=1")):
                place.pass_over(self._boots.ids)
                place.advance(newest)
            await self._stream.feed(b"", place.bookmark)
        while True:
            changed = self._boots.changed
            await self._catch_up()
            await self._follow_until_a_boot_is_missed(changed)

    async def _catch_up(self) -> None:
        place, ids = self._place, self._boots.ids
        for boot, cursor in list(place.cursors.items()):
            only = [f"_BOOT_ID={boot}"] if place.is_complete else []
            if boot and boot not in ids and not await self._cursor_at(f"_BOOT_ID={boot}"):
                # Entries leave oldest first, so all that remain are new.
                self._note_gap(cursor)
                del place.cursors[boot]
            elif boot:
                await self._read_to_end(cursor, *only)
                place.pass_over(() if place.is_complete else ids)
        place.is_complete = True
        while boot := await self._first_unread_boot():
            await self._read_to_end(None, f"_BOOT_ID={boot}")
            place.pass_over([boot])
        place.keep_only(self._boots.ids)

    async def _follow_until_a_boot_is_missed(self, changed: asyncio.Event) -> None:
        """Follow all boots if the latest is last by its clock too, and else that one alone."""
        cursor = self._place.latest
        boot = cursor and boot_of(cursor)
        is_behind = boot and boot_of(await self._cursor_at("--lines=1") or "") != boot
        arguments = ["--follow", "--no-tail", *([f"_BOOT_ID={boot}"] if is_behind else [])]

        async def read() -> None:
            async with journalctl.run([*arguments, *self._from(cursor)]) as (process, fd):
                self._console.set_state("up")
                with self._stream.connected(lambda: has_unread(fd)):
                    await self._read(fd, cursor)
                raise await journalctl.failure(process)

        try:
            async with in_background(read()):
                while await changed.wait():
                    changed = self._boots.changed
                    if await self._first_unread_boot():
                        return
        except ExceptionGroup as failed:
            raise failed.exceptions[0] from None

    async def _first_unread_boot(self) -> str | None:
        matches = [f"_BOOT_ID={boot}" for boot in self._place.unread(self._boots.ids)]
        return boot_of(await self._cursor_at(*matches) or "") if matches else None

    async def _cursor_at(self, *arguments: str) -> str | None:
        """The cursor of the first entry that journalctl prints."""
        async with journalctl.run([*arguments, *self._selection]) as (process, fd):
            async for lines in journalctl.read_lines(fd):
                if entry := next(filter(None, map(decode_entry, lines)), None):
                    return entry.cursor
            await journalctl.check(process)
        return None

    async def _read_to_end(self, cursor: str | None, *matches: str) -> None:
        async with journalctl.run([*matches, *self._from(cursor)]) as (process, fd):
            await self._read(fd, cursor)
            await journalctl.check(process)

    def _from(self, cursor: str | None) -> list[str]:
        # --after-cursor would drop the first surviving entry if the cursor's own was vacuumed.
        return [*([f"--cursor={cursor}"] if cursor else []), *self._selection]

    async def _read(self, fd: int, cursor: str | None) -> None:
        """Feed the entries. The first should be the one at `cursor`, which was read before."""
        console, place = self._console, self._place
        async for lines in journalctl.read_lines(fd):
            entries = [entry for line in lines if (entry := decode_entry(line))]
            unreadable = len(lines) - len(entries)
            if cursor and entries:
                if is_same_entry(entries[0].cursor, cursor):
                    del entries[0]
                else:
                    self._note_gap(cursor)
                cursor = None
            entries = [each for each in entries if not place.is_closed(boot_of(each.cursor))]
            ours = [each for each in entries if not (self._is_nameless and each.host)]
            if unreadable := unreadable + sum(each.line is None for each in ours):
                console.lost("unreadable_record", unreadable)
            for last in {boot_of(each.cursor): each.cursor for each in entries}.values():
                place.advance(last)
            if entries:
                await self._stream.feed(b"".join(each.line or b"" for each in ours), place.bookmark)

    def _note_gap(self, cursor: str) -> None:
        if cursor == self._place.latest:
            self._console.lost("journal_gap")
            self._stream.end_input()
