"""`journal:` and `journal:FOLDER`, with real journal files and the real journalctl."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest

from oopswatch.sources.journal import local, source
from tests.e2e.rig.journal import JournalWriter
from tests.support.intake import CHATTER, intake_rig, warning
from tests.support.waiting import eventually


@pytest.fixture
async def rig(tmp_path_factory, monkeypatch):
    monkeypatch.setattr(source, "NEW_FILE_WAIT_S", 0.1)
    monkeypatch.setattr(source, "RESCAN_S", 1)
    async with intake_rig(tmp_path_factory.mktemp("state")) as started:
        yield started


@pytest.fixture(scope="module")
def writer():
    return JournalWriter()


MACHINE_ID = "c" * 32


@pytest.fixture
def local_journal(tmp_path, monkeypatch):
    """The folder that `journal:` reads, with the real journalctl run by an ordinary user."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        as_user = "" if os.getuid() else "setpriv --reuid=65534 --regid=65534 --clear-groups"
        wrapper = tmp_path / "journalctl"
        wrapper.write_text(
            f'#!/bin/sh\nexec {as_user} {shutil.which("journalctl")} --directory={folder} "$@"\n'
        )
        wrapper.chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
        (tmp_path / "machine-id").write_text(f"{MACHINE_ID}\n")
        monkeypatch.setattr(local, "MACHINE_ID_FILE", tmp_path / "machine-id")
        yield Path(folder)


def lines(function):
    return warning(function).splitlines()


async def start(rig, folder, **settings):
    await rig.start(f"journal:{folder}", name="logs", **settings)
    await eventually(lambda: rig.states.get("logs/db1") == "up")


async def expect(rig, *functions):
    """In real time, which journalctl keeps to."""
    await eventually(lambda: sum(crash.complete for crash in rig.crashes) >= len(functions))
    assert sorted(rig.functions) == sorted(functions)


async def test_it_goes_on_by_cursor_across_boots_and_restarts(writer, rig, tmp_path):
    file = tmp_path / "db1.journal"
    writer.append(file, lines("history"))
    await start(rig, tmp_path)
    writer.append(file, lines("live"))
    await expect(rig, "live")
    writer.append(file, lines("split")[:5])
    await rig.stop()

    writer.append(file, lines("split")[5:] + [CHATTER] * 50)
    writer.append(file, lines("second_boot"), boot="b")
    await start(rig, tmp_path)
    writer.append(file, lines("third_boot"), boot="c")
    await expect(rig, "live", "split", "second_boot", "third_boot")
    assert [crash.boot_id for crash in rig.crashes] == [letter * 32 for letter in "aabc"]
    assert all(crash.time.startswith("2023-11-14T22:13") for crash in rig.crashes)
    assert rig.metric("lost_records_total", reason="journal_gap") == 0


async def test_every_form_of_message_and_only_the_kernel(writer, rig, tmp_path):
    file = tmp_path / "db1.journal"
    writer.append(file, [None, b"x" * 5000])  # Absent, and null.
    writer.append(file, lines("claimed"), _TRANSPORT="syslog", SYSLOG_IDENTIFIER="kernel")
    writer.append(file, [line.replace(b"busybox", b"busy\xffox") + b"\r" for line in lines("raw")])
    writer.append(file, [warning("one_entry")])
    await start(rig, tmp_path, from_start=True)
    await expect(rig, "raw", "one_entry")
    assert rig.metric("lost_records_total", reason="unreadable_record") == 1


async def test_a_vacuumed_cursor_keeps_the_first_survivor(writer, rig, tmp_path):
    writer.append(tmp_path / "old.journal", [CHATTER])
    await start(rig, tmp_path)
    await rig.stop()
    (tmp_path / "old.journal").unlink()
    writer.append(tmp_path / "new.journal", lines("survivor")[1:])
    await start(rig, tmp_path)
    await expect(rig, "survivor")
    assert rig.metric("lost_records_total", reason="journal_gap") == 1


async def test_each_host_is_a_console_whatever_its_clock(writer, rig, tmp_path):
    writer.append(tmp_path / "db1.journal", [CHATTER])
    await start(rig, tmp_path)
    for one, other in zip(lines("one"), lines("other"), strict=True):
        writer.append(tmp_path / "db1.journal", [one])
        writer.append(
            tmp_path / "web1.journal", [other], boot="b", _HOSTNAME="web1", clock_error_s=-36_000
        )
    await expect(rig, "one", "other")
    origins = {(crash.function, crash.source, crash.host) for crash in rig.crashes}
    assert origins == {("one", "logs/db1", "db1"), ("other", "logs/web1", "web1")}


