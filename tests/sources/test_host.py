"""Boots on a stand-in for journalctl. A real guest panics and loses power in tests/e2e."""

import json
import os

import pytest

from oopswatch.sources import host, kmsg
from oopswatch.sources.journal import local
from oopswatch.sources.pstore import source as pstore
from tests.support.intake import append, warning

JOURNALCTL = """#!/bin/sh
cd {folder}
case "$*" in
*UNIT=shutdown.target*) cat shutdown ;;
*MESSAGE_ID=*|*SYSLOG_IDENTIFIER=*|--field*) ;;
--follow*) exec tail -n +1 -f entries ;;
--lines=30*) cat last-boot ;;
*) tail -n 1 entries ;;
esac
"""
PANIC = b"[   90.000000] Kernel panic - not syncing: VFS: Unable to mount root fs\n"


def entries(text):
    fields = {"__CURSOR": "i=1;t=1", "_TRANSPORT": "kernel", "_HOSTNAME": "db1"}
    lines = (json.dumps({**fields, "MESSAGE": line}) + "\n" for line in text.decode().splitlines())
    return "".join(lines).encode()


class Machine:
    def __init__(self, folder, rig):
        self.folder, self.rig, self.boots = folder, rig, 0

    async def boot(self, *, shutdown=False, journal_is_kept=True):
        await self.rig.stop()
        self.boots += 1
        (self.folder / "boot-id").write_text(f"{self.boots:032x}\n")
        (self.folder / "shutdown").write_bytes(entries(b"Reached target") if shutdown else b"")
        (self.folder / "last-boot").write_bytes(entries(b"last words") if journal_is_kept else b"")
        (self.folder / "entries").write_bytes(entries(b"booted"))
        await self.rig.start("host:")

    async def kinds(self):
        """Of all crashes so far. One more follows them, so that none can be still on its way."""
        append(self.folder / "entries", entries(warning("marker")))
        await self.rig.until(lambda: "marker" in self.rig.functions)
        return sorted(crash.kind for crash in self.rig.crashes if crash.function != "marker")


@pytest.fixture
async def machine(tmp_path, monkeypatch, rig):
    (tmp_path / "journalctl").write_text(JOURNALCTL.format(folder=tmp_path))
    (tmp_path / "journalctl").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setattr(local, "MACHINE_ID_FILE", tmp_path / "machine-id")
    monkeypatch.setattr(kmsg, "BOOT_ID_FILE", tmp_path / "boot-id")
    monkeypatch.setattr(pstore, "FOLDERS", (tmp_path / "pstore",))
    for name in ("COPIES", "KDUMP_FOLDER", "PSTORE_BACKEND_FILE", "KDUMP_LOADED_FILE"):
        monkeypatch.setattr(host, name, tmp_path / name)
    await (machine := Machine(tmp_path, rig)).boot()
    return machine


def leave(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text)


def status(rig):
    return next(each for each in rig.intake.consoles() if each.name == "host:")


async def test_it_knows_its_machine_and_kernel_before_any_crash(machine, rig):
    assert (status(rig).machine, status(rig).kernel) == ("db1", os.uname().release)
    assert rig.states == dict.fromkeys(("host:", "host:pstore", "host:kdump"), "up")


async def test_it_says_while_a_panic_would_leave_no_trace(machine, rig):
    await rig.until(lambda: status(rig).reason == host.NO_TRACE)
    host.KDUMP_LOADED_FILE.write_text("1\n")
    await rig.until(lambda: status(rig).reason is None)


async def test_a_boot_without_a_shutdown_is_reported_once_with_its_last_lines(machine, rig):
    await machine.boot()
    await rig.stop()
    await rig.start("host:")
    assert await machine.kinds() == ["unexpected-reboot"]
    assert (rig.crashes[0].report, rig.crashes[0].boot_id) == ("last words\n", f"{1:032x}")


async def test_a_shutdown_raises_nothing(machine):
    await machine.boot(shutdown=True)
    assert await machine.kinds() == []


async def test_without_the_boot_s_journal_a_stop_of_the_daemon_is_the_shutdown(machine):
    await machine.boot(journal_is_kept=False)
    assert await machine.kinds() == []


@pytest.mark.parametrize(
    "file",
    [
        "pstore/dmesg-ramoops-0",
        "KDUMP_FOLDER/202603011000/dmesg.202603011000",
        "KDUMP_FOLDER/127.0.0.1-2026-03-01-10:00:00/vmcore-dmesg.txt",
    ],
)
async def test_a_dump_explains_one_reboot_and_not_the_next(machine, rig, tmp_path, file):
    await rig.stop()
    leave(tmp_path / file, PANIC)
    await machine.boot()
    await rig.until(lambda: rig.crashes)
    await machine.boot()
    assert await machine.kinds() == ["panic", "unexpected-reboot"]


async def test_a_crash_in_the_journal_and_in_both_dumps_counts_once(machine, rig, tmp_path):
    report = b"".join(b"[   80.000000] %b\n" % line for line in warning("seen").splitlines())
    append(tmp_path / "entries", entries(report))
    await rig.expect("seen")
    await rig.stop()
    leave(tmp_path / "pstore/dmesg-ramoops-0", report + PANIC)
    leave(tmp_path / "KDUMP_FOLDER/1/dmesg.1", report + PANIC)
    await machine.boot()
    await rig.has_read(2 * len(report + PANIC))
    await rig.until(lambda: any(crash.panicked for crash in rig.crashes))
    assert await machine.kinds() == ["panic", "warning"]


async def test_without_the_boot_s_journal_the_last_lines_are_the_spool_s(machine, rig, monkeypatch):
    append(machine.folder / "entries", entries(b"spooled words\n" + warning("seen")))
    await rig.expect("seen")
    with monkeypatch.context() as power_cut:
        power_cut.setattr(host, "_save", lambda console, boot: boot)
        await rig.stop()
    await machine.boot(journal_is_kept=False)
    assert await machine.kinds() == ["unexpected-reboot", "warning"]
    assert "spooled words\n" in rig.crashes[1].report


async def test_dumps_are_read_while_the_log_cannot_be(machine, rig, tmp_path, monkeypatch):
    await rig.stop()
    (tmp_path / "journalctl").write_text("#!/bin/sh\nexit 1\n")
    monkeypatch.setattr(kmsg, "open_device", lambda device: os.open(tmp_path / "kmsg", os.O_RDONLY))
    leave(tmp_path / "pstore/dmesg-ramoops-0", PANIC)
    await rig.start("host:")
    await rig.until(lambda: rig.crashes)
    assert (status(rig).state, status(rig).reason[:10]) == ("down", "No journal")
