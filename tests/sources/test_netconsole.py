import socket

import pytest
from structlog.testing import capture_logs

from oopswatch.sources import listener, senders
from tests.support.intake import CHATTER, warning
from tests.support.ports import free_port
from tests.support.printk import fragments, records
from tests.support.waiting import eventually


@pytest.fixture
def port():
    return free_port()


def send(port, *datagrams, sender="127.0.0.1"):
    """Each call sends from a new port, as a guest behind NAT may."""
    family, loopback = (socket.AF_INET6, "::1") if ":" in sender else (socket.AF_INET, "127.0.0.1")
    with socket.socket(family, socket.SOCK_DGRAM) as udp:
        udp.bind((sender, 0))
        for datagram in datagrams:
            udp.sendto(datagram, (loopback, port))


def lost(rig, reason):
    return rig.metric("lost_records_total", reason=reason)


async def test_a_basic_panic_and_then_silence(rig, port):
    await rig.start(f"netconsole:127.0.0.1:{port}")
    send(port, b"[    9.100000] Kernel panic - not syncing: VFS: Unable to mount root fs\n")
    [crash] = await rig.until(lambda: rig.crashes)
    assert (crash.panicked, crash.host, crash.source) == (True, "127.0.0.1", "netconsole:127.0.0.1")


async def test_fragments_of_two_senders_out_of_order(rig, port):
    await rig.start(f"netconsole:127.0.0.1:{port}", name="rack")
    for one, other in zip(records(warning("one")), records(warning("two")), strict=True):
        for pair in zip(fragments(one, 7)[::-1], fragments(other, 7)[::-1], strict=True):
            send(port, pair[0], sender="127.0.0.2")
            send(port, pair[1], sender="127.0.0.3")
    await rig.expect("one", "two")
    for crash in rig.crashes:
        assert crash.source == {"one": "rack/127.0.0.2", "two": "rack/127.0.0.3"}[crash.function]
        assert crash.report.strip().encode() in warning(crash.function)


async def test_a_lost_piece_times_out_and_is_counted(rig, port):
    await rig.start(f"netconsole:127.0.0.1:{port}")
    [chatter] = records(CHATTER)
    send(port, *fragments(chatter, 10)[1:], *records(warning("behind_it"), first=1))
    await rig.expect("behind_it")
    assert lost(rig, "netconsole_fragment") == 1


async def test_ipv6(rig, port):
    await rig.start(f"netconsole:[::1]:{port}?allow=::1")
    send(port, *records(warning("six")), sender="::1")
    await rig.expect("six")
    assert rig.crashes[0].host == "::1"


async def test_an_ipv4_sender_keeps_its_name_on_an_ipv6_socket(rig, port):
    await rig.start(f"netconsole:[::ffff:127.0.0.1]:{port}?allow=127.0.0.0/8")
    send(port, warning("four"))
    await rig.expect("four")
    assert rig.crashes[0].host == "127.0.0.1"


async def test_senders_behind_one_address_can_be_told_apart_by_port(rig, port):
    await rig.start(f"netconsole:127.0.0.1:{port}?per_port=true")
    send(port, *records(warning("same")))
    send(port, *records(warning("same")))
    await rig.expect("same", "same")
    assert len({crash.source for crash in rig.crashes}) == 2


async def test_the_allow_list(rig, port):
    await rig.start(f"netconsole:127.0.0.1:{port}?allow=127.0.0.2/31,fd00::/8")
    send(port, warning("stranger"), sender="127.0.0.4")
    send(port, warning("friend"), sender="127.0.0.3")
    await rig.expect("friend")
    assert lost(rig, "sender_refused") == 1


@pytest.mark.parametrize("option", ["max_senders=1", "allow=127.0.0.2"])
async def test_the_log_names_one_refused_sender_and_the_option(rig, port, option):
    await rig.start(f"netconsole:127.0.0.1:{port}?{option}")
    with capture_logs() as logs:
        for host in (2, 3, 4):
            send(port, CHATTER, sender=f"127.0.0.{host}")
        await eventually(lambda: lost(rig, "sender_refused") == 2)
    [refusal] = [record for record in logs if record["event"] == "sender refused"]
    assert refusal["sender"] == "127.0.0.3"
    assert refusal["reason"].endswith(option.partition("=")[0])


async def test_at_the_cap_only_a_long_silent_sender_makes_room(rig, port):
    await rig.start(f"netconsole:127.0.0.1:{port}?max_senders=1", name="rack")
    send(port, CHATTER, sender="127.0.0.2")
    send(port, warning("too_many"), sender="127.0.0.3")
    await eventually(lambda: lost(rig, "sender_refused") == 1)
    rig.clock.skip(senders.STALE_S)
    send(port, warning("in_its_place"), sender="127.0.0.3")
    await rig.expect("in_its_place")
    await eventually(lambda: rig.states == {"rack": "up", "rack/127.0.0.3": "up"})


async def test_a_crash_cut_short_by_a_restart_is_told_though_its_sender_is_dead(rig, port):
    await rig.start(f"netconsole:127.0.0.1:{port}")
    send(port, *records(warning("last_words"))[:-1])
    await rig.has_read(1)
    await rig.stop()
    await rig.start(f"netconsole:127.0.0.1:{port}")
    assert await rig.until(lambda: rig.functions) == ["last_words"]


async def test_a_full_socket_buffer_is_counted(rig, port, monkeypatch):
    monkeypatch.setattr(listener, "RECEIVE_BUFFER_BYTES", 4096)
    await rig.start(f"netconsole:127.0.0.1:{port}")
    send(port, *[CHATTER] * 200)
    await rig.has_read(1)
    received = rig.metric("read_bytes_total") / len(CHATTER)
    assert lost(rig, "netconsole_overrun") == 200 - received > 0


async def test_a_port_in_use_is_down_until_it_is_free(rig, port):
    with socket.socket(type=socket.SOCK_DGRAM) as other:
        other.bind(("127.0.0.1", port))
        await rig.start(f"netconsole:127.0.0.1:{port}", name="rack")
        assert rig.health.problems() == ["rack: Address already in use"]
    await rig.until(lambda: not rig.health.problems())


async def test_two_ports_that_hear_one_address_have_a_console_each(rig, port):
    sources = [f"netconsole:127.0.0.1:{each}" for each in (port, free_port())]
    await rig.start(*sources)
    for source, function in zip(sources, ("one", "two"), strict=True):
        send(int(source.rpartition(":")[2]), *records(warning(function)))
    await rig.expect("one", "two")
    assert {crash.source for crash in rig.crashes} == {f"{each}/127.0.0.1" for each in sources}
