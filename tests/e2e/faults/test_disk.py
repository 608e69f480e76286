"""The state folder's disk fills up or takes no writes. These need root, for a mount namespace."""

import errno
import resource
import subprocess
from pathlib import Path

import pytest

from tests.e2e.faults.peers import problems
from tests.e2e.rig.cache import run
from tests.support.waiting import wait_until


class Disk:
    """A small tmpfs, mounted only in the namespace of process `pid`."""

    def __init__(self, pid, mount_point):
        self.enter = ("nsenter", f"--target={pid}", "--mount")
        self._mount_point = mount_point
        self._filler = Path(f"/proc/{pid}/root{mount_point}/filler")
        run(*self.enter, "mount", "-t", "tmpfs", "-o", "size=8m", "small", mount_point)

    def fill(self):
        with pytest.raises(OSError, match=f"Errno {errno.ENOSPC}"):
            self._filler.write_bytes(bytes(9 << 20))

    def empty(self):
        self._filler.unlink()

    def remount(self, option):
        run(*self.enter, "mount", "-o", f"remount,{option}", self._mount_point)


@pytest.fixture
def disk(bench):
    bench.state.mkdir()
    holder = ["unshare", "--mount", "--propagation=private", "sh", "-c", "echo; read -r _"]
    with subprocess.Popen(holder, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline(), "cannot make a mount namespace"
        yield Disk(process.pid, bench.state)


def test_a_disk_that_fills_up(bench, disk):
    with bench.running(under=disk.enter) as daemon:
        bench.crash(daemon, "before")
        bench.assert_recovered(daemon)
        disk.fill()
        bench.crash(daemon, "full")
        wait_until(lambda: "disk is full" in problems(daemon))
        bench.guest.write(b"more than the socket's buffer holds\n" * 30_000)
        bench.crash(daemon, "still_full")
        wait_until(lambda: "spool" in problems(daemon))
        assert daemon.metric("oopswatch_lost_bytes_total", reason="spool_write")
        disk.empty()
        bench.assert_recovered(daemon)


def test_a_disk_that_stops_taking_writes(bench):
    """A file system with files open for writing cannot be made read-only, so a limit stands in."""
    with bench.running() as daemon:
        limit = (daemon.process.pid, resource.RLIMIT_FSIZE)
        usual = resource.prlimit(*limit)
        resource.prlimit(*limit, (0, usual[1]))  # Its log is a file too.
        bench.crash(daemon, "refused")
        wait_until(lambda: "oopswatch.db: disk I/O error" in problems(daemon))
        bench.crash(daemon, "still_refused")
        resource.prlimit(*limit, usual)
        bench.assert_recovered(daemon)


def test_starting_on_a_full_disk_and_on_a_read_only_one(bench, disk):
    """The first start follows a stop, and the second a kill, which leaves SQLite's log behind."""
    faults = [
        (disk.fill, "No space left on device", disk.empty),
        (lambda: disk.remount("ro"), "Read-only file system", lambda: disk.remount("rw")),
    ]
    with bench.running(under=disk.enter) as daemon:
        bench.crash(daemon, "before")
        bench.assert_recovered(daemon)
        daemon.stop()
    for number, (begin, reason, end) in enumerate(faults):
        begin()
        with bench.running(under=disk.enter) as daemon:
            bench.crash(daemon, f"during{number}")
            assert f"cannot write to {bench.state}: {reason}" in problems(daemon)
            end()
            bench.assert_recovered(daemon)
