"""What a console's status says: its last output, its kernel, and whether it is still there."""

import os
import shutil

import pytest

from oopswatch.consoles import tails
from oopswatch.consoles.spool import spool_folder
from oopswatch.consoles.status import named
from tests.support.intake import BANNER, CHATTER, append, warning

LONG_AGO = 1_700_000_000


def status_of(rig, name):
    return named(rig.intake.consoles(), str(name))


async def test_a_files_last_output_is_when_it_was_written(rig, tmp_path):
    (log := tmp_path / "vm.log").write_bytes(CHATTER)
    os.utime(log, (LONG_AGO, LONG_AGO))
    for _ in range(2):
        await rig.start(log, from_start=True)
        await rig.has_read(1)
        assert status_of(rig, log).last_output == LONG_AGO
        await rig.stop()


async def test_a_spooled_consoles_last_output_survives_a_restart(rig, tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    await rig.start(fifo)
    assert status_of(rig, fifo).last_output is None
    append(fifo, CHATTER)
    await rig.has_read(1)
    await rig.stop()
    os.utime(next(rig.folder.glob("spool/*/*.log")), (LONG_AGO, LONG_AGO))
    await rig.start(fifo)
    assert status_of(rig, fifo).last_output == LONG_AGO


async def test_a_crash_from_before_the_start_has_the_time_of_its_file(rig, tmp_path):
    (log := tmp_path / "vm.log").write_bytes(warning("old"))
    os.utime(log, (LONG_AGO, LONG_AGO))
    await rig.start(log, from_start=True)
    await rig.has_read(1)
    append(log, warning("new"))
    await rig.expect("old", "new")
    assert [crash.time == "2023-11-14T22:13:20Z" for crash in rig.crashes] == [True, False]


async def test_a_crash_left_in_a_spool_has_the_time_of_the_spool(rig, tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    segment = spool_folder(rig.folder / "spool", str(fifo)) / f"{0:020}.log"
    segment.parent.mkdir(parents=True)
    segment.write_bytes(warning("old"))
    os.utime(segment, (LONG_AGO, LONG_AGO))
    await rig.start(fifo)
    await rig.expect("old")
    assert rig.crashes[0].time == "2023-11-14T22:13:20Z"


async def test_the_kernel_is_the_latest_named_or_else_the_label(rig, tmp_path):
    (log := tmp_path / "vm.log").touch()
    await rig.start(log, labels={"kernel": "labelled"})
    assert status_of(rig, log).kernel == "labelled"
    append(log, warning("reported"))
    await rig.until(lambda: status_of(rig, log).kernel == "6.1.0")
    append(log, BANNER.replace(b"6.1.0", b"6.2.0") + CHATTER * 500)
    await rig.until(lambda: status_of(rig, log).kernel == "6.2.0")
    await rig.stop()
    await rig.start(log)
    await rig.until(lambda: status_of(rig, log).kernel == "6.2.0")


async def test_a_glob_is_a_finder_even_with_no_match(rig, tmp_path):
    await rig.start(tmp_path / "*.log", name="pool")
    assert status_of(rig, "pool").finder
    (tmp_path / "vm.log").touch()
    await rig.until(lambda: rig.states.get("pool/vm.log") == "up")
    assert not status_of(rig, "pool/vm.log").finder


@pytest.mark.parametrize(
    "remove",
    [
        lambda log: log.unlink(),
        lambda log: log.rename(log.with_name("moved")),
        lambda log: shutil.rmtree(log.parent),
        lambda log: log.parent.rename(log.parent.with_name("moved")),
    ],
    ids=["deleted", "renamed", "folder deleted", "folder renamed"],
)
async def test_a_file_that_vanishes_does_not_stay_up(rig, tmp_path, remove):
    (tmp_path / "pool").mkdir()
    (log := tmp_path / "pool/vm.log").write_bytes(CHATTER)
    await rig.start(tmp_path / "pool/*.log")
    await rig.until(lambda: rig.states.get(str(log)) == "up")
    remove(log)
    await rig.until(lambda: str(log) not in rig.states)
    assert tails.find(rig.folder, rig.intake.consoles(), str(log)).state == "gone"


async def test_a_report_that_is_printed_again_is_counted_as_a_replay(rig, tmp_path):
    report = b"".join(b"[   12.345678] " + line for line in warning("once").splitlines(True))
    again = report.replace(b"[   12", b"<4>[   12")  # As `dmesg -r` prints it.
    (log := tmp_path / "vm.log").write_bytes(report + again + BANNER + CHATTER * 500)
    await rig.start(log, from_start=True)
    await rig.until(lambda: rig.metric("replays_dropped_total") == 1)
    await rig.expect("once")
