"""A stand-in for the device. The real one is read in a guest, in tests/e2e."""

import errno
import os
import socket
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oopswatch.sources import kmsg
from oopswatch.sources.kmsg import decode_record
from tests.support.intake import CHATTER, warning
from tests.support.printk import records
from tests.support.waiting import eventually

OVERRUN = b"EPIPE"


class Ring:
    """Like the kernel's, it gives each reader all that it holds, one record a read."""

    def __init__(self, boot_id_file):
        self._boot_id_file = boot_id_file
        self._readers = []
        self.boot("a")

    def boot(self, letter):
        self._boot_id_file.write_text(f"{letter * 8}-{letter * 24}\n")
        self.held, self.sequence = [], 0

    def print(self, text, **options):
        self.add(*records(text, self.sequence, **options))

    def add(self, *added):
        self.held += added
        self.sequence += len(added)
        self._readers = [reader for reader in self._readers if self._send(reader, added)]

    def overrun(self, count):
        self.sequence += count
        self._send(self._readers[-1], [OVERRUN])

    def open(self, _device):
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        theirs.setblocking(False)
        self._readers.append(ours)
        self._send(ours, self.held)
        return theirs.detach()

    def close(self):
        for reader in self._readers:
            reader.close()

    def _send(self, reader, sent):
        try:
            for record in sent:
                reader.send(record)
        except ConnectionError:
            reader.close()
        return reader.fileno() >= 0


def read_record(fd):
    if (data := os.read(fd, 8192)) == OVERRUN:
        raise BrokenPipeError
    return data


@pytest.fixture
def ring(tmp_path, monkeypatch):
    ring = Ring(tmp_path / "boot_id")
    monkeypatch.setattr(kmsg, "BOOT_ID_FILE", tmp_path / "boot_id")
    monkeypatch.setattr(kmsg, "open_device", ring.open)
    monkeypatch.setattr(kmsg, "read_record", read_record)
    yield ring
    ring.close()


async def test_history_is_skipped_once_and_nothing_is_replayed_or_missed(ring, rig):
    ring.print(warning("old"))
    await rig.start("kmsg:")
    await rig.stop()
    ring.print(warning("while_stopped"))
    await rig.start("kmsg:")
    await rig.expect("while_stopped")
    await rig.stop()
    await rig.start("kmsg:")
    ring.print(warning("live"))
    await rig.expect("while_stopped", "live")
    assert {(each.host, each.boot_id) for each in rig.crashes} == {(socket.gethostname(), "a" * 32)}


async def test_a_new_boot_is_read_from_its_start(ring, rig):
    ring.print(warning("at_boot"))
    await rig.start("kmsg:", from_start=True)
    await rig.expect("at_boot")
    await rig.stop()
    ring.boot("b")
    ring.print(warning("at_boot"))
    await rig.start("kmsg:")
    await rig.expect("at_boot", "at_boot")
    assert [each.boot_id[0] for each in rig.crashes] == ["a", "b"]


async def test_a_report_is_whole_across_a_restart(ring, rig):
    report = records(warning("split"))
    await rig.start("kmsg:")
    ring.add(*report[:5])
    await rig.has_read(1)
    await rig.stop()
    ring.add(*report[5:])
    await rig.start("kmsg:")
    await rig.expect("split")


async def test_an_overrun_is_counted_and_reading_goes_on(ring, rig):
    await rig.start("kmsg:")
    ring.print(CHATTER)
    ring.overrun(700)
    ring.print(warning("after_flood"))
    await rig.expect("after_flood")
    assert rig.metric("lost_records_total", reason="kmsg_overrun") == 700


async def test_what_was_overwritten_while_stopped_is_counted(ring, rig):
    await rig.start("kmsg:")
    await rig.stop()
    ring.print(CHATTER * 5 + warning("survivor"))
    del ring.held[:3]
    await rig.start("kmsg:")
    await rig.expect("survivor")
    assert rig.metric("lost_records_total", reason="kmsg_overrun") == 3


async def test_no_clock_and_no_bad_record_hides_a_crash(ring, rig):
    await rig.start("kmsg:")
    ring.print(warning("late"), uptime_us=2**32 + 36_000 * 10**6)
    ring.add(b"6,not a record\n")
    ring.print(warning("ten_hours_behind"), uptime_us=2**32)
    await rig.expect("late", "ten_hours_behind")
    assert rig.metric("lost_records_total", reason="unreadable_record") == 1
    assert rig.metric("lost_records_total", reason="kmsg_overrun") == 0


async def test_caller_ids_untangle_two_reports(ring, rig):
    await rig.start("kmsg:")
    other = warning("second").replace(b"CPU: 0 PID: 34", b"CPU: 1 PID: 35").replace(b"vfs", b"ksys")
    for pair in zip(warning("first").splitlines(), other.splitlines(), strict=True):
        ring.print(pair[0], more=b",caller=T34")
        ring.print(pair[1], more=b",caller=T35")
    await rig.expect("first", "second")
    callers = {each.function: each.frames[-1].function for each in rig.crashes}
    assert callers == {"first": "vfs_write", "second": "ksys_write"}


async def test_a_device_that_dies_is_down(ring, rig, monkeypatch):
    await rig.start("kmsg:")
    monkeypatch.setattr(kmsg, "open_device", lambda _: os.open(os.devnull + "/gone", os.O_RDONLY))
    ring.close()
    await eventually(rig.health.problems)
    assert rig.metric("sources", state="down") == 1


def test_lacking_permission_says_what_it_takes(monkeypatch):
    def refuse(*_):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    with monkeypatch.context() as patch, pytest.raises(kmsg.Refused, match="CAP_SYSLOG"):
        patch.setattr(os, "open", refuse)
        patch.setattr(kmsg, "DEVICE_NUMBER", Path(os.devnull).stat().st_rdev)
        kmsg.open_device(Path(os.devnull))


async def test_a_saved_log_is_not_a_device(rig, tmp_path):
    (tmp_path / "saved").touch()
    await rig.start(f"kmsg:{tmp_path}/saved")
    assert "as a plain path" in rig.health.problems()[0]


def test_the_dictionary_is_dropped_and_unknown_fields_are_kept():
    record = decode_record(b"6,7,8,c,caller=C2,new=1;usb 1-1: a;b\n SUBSYSTEM=usb\n")
    assert (record.sequence, record.line) == (7, b"6,7,8,c,caller=C2,new=1;usb 1-1: a;b\n")


@given(
    st.lists(
        st.binary() | st.builds(b"6,%d,1,-;%b".__mod__, st.tuples(st.integers(0, 9), st.binary()))
    )
)
def test_any_reads_give_lines_with_rising_numbers(reads):
    batch = kmsg.decode_batch(reads, 0)
    numbers = [decode_record(line).sequence for line in batch.text.split(b"\n")[:-1]]
    assert numbers == sorted(set(numbers))
    assert len(numbers) + batch.overwritten <= batch.next_sequence
