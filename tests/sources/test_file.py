import gzip
import os
import shutil
from unittest.mock import Mock

import pytest

from oopswatch.sources.file import logfile
from tests.support.intake import BANNER, CHATTER, append, halves, warning
from tests.support.waiting import eventually


@pytest.fixture
def log(tmp_path):
    path = tmp_path / "vm.log"
    path.touch()
    return path


def rename(log):
    log.rename(f"{log}.1")
    log.touch()


def copytruncate(log):
    shutil.copy(log, f"{log}.1")
    os.truncate(log, 0)


async def test_history_is_skipped_at_the_first_start_only(rig, log):
    append(log, warning("history"))
    await rig.start(log)
    await rig.stop()
    append(log, warning("while_down"))
    await rig.start(log)
    await rig.expect("while_down")


async def test_a_crash_has_its_place_name_and_labels(rig, log):
    append(log, CHATTER + warning("first"))
    await rig.start(log, from_start=True, name="vm1", labels={"rack": "a"})
    await rig.expect("first")
    (crash,) = rig.crashes
    assert (crash.source, crash.labels) == ("vm1", {"rack": "a"})
    assert crash.time and len(CHATTER) <= crash.offset <= log.read_bytes().index(b"WARNING")
    assert rig.metric("read_bytes_total") == log.stat().st_size
    await eventually(lambda: rig.metric("detection_latency_seconds_count") == 1)


async def test_a_restart_on_an_unchanged_file_counts_nothing(rig, log):
    append(log, warning("first"))
    for _ in range(3):
        await rig.start(log, from_start=True)
        await rig.expect("first")
        await rig.stop()
        log.touch()
    append(log, warning("second"))
    await rig.start(log, from_start=True)
    await rig.expect("first", "second")


@pytest.mark.parametrize("trouble", [None, "restart", "no thread"])
async def test_a_file_that_is_far_behind_is_read_once(rig, log, monkeypatch, trouble):
    for name in ("FAR_BEHIND_BYTES", "FAR_BEHIND_READ_BYTES", "READ_BYTES"):
        monkeypatch.setattr(logfile, name, 1000)
    if trouble == "no thread":
        monkeypatch.setattr(logfile.LogFile, "read_ahead", Mock(side_effect=RuntimeError))
    functions = [f"fault_{letter}" for letter in "abcdefghij"]
    append(log, b"".join(500 * CHATTER + warning(each) for each in functions))
    await rig.start(log, from_start=True)
    if trouble == "restart":
        await eventually(lambda: rig.crashes)
        await rig.stop()
        await rig.start(log, from_start=True)
    await rig.expect(*functions)


async def test_a_missing_file_is_down_until_it_appears_and_is_then_read_whole(rig, tmp_path):
    log = tmp_path / "later" / "vm.log"
    await rig.start(log)
    assert rig.health.problems() == [f"{log}: No such file or directory"]
    assert rig.metric("sources", state="down") == 1
    log.parent.mkdir()
    log.write_bytes(warning("first"))
    await rig.expect("first")
    assert rig.health.problems() == []
    assert rig.metric("sources", state="up") == 1


async def test_a_folder_is_refused_with_a_hint(rig, tmp_path):
    await rig.start(tmp_path)
    assert f"'{tmp_path}/*'" in rig.health.problems()[0]


@pytest.mark.parametrize("restart", [False, True])
async def test_a_truncated_file_that_crashes_at_the_same_offset_counts_twice(rig, log, restart):
    """The file regrows past the old offset unseen, and with the same banner."""
    append(log, BANNER + b"seed 1\n" + warning("same"))
    await rig.start(log, from_start=True)
    await rig.expect("same")
    if restart:
        await rig.stop()
    log.write_bytes(BANNER + b"seed 2\n" + warning("same") + CHATTER * 10)
    if restart:
        await rig.start(log)
    await rig.expect("same", "same")
    assert len({crash.offset for crash in rig.crashes}) == 1


async def test_a_replaced_file_is_new_even_if_it_reads_the_same(rig, log):
    append(log, warning("same"))
    await rig.start(log, from_start=True)
    await rig.expect("same")
    log.unlink()
    await rig.until(rig.health.problems)
    log.write_bytes(warning("same"))
    await rig.expect("same", "same")


async def test_truncation_reports_the_crash_that_it_cut_off(rig, log):
    await rig.start(log)
    append(log, halves("cut")[0])
    await rig.has_read(log.stat().st_size)
    log.write_bytes(BANNER + warning("next"))
    await rig.until(lambda: len(rig.crashes) == 2)
    assert [(each.function, each.complete) for each in rig.crashes] == [
        ("cut", False),
        ("next", True),
    ]


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("rotate", [rename, copytruncate])
async def test_rotation_in_the_middle_of_a_report_gives_one_whole_report(rig, log, rotate, restart):
    head, tail = halves("split")
    append(log, warning("before"))
    await rig.start(log, from_start=True)
    await rig.expect("before")
    if restart:
        await rig.stop()
    append(log, head)
    if not restart:
        await rig.has_read(log.stat().st_size)
    rotate(log)
    append(log, tail + warning("after"))
    if restart:
        await rig.start(log)
    await rig.expect("before", "split", "after")
    assert "lab_write+0x19" in rig.crashes[1].report


