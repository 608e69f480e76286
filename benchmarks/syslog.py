"""Sends syslog from many hosts, a TCP connection each, and prints the daemon's memory by round.

Run it from the repository's root: python -m benchmarks.syslog
"""

import argparse
import socket
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.load.subject import subject
from oopswatch.intake.limits import raise_descriptor_limit
from tests.support.intake import warning
from tests.support.ports import free_port
from tests.support.waiting import wait_until

BOOT_LOG = Path(__file__).parent / "load" / "boot.log"
LINES_PER_ROUND = 40
CRASHING_SHARE = 10
"""In each round, one host in this many crashes."""


def messages(host, number):
    """What a host sends in a round."""
    lines = BOOT_LOG.read_bytes().splitlines()[20 + number :][:LINES_PER_ROUND]
    lines = [line.partition(b"] ")[2] for line in lines]
    if (host + number) % CRASHING_SHARE == 0:
        lines += warning("lab_probe").splitlines()
    header = b"<4>Mar  1 10:00:00 host%d kernel: [%5d.000000] " % (host, 100 * (number + 1))
    return b"".join(header + line + b"\n" for line in lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--command", type=Path, default=Path(sys.executable).with_name("oopswatch"))
    parser.add_argument("--hosts", type=int, default=2000)
    parser.add_argument("--rounds", type=int, default=16)
    options, port = parser.parse_args(), free_port()
    raise_descriptor_limit()
    source = f"syslog:127.0.0.1:{port}?max_senders={options.hosts}"
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        daemon = stack.enter_context(subject(options.command, folder, source))
        wait_until(lambda: daemon.log("source up"))
        hosts = [
            stack.enter_context(socket.create_connection(("127.0.0.1", port)))
            for _ in range(options.hosts)
        ]
        for number in range(options.rounds):
            for host, connection in enumerate(hosts):
                connection.sendall(messages(host, number))
            crashes = (number + 1) * (options.hosts // CRASHING_SHARE)
            assert daemon.reaches(crashes, "oopswatch_crashes_total", 120)
            usage, lost = daemon.usage(), daemon.metric("oopswatch_lost_records_total")
            print(
                f"round {number + 1:3}{crashes:7} crashes{lost:4.0f} lost"
                f"{usage.megabytes:6.0f} MB{usage.cpu_s:7.1f} s of CPU",
                flush=True,
            )


if __name__ == "__main__":
    main()
