import os
import zlib

import pytest

from oopswatch.sources.pstore import source as pstore
from oopswatch.sources.pstore.dumps import MAX_PART_BYTES
from tests.support.intake import CHATTER, warning
from tests.support.printk import stamped

WRITTEN_AT = 1_700_000_000
PANIC = b"Kernel panic - not syncing: panic_on_warn set ...\nKernel Offset: disabled\n"


@pytest.fixture
def folders(tmp_path, monkeypatch):
    folders = (tmp_path / "sys", tmp_path / "archive")
    folders[0].mkdir()
    monkeypatch.setattr(pstore, "FOLDERS", folders)
    return folders


def write(path, content, written_at=WRITTEN_AT):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    os.utime(path, (written_at, written_at))


def write_efi(folder, text, reason=b"Panic", count=1, written_at=WRITTEN_AT):
    """One line a part, the newest first."""
    for part, line in enumerate(reversed(text.splitlines(keepends=True)), 1):
        name = f"dmesg-efi-{(written_at * 100 + part) * 1000 + count}"
        write(folder / name, b"%b#%d Part%d\n%b" % (reason, count, part, line), written_at)


async def test_a_crash_found_at_the_first_start_is_stored_with_its_parts_in_order(rig, folders):
    write_efi(folders[0], stamped(CHATTER * 3 + warning("fatal")))
    await rig.start("pstore:")
    await rig.expect("fatal")
    [crash] = rig.crashes
    assert [frame.function for frame in crash.frames] == ["lab_write", "vfs_write"]
    assert crash.time.startswith("2023-11-14T22:13:20")


async def test_it_is_stored_once_across_restarts_and_a_move_to_the_archive(rig, folders):
    write_efi(folders[0], stamped(warning("fatal")))
    await rig.start("pstore:")
    await rig.expect("fatal")
    await rig.stop()
    for path in sorted(folders[0].iterdir())[::2]:
        write(folders[1] / str(WRITTEN_AT) / "001" / path.name, path.read_bytes(), WRITTEN_AT + 60)
        path.unlink()
    write(folders[1] / str(WRITTEN_AT) / "001" / "dmesg.txt", stamped(warning("fatal"), 7))
    await rig.start("pstore:")
    write(folders[0] / "dmesg-ramoops-0", b"Oops#1 Part1\n" + stamped(warning("marker")))
    await rig.expect("fatal", "marker")


@pytest.mark.parametrize(
    "form",
    [
        b"%(heading)b%(text)b",
        b"%(heading)b%(text)b\nECC: No errors detected\n",
        b"%(heading)b%(text)b\nECC: 3 Corrected bytes, 0 unrecoverable blocks\n",
        b"%(reason)b: Total 1 times\n%(heading)b%(text)b",
    ],
    ids=["ramoops", "ramoops.ecc", "corrected", "pstore/blk"],
)
async def test_an_oops_and_its_panic_are_one_crash_with_every_backend(rig, folders, form):
    for count, (reason, panic) in enumerate([(b"Oops", b""), (b"Panic", PANIC)], 1):
        heading, text = b"%b#%d Part1\n" % (reason, count), stamped(warning("fatal") + panic)
        record = form % {b"reason": reason, b"heading": heading, b"text": text}
        write(folders[0] / f"dmesg-backend-{count}", record, WRITTEN_AT + count)
    write(folders[0] / "dmesg-backend-9", stamped(warning("marker"), 9), WRITTEN_AT + 9)
    await rig.start("pstore:")
    await rig.until(lambda: "marker" in rig.functions)
    assert [(crash.function, crash.panicked) for crash in rig.crashes[:-1]] == [("fatal", True)]


async def test_the_panic_that_followed_is_the_same_crash(rig, folders):
    write_efi(folders[0], stamped(warning("fatal")), b"Oops")
    write_efi(folders[0], stamped(warning("fatal") + PANIC), count=2, written_at=WRITTEN_AT + 1)
    await rig.start("pstore:")
    await rig.until(lambda: rig.crashes)
    await rig.stop()
    assert [(crash.function, crash.panicked) for crash in rig.crashes] == [("fatal", True)]


async def test_each_boot_is_a_crash_of_its_own_even_with_the_same_words(rig, folders):
    for boot in range(3):
        write_efi(folders[1], stamped(warning("fatal")), written_at=WRITTEN_AT + boot)
    await rig.start("pstore:")
    await rig.expect("fatal", "fatal", "fatal")


async def test_ramoops_uses_one_name_again(rig, tmp_path):
    write(tmp_path / "dmesg-ramoops-0", b"Panic#1 Part1\n" + stamped(warning("first")))
    await rig.start(f"pstore:{tmp_path}")
    await rig.expect("first")
    write(tmp_path / "dmesg-ramoops-0", b"Panic#1 Part1\n" + stamped(warning("second")))
    await rig.expect("first", "second")


async def test_a_compressed_record_is_inflated_or_counted(rig, tmp_path):
    deflated = zlib.compress(b"Panic#1 Part1\n" + stamped(warning("packed")), wbits=-15)
    write(tmp_path / "dmesg-ramoops-0.enc.z", deflated)
    write(tmp_path / "dmesg-ramoops-1.enc.z", b"\xff" * 100)
    await rig.start(f"pstore:{tmp_path}")
    await rig.expect("packed")
    assert rig.metric("lost_records_total", reason="unreadable_record") == 1


async def test_a_record_that_is_too_long_is_counted(rig, tmp_path):
    endless = b"Panic#1 Part1\n" + bytes(MAX_PART_BYTES)
    write(tmp_path / "dmesg-ramoops-0", endless)
    write(tmp_path / "dmesg-ramoops-1.enc.z", zlib.compress(endless, wbits=-15))
    write(tmp_path / "dmesg-ramoops-2", stamped(warning("marker")), WRITTEN_AT + 1)
    await rig.start(f"pstore:{tmp_path}")
    await rig.expect("marker")
    assert rig.metric("lost_records_total", reason="unreadable_record") == 2


async def test_a_missing_folder_is_down_until_it_appears(rig, tmp_path):
    await rig.start(f"pstore:{tmp_path}/absent", name="pstore")
    assert rig.health.problems() == [f"pstore: {tmp_path}/absent: No such file or directory"]
    (tmp_path / "absent").mkdir()
    await rig.until(lambda: not rig.health.problems())


async def test_the_archive_is_read_though_pstore_itself_is_forbidden(rig, folders, monkeypatch):
    walk = pstore._walk

    def forbidding(folder, *more):
        if folder == folders[0]:
            raise PermissionError(13, "Permission denied", str(folder))
        return walk(folder, *more)

    monkeypatch.setattr(pstore, "_walk", forbidding)
    write_efi(folders[1], stamped(warning("archived")))
    await rig.start("pstore:")
    await rig.expect("archived")
    assert "CAP_DAC_READ_SEARCH" in rig.health.problems()[0]
