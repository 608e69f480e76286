"""Input past each limit, given to a daemon whose memory is capped. Each case checks the outcome.

A case takes a running daemon and a size in bytes, which only the endless inputs go by.
"""

import gzip
import http.client
import socket
import sqlite3
import subprocess
from contextlib import closing
from functools import partial
from urllib.parse import urlsplit

from tests.e2e.faults.peers import counts, latest_crash, listed, problems, toml_table
from tests.support.intake import CHATTER, append, warning
from tests.support.ports import free_port
from tests.support.waiting import wait_until

CAP_BYTES = 512 << 20
CAPPED = ("prlimit", f"--data={CAP_BYTES}")
"""It counts all memory that can be written, used or not, such as each thread's 8 MB of stack."""

TIMEOUT_S = 300
_MIB = 1 << 20


def capped_daemon(bench):
    udp = toml_table("source", source=f"netconsole:127.0.0.1:{free_port()}", name="udp")
    (bench.folder / "many").mkdir()
    return bench.running(
        udp, toml_table("source", source=f"{bench.folder}/many/*.log"), under=CAPPED
    )


def long_line(bench, daemon, size, through="file"):
    """One line of `size` bytes, in the middle of a report."""
    head, tail = warning("long_line").split(b"Comm: busybox")
    _write_oversized(bench, daemon, through, head + b"Comm: busybox", b"x" * _MIB, size, tail)
    wait_until(lambda: " [...] " in _found(daemon, "WARNING in long_line")["report"])
    assert daemon.metric("oopswatch_parser_limits_total", limit="line_length") == 1


def endless_report(bench, daemon, size, through="file"):
    """A call trace of `size` bytes."""
    head, _ = warning("endless").split(b" </TASK>")
    frames = b"".join(b" recurse_%d+0x30/0x38c\n" % number for number in range(40_000))
    _write_oversized(bench, daemon, through, head, frames, size, CHATTER)
    wait_until(lambda: "was cut" in str(_found(daemon, "WARNING in endless")["problems"]))
    assert daemon.metric("oopswatch_parser_limits_total", limit="report_lines")


def open_dumps(bench, daemon, size):
    """A hundred CPUs that each begin a report before any goes on."""
    reports = [_printed_by(cpu, warning(f"cpu{cpu}")) for cpu in range(100)]
    append(bench.log, b"".join(line for lines in zip(*reports, strict=True) for line in lines))
    crashes = [_found(daemon, f"WARNING in cpu{cpu}") for cpu in range(100)]
    assert all(crash["frames"] or crash["problems"] for crash in crashes)
    assert daemon.metric("oopswatch_parser_limits_total", limit="open_dumps")


def big_request(bench, daemon, size):
    """A request whose body would be `size` bytes."""
    with closing(http.client.HTTPConnection(urlsplit(daemon.url).netloc)) as connection:
        headers = {"Content-Type": "application/json", "Content-Length": size}
        connection.request("POST", "/api/v1/deliveries/resend", b"{", headers)
        assert connection.getresponse().status == 413
    assert daemon.metric("oopswatch_refused_requests_total", reason="too_large") == 1


def senders(bench, daemon, size):
    """Ten more netconsole senders than the default limit, each from a loopback address."""
    [source] = [each["source"] for each in listed(daemon, "consoles") if each["name"] == "udp"]
    port = int(source.rpartition(":")[2])
    wait_until(lambda: daemon.metric("oopswatch_sources", state="up") == 4)
    for number in range(1010):
        with socket.socket(type=socket.SOCK_DGRAM) as sender:
            sender.bind((f"127.1.{number // 250}.{number % 250 + 1}", 0))
            sender.sendto(CHATTER, ("127.0.0.1", port))
        if number % 100 == 99:  # Or the kernel would drop some.
            wait_until(lambda n=number: daemon.metric("oopswatch_sources", state="up") > n + 4)
    wait_until(lambda: daemon.metric("oopswatch_lost_records_total", reason="sender_refused") == 10)


def consoles(bench, daemon, size):
    """Ten more files than the limit on consoles, or on descriptors if that is lower."""
    for number in range(10_010):
        (bench.folder / "many" / f"{number}.log").touch()
    refused = partial(daemon.metric, "oopswatch_lost_records_total", reason="console_limit")
    wait_until(lambda: refused() >= 10, TIMEOUT_S)
    wait_until(lambda: not daemon.metric("oopswatch_sources", state="starting"), TIMEOUT_S)
    bench.guest.write(warning("among_many"))
    _found(daemon, "WARNING in among_many")


def bugs(bench, daemon, size):
    """New titles, when there are 100,000 bugs. Those are put straight into the database."""
    with closing(sqlite3.connect(bench.state / "oopswatch.db", TIMEOUT_S)) as db, db:
        db.execute("""
            WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 100000)
            INSERT INTO bugs (id, title, kind, severity, started_by, first_seen, last_seen)
            SELECT 'made up ' || i, 'WARNING in f' || i, 'warning', 'warning', '', 0, 0 FROM n
        """)
    append(bench.log, b"".join(warning(f"no_room_{number}") for number in range(50)))
    wait_until(lambda: daemon.metric("oopswatch_ungrouped_crashes_total") == 50)
    title = "too many bugs: further warning crashes"
    assert counts(daemon)[title] == 50
    wait_until(lambda: "100,000 bugs are unresolved" in problems(daemon))
    wait_until(lambda: title in bench.hook.announced(), TIMEOUT_S)


def compressed_bomb(command, folder):
    """`parse` on a crash and then 10 GiB of one line, in 10 MB."""
    bomb = folder / "bomb.gz"
    bomb.write_bytes(gzip.compress(warning("f")) + gzip.compress(b"x" * 16 * _MIB) * 640)
    done = subprocess.run([*CAPPED, *command, "parse", bomb], capture_output=True, text=True)
    assert (done.returncode, "WARNING in f" in done.stdout) == (2, True)
    assert "expands over" in done.stderr


def _printed_by(cpu, report):
    lines = report.replace(b"CPU: 0", b"CPU: %d" % cpu).splitlines(keepends=True)
    return [b"[    5.000000][%6b] %b" % (b"C%d" % cpu, line) for line in lines]


def _write_oversized(bench, daemon, through, head, filling, size, tail):
    """Returns once the daemon has found a sound report that comes after it all."""
    write = bench.guest.write if through == "socket" else partial(append, bench.log)
    write(head)
    for _ in range(size // len(filling) + 1):
        write(filling)
    write(tail + warning(f"after_{len(filling)}"))
    _found(daemon, f"WARNING in after_{len(filling)}")


def _found(daemon, title):
    return wait_until(lambda: latest_crash(daemon, title), TIMEOUT_S)
