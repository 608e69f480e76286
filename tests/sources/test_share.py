"""Watching a console does not take it away."""

import asyncio
import os
import socket
import stat

import pytest

from oopswatch.sources.descriptor import has_unread
from oopswatch.sources.stream import share
from tests.sources.test_serial_port import board
from tests.sources.test_sockets import accept, listen, run  # noqa: F401 (a fixture)
from tests.support.intake import CHATTER, warning
from tests.support.waiting import DEADLINE_S, eventually


@pytest.fixture
def shared(run):  # noqa: F811
    return run / "shared" / "vm.sock"


async def receive(connection, size):
    data = b""
    async with asyncio.timeout(DEADLINE_S):
        while len(data) < size and (
            more := await asyncio.get_running_loop().sock_recv(connection, size - len(data))
        ):
            data += more
    return data


async def send(connection, data):
    await asyncio.wait_for(asyncio.get_running_loop().sock_sendall(connection, data), DEADLINE_S)


async def connect(path):
    client = socket.socket(socket.AF_UNIX)
    client.setblocking(False)
    await eventually(lambda: client.connect_ex(str(path)) == 0)
    return client


async def join(path, guest):
    """A client whose typing has reached the guest, so that it is sure to be served."""
    client = await connect(path)
    await send(client, b"\r")
    assert await receive(guest, 1) == b"\r"
    return client


def tcp(server, scheme="tcp"):
    return f"{scheme}:127.0.0.1:{server.getsockname()[1]}"


async def test_clients_see_and_type_while_crashes_are_found(rig, shared):
    with listen() as server:
        await rig.start(tcp(server), share=str(shared))
        with (
            await accept(server) as guest,
            await join(shared, guest) as runner,
            await join(shared, guest) as person,
        ):
            person.shutdown(socket.SHUT_WR)
            await send(guest, report := warning("shared"))
            assert await receive(runner, len(report)) == report
            assert await receive(person, len(report)) == report
            await rig.expect("shared")
            assert stat.S_IMODE(shared.stat().st_mode) == 0o660
            await rig.stop()
            assert await receive(runner, 1) == b""
    assert not shared.exists()


async def test_a_client_outlasts_the_guest(rig, shared):
    with listen() as server:
        await rig.start(tcp(server), share=str(shared))
        with await accept(server) as guest:
            client = await join(shared, guest)
        with client, await accept(server) as guest:
            await send(guest, b"login: ")
            assert await receive(client, 7) == b"login: "
            await send(client, b"root\r")
            assert await receive(guest, 5) == b"root\r"


async def test_a_stalled_client_is_cut_off_and_delays_nothing(rig, shared):
    flood = CHATTER * (2 * share.MAX_UNSENT_BYTES // len(CHATTER)) + warning("after_flood")
    with listen() as server:
        await rig.start(tcp(server), share=str(shared))
        with await accept(server) as guest, await join(shared, guest) as stalled:
            await send(guest, flood)
            await rig.expect("after_flood")
            seen = await receive(stalled, len(flood))
    assert flood.startswith(seen)
    assert len(seen) < len(flood)


async def test_a_guest_that_does_not_read_holds_up_only_the_typist(rig, shared):
    upload, path = bytes(range(256)) * 8192, shared.parent.with_name("guest")
    with listen(path) as server:
        await rig.start(f"unix:{path}", share=str(shared))
        with await accept(server) as guest, await join(shared, guest) as client:
            typing = asyncio.create_task(send(client, upload))
            await send(guest, warning("busy"))
            await eventually(lambda: rig.crashes)
            assert not typing.done()
            assert await receive(guest, len(upload)) == upload
            await typing


async def test_each_port_of_a_rack_is_shared_under_its_label(rig, shared):
    with board(shared.parent.with_name("ttyUSB3")) as master:
        os.set_blocking(master, False)
        await rig.start(f"serial:{shared.parents[1]}/tty{{port}}", share=f"{shared}.{{port}}")
        await eventually(lambda: list(rig.states.values()) == ["up", "up"])
        with await connect(f"{shared}.USB3") as client:
            await send(client, b"\x03")
            await eventually(lambda: has_unread(master))
            assert os.read(master, 10) == b"\x03"
            os.write(master, b"^C\r\n")
            assert await receive(client, 4) == b"^C\r\n"


async def test_telnet_framing_is_kept_from_clients(rig, shared):
    with listen() as server:
        await rig.start(tcp(server, "telnet"), share=str(shared))
        with await accept(server) as guest, await join(shared, guest) as client:
            await send(guest, b"a\xff\xfb\x01b")
            assert await receive(client, 2) == b"ab"
            await send(client, b"\xff")
            assert await receive(guest, 2) == b"\xff\xff"


async def test_clients_are_limited_but_those_that_left_do_not_count(rig, shared, monkeypatch):
    monkeypatch.setattr(share, "MAX_CLIENTS", 1)
    with listen() as server:
        await rig.start(tcp(server), share=str(shared))
        with await accept(server) as guest:
            for _ in range(3):
                with await join(shared, guest), await connect(shared) as extra:
                    assert await receive(extra, 1) == b""


@pytest.mark.parametrize("occupant", ["file", "listener"])
async def test_a_path_in_use_is_left_alone_and_taken_once_free(rig, shared, occupant):
    shared.parent.mkdir()
    with listen() as server, shared.open("w") if occupant == "file" else listen(shared):
        await rig.start(source := tcp(server), share=str(shared))
        assert await eventually(rig.health.problems) == [
            f"{source}: Cannot share at {shared}: Address already in use"
        ]
        with await accept(server) as guest:
            await send(guest, warning("watched"))
            await rig.expect("watched")
            shared.unlink()
            listen(shared).close()  # As after kill -9.
            await rig.until(lambda: not rig.health.problems())
            (await join(shared, guest)).close()
