"""A source that knows only its own bookmarks loses nothing and repeats nothing."""

import asyncio
import shutil

import pytest

from oopswatch.intake import intake
from tests.support.intake import CHATTER, halves, intake_rig, warning
from tests.support.waiting import eventually


class Ledger:
    """Numbered entries, read by polling."""

    address, path = "ledger:", None

    def __init__(self):
        self.entries, self.boot_id, self.is_polling = [], None, True
        self.stream = self.resumed_at = None

    async def follow(self, console):
        console.identify("db1")
        stream = self.stream = await console.live(bookmarked=True)
        self.resumed_at = int(stream.bookmark or 0)
        console.set_state("up")
        while True:
            stream.set_origin(self.boot_id)
            done = int(stream.bookmark or 0)
            if done < len(self.entries) or stream.bookmark is None:
                await stream.feed(b"".join(self.entries[done:]), str(len(self.entries)))
            elif self.is_polling:
                stream.silent_until(console.clock.monotonic())
            await asyncio.sleep(0.01)

    async def add(self, *entries):
        self.entries += entries
        await eventually(lambda: self.stream.bookmark == str(len(self.entries)))


@pytest.fixture
def ledger(monkeypatch):
    ledger = Ledger()
    monkeypatch.setattr(intake, "parse_source", lambda text: ledger)
    return ledger


async def test_a_report_split_by_a_restart_is_whole_though_its_start_is_gone(rig, ledger):
    head, tail = halves("split")
    ledger.is_polling = False
    await rig.start("-")
    await ledger.add(CHATTER, head)
    await rig.stop()

    ledger.entries[:], ledger.is_polling = [b"", b"", tail], True
    await rig.start("-")
    await rig.expect("split")
    assert ledger.resumed_at == 2
    assert [frame.function for frame in rig.crashes[0].frames] == ["lab_write", "vfs_write"]


async def test_what_was_spooled_but_not_committed_is_not_taken_twice(rig, ledger, tmp_path):
    await rig.start("-")
    await ledger.add(warning("first"))
    await rig.expect("first")
    await rig.stop()
    killed = shutil.copytree(rig.folder, tmp_path / "killed", ignore=lambda *_: ["spool"])
    await rig.start("-")
    await ledger.add(warning("second"))
    await rig.stop()
    shutil.copytree(rig.folder / "spool", killed / "spool")

    async with intake_rig(killed) as again:
        await again.start("-")
        await ledger.add(warning("third"))
        await again.expect("second", "third")
    assert ledger.resumed_at == 1
    spooled = b"".join(path.read_bytes() for path in sorted(killed.glob("spool/*/*.log")))
    assert spooled == b"".join(ledger.entries)


async def test_time_between_polls_is_not_silence(rig, ledger):
    head, tail = halves("slow")
    ledger.is_polling = False
    await rig.start("-")
    await ledger.add(head)
    rig.clock.skip(60)
    await ledger.add(tail)
    ledger.is_polling = True
    await rig.expect("slow")
    assert rig.crashes[0].revision == 0


async def test_a_crash_keeps_the_boot_and_host_that_it_came_from(rig, ledger):
    ledger.boot_id, ledger.is_polling = "old", False
    await rig.start("-")
    await ledger.add(warning("before"))
    await rig.stop()

    ledger.boot_id, ledger.is_polling = "new", True
    await rig.start("-")
    await ledger.add(warning("after"))
    await rig.expect("before", "after")
    assert [(each.boot_id, each.host) for each in rig.crashes] == [("old", "db1"), ("new", "db1")]
