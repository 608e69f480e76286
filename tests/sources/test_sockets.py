import asyncio
import socket
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
import serial
from serial.rfc2217 import PortManager

from tests.support.intake import halves, warning

QEMU_TELNET_OFFERS = bytes.fromhex("fffb01 fffb03 fffb00 fffd00")


@pytest.fixture
def run():
    """A folder whose path is short enough for a socket."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def listen(path=None):
    if path is None:
        server = socket.create_server(("127.0.0.1", 0))
    else:
        server = socket.create_server(str(path), family=socket.AF_UNIX)
    server.setblocking(False)
    return server


async def accept(server):
    connection, _ = await asyncio.wait_for(asyncio.get_running_loop().sock_accept(server), 60)
    return connection


async def test_a_unix_console_is_picked_up_when_it_appears_and_after_each_guest(rig, run):
    path = run / "vm.sock"
    await rig.start(f"unix:{path}")
    assert rig.health.problems() == [f"unix:{path}: No such file or directory"]
    for boots in (1, 2):
        with listen(path) as server, await accept(server) as guest:
            guest.sendall(warning("same"))
        path.unlink()
        await rig.expect(*["same"] * boots)


async def test_a_hang_up_reports_what_it_cut_off(rig):
    with listen() as server:
        await rig.start(f"tcp:127.0.0.1:{server.getsockname()[1]}")
        with await accept(server) as guest:
            guest.sendall(halves("cut")[0])
        await rig.until(lambda: rig.crashes)
    assert [(each.function, each.complete) for each in rig.crashes] == [("cut", False)]


async def test_a_refused_connection_is_named_in_health(rig):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        await rig.start(f"tcp:127.0.0.1:{unused.getsockname()[1]}", name="vm")
        assert rig.health.problems() == ["vm: Connection refused"]


async def test_telnet_commands_are_left_out(rig):
    head, tail = halves("framed")
    with listen() as server:
        await rig.start(f"telnet:127.0.0.1:{server.getsockname()[1]}")
        with await accept(server) as guest:
            guest.sendall(QEMU_TELNET_OFFERS + head + b"\xff\xf1" + tail)
            await rig.expect("framed")
    assert rig.metric("read_bytes_total") == len(head + tail)


async def test_an_rfc2217_server_gets_the_speed_and_its_last_bytes_are_read(rig):
    port = serial.serial_for_url("loop://", baudrate=9600, parity="E")
    with listen() as server:
        await rig.start(f"serial:rfc2217://127.0.0.1:{server.getsockname()[1]}?baud=1500000")
        with await accept(server) as connection:
            manager = PortManager(port, SimpleNamespace(write=connection.sendall))
            while port.parity != "N":
                request = await asyncio.get_running_loop().sock_recv(connection, 4096)
                assert list(manager.filter(request)) == []
            connection.sendall(b"".join(manager.escape(b"\xff\n" + warning("remote"))))
        await rig.expect("remote")
    assert port.baudrate == 1_500_000


async def test_guests_of_a_glob_come_and_go_without_failure(rig, run):
    listen(run / "stale.sock").close()
    await rig.start(f"unix:{run}/*.sock", name="lab")
    for guest_name in ("a", "b"):
        with listen(run / f"{guest_name}.sock") as server, await accept(server) as guest:
            guest.sendall(warning(guest_name))
        (run / f"{guest_name}.sock").unlink()
    await rig.expect("a", "b")
    settled = {"lab": "up", "lab/stale.sock": "gone"}
    await rig.until(lambda: rig.health.problems() or rig.states == settled)
    assert rig.health.problems() == []


async def test_a_guest_that_left_while_the_daemon_was_down_still_has_its_crash_told(rig, run):
    head = halves("spooled")[0]
    await rig.start(f"unix:{run}/*.sock")
    with listen(run / "vm.sock") as server, await accept(server) as guest:
        guest.sendall(head)
        await rig.has_read(len(head))
        await rig.stop()
    (run / "vm.sock").unlink()
    await rig.start(f"unix:{run}/*.sock")
    await rig.until(lambda: rig.functions == ["spooled"])