@pytest.mark.parametrize("keep_rotated", [True, False])
async def test_a_restart_just_after_rotation_counts_nothing_again(rig, log, keep_rotated):
    append(log, warning("old"))
    await rig.start(log, from_start=True)
    await rig.expect("old")
    rename(log)
    append(log, warning("new"))
    await rig.expect("old", "new")
    await rig.stop()
    if not keep_rotated:
        log.with_name("vm.log.1").unlink()
    append(log, warning("last"))
    await rig.start(log)
    await rig.expect("old", "new", "last")


async def test_several_rotations_while_down_are_all_read(rig, log):
    append(log, CHATTER)
    await rig.start(log)
    await rig.stop()
    for number in (2, 1, 0):
        append(log, warning(f"in_{number}"))
        log.rename(f"{log}.{number}")
    append(log, warning("current"))
    await rig.start(log)
    await rig.expect("in_2", "in_1", "in_0", "current")


async def test_a_renamed_file_is_read_until_its_writer_moves_on(rig, log):
    await rig.start(log)
    with log.open("ab", buffering=0) as writer:
        rename(log)
        writer.write(warning("first"))
        await rig.expect("first")
        writer.write(warning("second"))
    append(log, warning("third"))
    await rig.expect("first", "second", "third")


async def test_an_earlier_boot_with_the_same_banner_is_not_taken_for_a_copy(rig, log):
    earlier = log.with_name("vm.log.1")
    earlier.write_bytes(BANNER + warning("long_ago"))
    os.utime(earlier, (0, 0))
    append(log, BANNER)
    await rig.start(log)
    log.write_bytes(warning("now"))
    await rig.expect("now")


async def test_the_hole_left_by_a_writer_without_append_mode_is_skipped(rig, log):
    with log.open("wb", buffering=0) as writer:
        writer.write(CHATTER * 10_000)
        await rig.start(log)
        os.truncate(log, 0)
        writer.write(warning("behind_the_hole"))
    await rig.expect("behind_the_hole")
    assert rig.metric("read_bytes_total") == len(warning("behind_the_hole"))


async def test_changes_are_found_without_inotify(rig, log, monkeypatch):
    def out_of_watches(*folders, **options):
        raise OSError("OS file watch limit reached")

    monkeypatch.setattr("watchfiles.awatch", out_of_watches)
    await rig.start(log)
    append(log, warning("polled"))
    await rig.expect("polled")


@pytest.mark.parametrize("restarts", [1, 2])
@pytest.mark.parametrize("fate", ["truncated", "deleted", "completed"])
async def test_a_crash_that_was_open_at_the_stop_outlives_its_file(rig, log, fate, restarts):
    head, tail = halves("open")
    append(log, CHATTER * 500 + warning("stored") + b"caf\xe9\n")
    await rig.start(log, from_start=True)
    await rig.expect("stored")
    read = rig.metric("read_bytes_total")
    append(log, head)
    await rig.has_read(read + len(head))
    await rig.stop()
    for _ in range(restarts - 1):
        await rig.start(log)
        await rig.stop()
    if fate == "deleted":
        log.unlink()
    elif fate == "truncated":
        log.write_bytes(BANNER)
    else:
        append(log, tail)
    await rig.start(log)
    await rig.until(lambda: [each.complete for each in rig.crashes] == [True, fate == "completed"])
    append(log, warning("next"))
    await rig.until(lambda: "next" in rig.functions)
    assert rig.functions == ["stored", "open", "next"]


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("copies", [1, 2])
async def test_a_log_last_seen_empty_is_read_from_its_copies(rig, log, restart, copies):
    log.with_name("vm.log.9").write_bytes(warning("history"))
    os.truncate(log, 0)
    await rig.start(log)
    if restart:
        await rig.stop()
    functions = [f"copy_{number}" for number in range(copies, 0, -1)]
    for function in functions:
        append(log, warning(function))
        shutil.copy(log, f"{log}.{function[-1]}")
        os.truncate(log, 0)
    if restart:
        await rig.start(log)
    await rig.expect(*functions)
    await rig.stop()
    append(log, warning("later"))
    await rig.start(log)
    await rig.expect(*functions, "later")


async def test_a_copy_of_a_log_that_was_not_truncated_is_not_read(rig, log):
    await rig.start(log)
    await rig.stop()
    append(log, warning("once"))
    shutil.copy(log, f"{log}.old")
    append(log, warning("later"))
    await rig.start(log)
    await rig.expect("once", "later")


async def test_a_renamed_log_that_is_still_written_is_not_taken_for_a_copy(rig, log):
    append(log, warning("once"))
    await rig.start(log, from_start=True)
    await rig.expect("once")
    await rig.stop()
    rename(log)
    await rig.start(log)
    await rig.stop()
    append(log.with_name("vm.log.1"), CHATTER)
    append(log, warning("later"))
    await rig.start(log)
    await rig.expect("once", "later")


@pytest.mark.parametrize("name", ["vm.log.gz", "*.gz"])
async def test_a_compressed_file_is_said_not_to_be_followed(rig, tmp_path, name):
    (tmp_path / "vm.log.gz").write_bytes(gzip.compress(warning("packed")))
    await rig.start(tmp_path / name, name="old", from_start=True)
    assert rig.health.problems() == [
        "old: A compressed file is not followed; read it with `oopswatch parse`"
    ]


async def test_a_compressed_file_is_known_by_its_content_too(rig, log):
    log.write_bytes(gzip.compress(warning("packed")))
    await rig.start(log)
    [problem] = rig.health.problems()
    assert "A compressed file is not followed" in problem
