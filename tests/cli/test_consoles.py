"""`consoles` and `tail`, on the state folder of a real intake."""

import asyncio
import json
import socket
from contextlib import asynccontextmanager

import pytest

from oopswatch.consoles import snapshot
from oopswatch.consoles.spool import STATUS_FILE
from oopswatch.consoles.status import ConsoleStatus
from tests.support.cli import json_lines, oopswatch
from tests.support.intake import intake_rig
from tests.support.waiting import eventually

LINES = [f"line {number}" for number in range(20_000)]


def status(name, state="up", **fields):
    return ConsoleStatus(**{"name": name, "source": name, "state": state, "since": 0} | fields)


@asynccontextmanager
async def daemon_keeping(rig):
    keeping = asyncio.create_task(snapshot.keep_current(rig.folder, rig.intake.consoles, rig.clock))
    await eventually((rig.folder / snapshot.FILE_NAME).exists)
    yield
    keeping.cancel()
    await asyncio.wait([keeping])


@pytest.fixture
async def gone_guest(tmp_path):
    """The state folder after a guest printed LINES and left."""
    path = tmp_path / "7.sock"
    async with intake_rig(tmp_path / "state") as rig:
        with socket.create_server(str(path), family=socket.AF_UNIX) as guest:
            await rig.start(f"unix:{tmp_path}/{{vm}}.sock", name="pool")
            with (await asyncio.to_thread(guest.accept))[0] as connection:
                await asyncio.to_thread(connection.sendall, "\r\n".join(LINES).encode())
                path.unlink()
        await rig.until(lambda: rig.metric("read_bytes_total") and list(rig.states) == ["pool"])
        snapshot.save(rig.folder, rig.intake.consoles())
    return rig.folder


def test_those_that_need_attention_come_first_and_numbers_are_in_order(tmp_path):
    listed = [status("vm-10"), status("vm-2", kernel="6.1.0"), status("z", silent=True)]
    snapshot.save(tmp_path, [*listed, status("board", "down", reason="Gone")])
    assert oopswatch("consoles", "--state", tmp_path).stdout.splitlines() == [
        "NAME   STATE   SINCE                 BYTES READ  KERNEL  REASON",
        "board  down    1970-01-01T00:00:00Z           0  -       Gone",
        "z      silent  1970-01-01T00:00:00Z           0  -       -",
        "vm-2   up      1970-01-01T00:00:00Z           0  6.1.0   -",
        "vm-10  up      1970-01-01T00:00:00Z           0  -       -",
    ]
    silent = oopswatch("consoles", "--state", tmp_path, "--status", "silent", "--format", "json")
    assert [(each["name"], each["state"]) for each in json_lines(silent.stdout)] == [("z", "up")]


def test_a_list_without_the_newer_fields_is_read(tmp_path):
    record = snapshot.as_json(status("vm", last_output=60))
    del record["finder"], record["kernel"]
    (tmp_path / snapshot.FILE_NAME).write_text(json.dumps([record]))
    assert snapshot.load(tmp_path) == [status("vm", last_output=60)]


async def test_it_says_when_the_daemon_is_not_running(tmp_path):
    assert "no list of consoles" in oopswatch("consoles", "--state", tmp_path).stderr
    (log := tmp_path / "vm.log").write_text("one\ntwo\x07\n")
    async with intake_rig(tmp_path) as rig:
        await rig.start(log, name="vm")
        async with daemon_keeping(rig):
            assert oopswatch("consoles", "--state", tmp_path).stderr == ""
    assert "not running" in oopswatch("consoles", "--state", tmp_path).stderr
    assert oopswatch("tail", "vm", "-n", 1, "--state", tmp_path).stdout == "two\\x07\n"


def test_a_guest_that_is_gone_can_be_found_and_read_in_full(gone_guest):
    gone = oopswatch("consoles", "--status", "gone", "--format", "json", "--state", gone_guest)
    [guest] = json_lines(gone.stdout)
    assert (guest["name"], guest["labels"]) == ("pool/7.sock", {"vm": "7"})
    for name in (guest["name"], guest["source"]):
        assert oopswatch("tail", name, "--state", gone_guest).stdout.splitlines() == LINES[-50:]
    whole = oopswatch("tail", "pool/7.sock", "--all", "--state", gone_guest)
    assert whole.stdout.splitlines() == LINES


def test_a_spool_without_a_status_is_found_by_its_source(gone_guest, tmp_path):
    next(gone_guest.rglob(STATUS_FILE)).unlink()
    tail = oopswatch("tail", f"unix:{tmp_path}/7.sock", "-n", 1, "--state", gone_guest)
    assert tail.stdout.splitlines() == LINES[-1:]


def test_a_file_that_was_never_watched_is_not_read(gone_guest):
    refused = oopswatch("tail", __file__, "--state", gone_guest)
    assert (refused.exit_code, refused.stdout) == (2, "")