async def test_a_rotated_file_is_followed_into_its_successor(writer, rig, tmp_path):
    file = tmp_path / "db1.journal"
    writer.append(file, lines("straddles")[:5])
    await start(rig, tmp_path, from_start=True)
    await rig.has_read(1)
    file.rename(tmp_path / "db1@1.journal")
    writer.append(file, lines("straddles")[5:] + lines("next"))
    await expect(rig, "straddles", "next")


async def test_a_folder_may_be_absent_then_empty_then_name_no_host(writer, rig, tmp_path):
    folder = tmp_path / "remote"
    await rig.start(f"journal:{folder}", name="logs")
    assert rig.health.problems() == ["logs: No such file or directory"]
    folder.mkdir()
    await eventually(lambda: rig.states == {"logs": "up"})
    writer.append(folder / "any.journal", lines("nameless"), _HOSTNAME=None)
    await expect(rig, "nameless")


@pytest.mark.parametrize(
    ("modes", "machine_id", "reason"),
    [
        ({}, MACHINE_ID, "No journal files were found"),
        ({"system": 0o000}, MACHINE_ID, "the group systemd-journal"),
        ({"system": 0o000, "user-1000": 0o644}, MACHINE_ID, "the group systemd-journal"),
        ({"system": 0o644}, "d" * 32, "no entry of this machine"),
    ],
    ids=["no files", "no access", "own entries only", "another machine's"],
)
async def test_a_journal_that_would_show_no_crash_is_down(
    writer, rig, local_journal, monkeypatch, modes, machine_id, reason
):
    monkeypatch.setenv("SYSTEMD_LOG_LEVEL", "err")
    for name, mode in modes.items():
        file, transport = (
            local_journal / f"{name}.journal",
            "kernel" if name == "system" else "stdout",
        )
        writer.append(file, [CHATTER], _MACHINE_ID=machine_id, _TRANSPORT=transport)
        file.chmod(mode)
    await rig.start("journal:")
    (problem,) = rig.health.problems()
    assert reason in problem


async def test_a_readable_journal_is_followed_whatever_colours_are_set(
    writer, rig, local_journal, monkeypatch
):
    monkeypatch.setenv("SYSTEMD_COLORS", "1")
    file = local_journal / "system.journal"
    writer.append(file, [CHATTER], _MACHINE_ID=MACHINE_ID, _TRANSPORT="stdout")
    file.chmod(0o644)
    await rig.start("journal:")
    writer.append(file, lines("plain"), _MACHINE_ID=MACHINE_ID)
    await expect(rig, "plain")
    assert not rig.health.problems()


async def test_a_boot_whose_clock_is_behind_the_lost_cursor_is_read(writer, rig, tmp_path):
    """A board with no RTC and its journal in /run."""
    writer.append(tmp_path / "old.journal", [CHATTER])
    await start(rig, tmp_path)
    await rig.stop()
    (tmp_path / "old.journal").unlink()
    writer.append(tmp_path / "new.journal", lines("at_boot"), boot="b", clock_error_s=-60)
    await start(rig, tmp_path)
    await expect(rig, "at_boot")
    assert rig.metric("lost_records_total", reason="journal_gap") == 1


async def test_a_folder_with_only_a_damaged_file_is_down(rig, tmp_path):
    (tmp_path / "a.journal").write_bytes(b"junk\n" * 2400)
    await rig.start(f"journal:{tmp_path}", name="logs")
    [problem] = rig.health.problems()
    assert "empty or damaged" in problem


@pytest.mark.parametrize("while_stopped", [False, True])
async def test_no_boot_is_lost_to_a_clock_that_is_behind(writer, rig, tmp_path, while_stopped):
    writer.append(tmp_path / "a.journal", [CHATTER])
    await start(rig, tmp_path)
    if while_stopped:
        await rig.stop()
    writer.append(tmp_path / "b.journal", lines("behind"), boot="b", clock_error_s=-3600)
    if while_stopped:
        await start(rig, tmp_path)
    await expect(rig, "behind")
    writer.append(tmp_path / "b.journal", lines("still_behind"), boot="b", clock_error_s=-3600)
    await expect(rig, "behind", "still_behind")
    writer.append(tmp_path / "c.journal", lines("right"), boot="c")
    await expect(rig, "behind", "still_behind", "right")
    await rig.stop()
    await start(rig, tmp_path)
    writer.append(tmp_path / "c.journal", lines("last"), boot="c")
    await expect(rig, "behind", "still_behind", "right", "last")
    assert rig.metric("lost_records_total", reason="journal_gap") == 0
