"""Messages as senders frame them. The real rsyslogd sends them in tests/e2e."""

import asyncio
import socket
import ssl

import pytest
import trustme

from oopswatch.sources.registry import parse_source
from oopswatch.sources.senders import STALE_S
from oopswatch.sources.syslog.messages import decode_message, split_frames
from tests.support.intake import warning
from tests.support.ports import free_port
from tests.support.waiting import eventually

TIME = b"2026-03-01T10:00:00.123456+01:00"


@pytest.fixture
def port():
    return free_port()


def messages(text, host="db1", priority=4):
    header = b"<%d>Mar  1 10:00:00 %b kernel: " % (priority, host.encode())
    return [header + line for line in text.splitlines()]


def send_udp(port, datagrams, sender="127.0.0.1"):
    with socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind((sender, 0))
        for datagram in datagrams:
            udp.sendto(datagram, ("127.0.0.1", port))


async def send_tcp(port, data, **options):
    _, writer = await asyncio.open_connection("127.0.0.1", port, **options)
    writer.write(data)
    await writer.drain()
    writer.close()


def lost(rig, reason):
    return rig.metric("lost_records_total", reason=reason)


@pytest.mark.parametrize(
    ("message", "host", "lines"),
    [
        (b"<4>Mar  1 10:00:00 db1 kernel:  a: b\n", "db1", b"kernel:  a: b\n"),
        (b"<4>Mar  1 10:00:00 kernel: a b", None, b"kernel: a b\n"),
        (b"<4>kernel: a b", None, b"kernel: a b\n"),
        (b"<4>Call Trace:", None, b"kernel: Call Trace:\n"),
        (b"<0>%b db1 kernel: a" % TIME, "db1", TIME + b" kernel: a\n"),
        (b"<3>1 %b db1 kernel - - - \xef\xbb\xbfa" % TIME, "db1", TIME + b" kernel: a\n"),
        (b'<3>1 - - kernel - - [x y="\\]\\""][z] [ 1.5] a', None, b"kernel: [ 1.5] a\n"),
        (b"<3>1 - db1 kernel - - - a\nb", "db1", b"kernel: a\nkernel: b\n"),
    ],
)
def test_a_message_gives_its_host_and_text(message, host, lines):
    assert decode_message(message) == (host, lines)


@pytest.mark.parametrize("size", [1, 2, 5, 100])
def test_both_framings_however_the_bytes_are_cut(size):
    data, found, rest = b"<4>a\r\n6 <4>b\nc<4>d\0004 <4>e\n", [], b""
    for start in range(0, len(data), size):
        whole, rest = split_frames(rest + data[start : start + size])
        found += whole
    assert (found, rest) == ([b"<4>a", b"<4>b\nc", b"<4>d", b"<4>e"], b"")


async def test_each_host_behind_a_relay_is_a_console(rig, port):
    await rig.start(f"syslog:127.0.0.1:{port}")
    pairs = zip(messages(warning("one"), "db1"), messages(warning("two"), "db2"), strict=True)
    await send_tcp(port, b"".join(b"%b\n%d %b" % (a, len(b), b) for a, b in pairs))
    await rig.expect("one", "two")
    found = {(crash.function, crash.host, crash.source) for crash in rig.crashes}
    assert found == {("one", "db1", "syslog:db1"), ("two", "db2", "syslog:db2")}


async def test_machines_with_a_stock_name_are_told_apart_by_address(rig, port):
    await rig.start(f"syslog:127.0.0.1:{port}")
    send_udp(port, messages(warning("one"), "localhost"), "127.0.0.2")
    send_udp(port, messages(warning("two"), "localhost"), "127.0.0.3")
    await rig.expect("one", "two")
    assert {crash.source for crash in rig.crashes} == {"syslog:127.0.0.2", "syslog:127.0.0.3"}


async def test_a_program_cannot_pass_for_the_kernel(rig, port):
    await rig.start(f"syslog:127.0.0.1:{port}")
    send_udp(port, [*messages(warning("forged"), priority=12), b"x", *messages(warning("real"))])
    await rig.expect("real")
    assert lost(rig, "unreadable_record") == 1


async def test_a_report_continues_across_a_restart(rig, port):
    head, tail = warning("split").split(b"Call Trace:")
    await rig.start(f"syslog:127.0.0.1:{port}")
    send_udp(port, messages(head))
    await rig.has_read(len(head))
    await rig.stop()
    await rig.start(f"syslog:127.0.0.1:{port}")
    assert "syslog:db1" in rig.states
    send_udp(port, messages(b"Call Trace:" + tail))
    await rig.expect("split")


async def test_what_is_past_a_limit_is_refused_and_counted(rig, port):
    await rig.start(f"syslog:127.0.0.1:{port}?allow=127.0.0.1&max_senders=1")
    send_udp(port, messages(warning("allowed")))
    send_udp(port, messages(b"not allowed"), "127.0.0.2")
    send_udp(port, messages(b"no room", "db2"))
    await send_tcp(port, b"", local_addr=("127.0.0.2", 0))
    await send_tcp(port, b"999999 <4>too long")
    await rig.expect("allowed")
    await eventually(lambda: lost(rig, "sender_refused") == 4)


async def test_a_new_host_s_backlog_is_read_whole(rig, port):
    await rig.start(f"syslog:127.0.0.1:{port}")
    backlog = messages(b"eth0: link is up, 1000 Mbps, full duplex\n" * 20_000 + warning("last"))
    await send_tcp(port, b"\n".join(backlog))
    await rig.expect("last")
    assert lost(rig, "syslog_overrun") == 0


async def test_tls_takes_only_senders_with_a_certificate(rig, port, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(ca := tmp_path / "ca.pem")
    server = authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem
    server.write_to_path(cert := tmp_path / "cert.pem")
    await rig.start(f"syslog:127.0.0.1:{port}?cert={cert}&ca={ca}")
    client = ssl.create_default_context(cafile=ca)
    send_udp(port, messages(warning("plain")))
    await send_tcp(port, b"\n".join(messages(warning("anonymous"))), ssl=client)
    authority.issue_cert("db1").configure_cert(client)
    await send_tcp(port, b"\n".join([*messages(warning("signed")), b""]), ssl=client)
    await rig.expect("signed")


async def test_a_certificate_that_cannot_be_read_is_named(rig, port):
    await rig.start(f"syslog:127.0.0.1:{port}?cert=/missing.pem")
    [status] = rig.intake.consoles()
    assert status.state == "down"
    assert "/missing.pem" in status.reason
    with pytest.raises(ValueError, match="option cert"):
        parse_source("syslog:127.0.0.1:6514?key=/key.pem")


async def test_a_listener_that_has_no_room_for_a_host_is_down(rig, port):
    await rig.start(source := f"syslog:127.0.0.1:{port}?max_senders=1")
    send_udp(port, [*messages(b"first"), *messages(b"no room", "db2")])
    await eventually(lambda: rig.states[source] == "down")
    assert "raise max_senders" in rig.health.problems()[0]
    rig.clock.skip(STALE_S)
    send_udp(port, messages(b"later"))
    await eventually(lambda: rig.states[source] == "up")


def test_a_whole_line_past_the_limit_is_refused_too():
    with pytest.raises(ValueError, match="65,536 bytes"):
        split_frames(b"<4>" + b"x" * 70_000 + b"\n")
